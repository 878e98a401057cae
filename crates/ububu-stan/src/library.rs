//! BridgeStan's C interface, as of its version 2. Every foreign call is here.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::path::Path;
use std::ptr::{NonNull, null_mut};

use ububu_core::Result;

use crate::input;

type Handle = *mut c_void;
/// Where a call that fails puts its message, which the caller must free. It may be null.
type Message = *mut *mut c_char;
type Printer = extern "C" fn(*const c_char, usize);

/// The functions of a library. It is never unloaded, since threads keep tapes that its code destroys.
#[derive(Clone, Copy)]
pub(crate) struct Library {
    construct: unsafe extern "C" fn(*const c_char, c_uint, Message) -> Handle,
    destruct: unsafe extern "C" fn(Handle),
    free_message: unsafe extern "C" fn(*mut c_char),
    info: unsafe extern "C" fn(Handle) -> *const c_char,
    names: unsafe extern "C" fn(Handle, bool, bool) -> *const c_char,
    coordinates: unsafe extern "C" fn(Handle) -> *const c_char,
    dim: unsafe extern "C" fn(Handle) -> c_int,
    constrain: unsafe extern "C" fn(Handle, bool, bool, *const f64, *mut f64, Handle, Message) -> c_int,
    gradient: unsafe extern "C" fn(Handle, bool, bool, *const f64, *mut f64, *mut f64, Message) -> c_int,
    new_generator: unsafe extern "C" fn(c_uint, Message) -> Handle,
    drop_generator: unsafe extern "C" fn(Handle),
}

extern "C" fn discard(_: *const c_char, _: usize) {}

impl Library {
    /// Loads the library at an absolute path.
    pub fn load(path: &Path) -> Result<Self> {
        // SAFETY: the user named this library, or its source, as code to run.
        let library = unsafe { libloading::Library::new(path) };
        let library =
            &*Box::leak(Box::new(library.map_err(|error| input!("cannot load a Stan model: {error}"))?));
        macro_rules! symbol {
            ($name:literal) => {
                *library.get($name.as_bytes()).map_err(|_| {
                    input!(
                        "{} lacks `{}`, so BridgeStan 2.0 or later did not build it",
                        path.display(),
                        $name
                    )
                })?
            };
        }
        // SAFETY: each type is that of the function's declaration in bridgestan.h.
        unsafe {
            // Without a callback, BridgeStan sends `print` to standard output.
            type Setter = unsafe extern "C" fn(Printer, Message) -> c_int;
            if let Ok(set_printer) = library.get::<Setter>(b"bs_set_print_callback") {
                set_printer(discard, null_mut());
            }
            Ok(Self {
                construct: symbol!("bs_model_construct"),
                destruct: symbol!("bs_model_destruct"),
                free_message: symbol!("bs_free_error_msg"),
                info: symbol!("bs_model_info"),
                names: symbol!("bs_param_names"),
                coordinates: symbol!("bs_param_unc_names"),
                dim: symbol!("bs_param_unc_num"),
                constrain: symbol!("bs_param_constrain"),
                gradient: symbol!("bs_log_density_gradient"),
                new_generator: symbol!("bs_rng_construct"),
                drop_generator: symbol!("bs_rng_destruct"),
            })
        }
    }

    /// The value of a call, or else its message.
    fn checked<T>(&self, call: impl FnOnce(Message) -> Option<T>) -> Result<T, String> {
        let mut message = null_mut();
        call(&raw mut message).ok_or_else(|| {
            // SAFETY: a call that fails leaves null or a string, which only the library may free.
            unsafe {
                let own = text(message);
                (self.free_message)(message);
                own.replace("Exception: ", "").trim().to_owned()
            }
        })
    }
}

/// # Safety
/// `pointer` is null or a C string.
unsafe fn text(pointer: *const c_char) -> String {
    if pointer.is_null() {
        String::new()
    } else {
        unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into_owned()
    }
}

fn split(names: &str) -> Vec<String> {
    names.split_terminator(',').map(str::to_owned).collect()
}

/// The blocks that are written after the parameters.
#[derive(Clone, Copy, Default)]
pub(crate) struct Blocks {
    pub transformed: bool,
    pub generated: bool,
}

/// A library's model with its data. Errors are Stan's own messages.
pub(crate) struct Instance {
    library: Library,
    model: NonNull<c_void>,
    pub dim: usize,
    /// The number of values, by whether each of the [`Blocks`] is included.
    counts: [[usize; 2]; 2],
}

// SAFETY: `new` refuses a library that was built without threads, and the others never change their model.
unsafe impl Send for Instance {}
unsafe impl Sync for Instance {}

impl Instance {
    /// `seed` is that of any random numbers in `transformed data`.
    pub fn new(library: Library, json: &CStr, seed: u32) -> Result<Self> {
        // SAFETY: the text outlives the call.
        let model =
            library.checked(|error| NonNull::new(unsafe { (library.construct)(json.as_ptr(), seed, error) }));
        let model =
            model.map_err(|message| input!("Stan refused the data: {}", without_echo(&message, json)))?;
        // SAFETY: here and below the model is alive, and owns the strings that it returns.
        let (dim, info) = unsafe { ((library.dim)(model.as_ptr()), text((library.info)(model.as_ptr()))) };
        let mut own = Self { library, model, dim: dim.try_into().unwrap_or(0), counts: [[0; 2]; 2] };
        if !info.contains("STAN_THREADS=true") {
            return Err(input!(
                "the library was built without threads: build it again with STAN_THREADS=true"
            ));
        }
        own.counts = [false, true].map(|transformed| {
            [false, true].map(|generated| own.names(Blocks { transformed, generated }).len())
        });
        Ok(own)
    }

    /// The names of the values that [`constrain`](Self::constrain) writes, in the form `M.2.1`.
    pub fn names(&self, blocks: Blocks) -> Vec<String> {
        // SAFETY: as in `new`.
        split(&unsafe {
            text((self.library.names)(self.model.as_ptr(), blocks.transformed, blocks.generated))
        })
    }

    /// The names of the unconstrained coordinates.
    pub fn coordinates(&self) -> Vec<String> {
        // SAFETY: as in `new`.
        split(&unsafe { text((self.library.coordinates)(self.model.as_ptr())) })
    }

    pub fn count(&self, blocks: Blocks) -> usize {
        self.counts[usize::from(blocks.transformed)][usize::from(blocks.generated)]
    }

    /// The log density of the unconstrained coordinates, up to a constant.
    #[inline]
    pub fn log_density(&self, x: &[f64], gradient: &mut [f64]) -> Result<f64, String> {
        assert!(
            x.len() == self.dim && gradient.len() == self.dim,
            "a point has one entry for each coordinate"
        );
        let (model, x, gradient, mut value) = (self.model.as_ptr(), x.as_ptr(), gradient.as_mut_ptr(), 0.0);
        self.library.checked(|error| {
            // SAFETY: both lengths were checked.
            let status =
                unsafe { (self.library.gradient)(model, true, true, x, &raw mut value, gradient, error) };
            (status == 0).then_some(value)
        })
    }

    /// Writes the parameters and these blocks. `seed` is that of any random generated quantities.
    pub fn constrain(&self, blocks: Blocks, x: &[f64], seed: u32, values: &mut [f64]) -> Result<(), String> {
        assert!(x.len() == self.dim && values.len() == self.count(blocks), "the lengths are the model's");
        let (library, model, Blocks { transformed, generated }) =
            (&self.library, self.model.as_ptr(), blocks);
        // SAFETY: both lengths were checked. The generator is this call's own, and may be null unless `generated`.
        unsafe {
            let mut generator = null_mut();
            if generated {
                generator =
                    library.checked(|error| NonNull::new((library.new_generator)(seed, error)))?.as_ptr();
            }
            let (x, values) = (x.as_ptr(), values.as_mut_ptr());
            let outcome = library.checked(|error| {
                ((library.constrain)(model, transformed, generated, x, values, generator, error) == 0)
                    .then_some(())
            });
            if generated {
                (library.drop_generator)(generator);
            }
            outcome
        }
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        // SAFETY: nothing else holds the model.
        unsafe { (self.library.destruct)(self.model.as_ptr()) }
    }
}

/// Some versions of BridgeStan quote all the data in their message.
fn without_echo(message: &str, json: &CStr) -> String {
    message.replace(&*json.to_string_lossy(), "…")
}
