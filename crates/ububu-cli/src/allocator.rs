//! A refusal with the figures, where Rust would abort for want of memory.
//!
//! Large jobs are refused beforehand, from an estimate. This catches what no estimate covers, such as a table that
//! outgrows `ulimit -v` as it is read. Rust's own hook for that is not stable.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::io::Write;
use std::sync::OnceLock;

use crate::outcome::Outcome;

#[global_allocator]
static ALLOCATOR: Refusing = Refusing;

static LIMIT: OnceLock<f64> = OnceLock::new();

/// Reads the limit now, since that takes memory too.
pub fn note_limit() {
    LIMIT.get_or_init(ububu::base::memory::limit);
}

struct Refusing;

// SAFETY: every call goes to the system's allocator as it came, and nothing here allocates or unwinds.
unsafe impl GlobalAlloc for Refusing {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        granted(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        granted(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, old: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        granted(unsafe { System.realloc(old, layout, bytes) }, bytes)
    }

    unsafe fn dealloc(&self, old: *mut u8, layout: Layout) {
        unsafe { System.dealloc(old, layout) }
    }
}

fn granted(memory: *mut u8, bytes: usize) -> *mut u8 {
    if memory.is_null() {
        // The lock is never given up, so only one thread speaks.
        let mut errors = std::io::stderr().lock();
        _ = writeln!(
            errors,
            "error: the job needs more memory than the {:.2} GB that this process may use: a request for {bytes} \
             more bytes was refused. Raise the limit, or use fewer threads",
            LIMIT.get().unwrap_or(&f64::NAN) / 1e9
        );
        signal_hook::low_level::exit(Outcome::BadInput.code().into());
    }
    memory
}
