//! BridgeStan's C interface, as of its version 2. Every foreign call is here.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::path::Path;
use std::ptr::null_mut;

use ububu_core::Result;

use crate::crash::watched;
use crate::failure::Failure;
use crate::input;

type Handle = *mut c_void;
/// Where a call that fails puts its message, which the caller must free. It may be null.
type Message = *mut *mut c_char;
type Printer = extern "C" fn(*const c_char, usize);
type Unconstrain = unsafe extern "C" fn(Handle, *const c_char, *mut f64, Message) -> c_int;
type Density = unsafe extern "C" fn(Handle, bool, bool, *const f64, *mut f64, Message) -> c_int;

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
    /// Only initial values need it.
    unconstrain: Option<Unconstrain>,
    gradient: unsafe extern "C" fn(Handle, bool, bool, *const f64, *mut f64, *mut f64, Message) -> c_int,
    /// Only the evidence needs it.
    density: Option<Density>,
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
                unconstrain: library
                    .get::<Unconstrain>(b"bs_param_unconstrain_json")
                    .ok()
                    .map(|found| *found),
                gradient: symbol!("bs_log_density_gradient"),
                density: library.get::<Density>(b"bs_log_density").ok().map(|found| *found),
                new_generator: symbol!("bs_rng_construct"),
                drop_generator: symbol!("bs_rng_destruct"),
            })
        }
    }

    /// Makes a call that returns a status. `task` is for the message if it crashes.
    #[inline]
    fn checked(&self, task: &'static str, call: impl FnOnce(Message) -> c_int) -> Result<(), Failure> {
        let mut message = null_mut();
        let status = watched(task, || call(&raw mut message));
        if status == 0 {
            return Ok(());
        }
        // SAFETY: a call that fails leaves null or a string, which only the library may free.
        let own = unsafe {
            let own = text(message);
            (self.free_message)(message);
            own
        };
        Err(Failure::new(status, own.replace("Exception: ", "").trim().to_owned()))
    }

    /// Makes a call that returns a new object, or null if it fails.
    fn made(&self, task: &'static str, call: impl FnOnce(Message) -> Handle) -> Result<Handle, Failure> {
        let mut object = null_mut();
        self.checked(task, |error| {
            object = call(error);
            -c_int::from(object.is_null())
        })?;
        Ok(object)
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
    model: Handle,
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
            library.made("read its data", |error| unsafe { (library.construct)(json.as_ptr(), seed, error) });
        let model = model
            .map_err(|failure| input!("Stan refused the data: {}", without_echo(&failure.message, json)))?;
        // SAFETY: here and below the model is alive, and owns the strings that it returns.
        let (dim, info) = unsafe { ((library.dim)(model), text((library.info)(model))) };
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
        split(&unsafe { text((self.library.names)(self.model, blocks.transformed, blocks.generated)) })
    }

    /// The names of the unconstrained coordinates.
    pub fn coordinates(&self) -> Vec<String> {
        // SAFETY: as in `new`.
        split(&unsafe { text((self.library.coordinates)(self.model)) })
    }

    pub fn count(&self, blocks: Blocks) -> usize {
        self.counts[usize::from(blocks.transformed)][usize::from(blocks.generated)]
    }

    /// The log density of the unconstrained coordinates, up to a constant.
    #[inline]
    pub fn log_density(&self, x: &[f64], gradient: &mut [f64]) -> Result<f64, Failure> {
        assert!(
            x.len() == self.dim && gradient.len() == self.dim,
            "a point has one entry for each coordinate"
        );
        let (model, x, gradient, mut value) = (self.model, x.as_ptr(), gradient.as_mut_ptr(), 0.0);
        // SAFETY: both lengths were checked.
        self.library.checked("computed the density", |error| unsafe {
            (self.library.gradient)(model, true, true, x, &raw mut value, gradient, error)
        })?;
        Ok(value)
    }

    /// The same with its constants.
    pub fn whole_log_density(&self, x: &[f64]) -> Result<f64, Failure> {
        assert!(x.len() == self.dim, "a point has one entry for each coordinate");
        let lacking = || Failure::rejection("the library lacks `bs_log_density`".into());
        let (density, mut value) = (self.library.density.ok_or_else(lacking)?, 0.0);
        // SAFETY: the length was checked.
        self.library.checked("computed the density", |error| unsafe {
            density(self.model, false, true, x.as_ptr(), &raw mut value, error)
        })?;
        Ok(value)
    }

    /// The coordinates of the parameters that `json` gives. Unless BridgeStan built the library, it may leave
    /// some out, which stay as they are in `point`.
    pub fn unconstrain(&self, json: &CStr, mut point: Vec<f64>) -> Result<Vec<f64>, Failure> {
        assert!(point.len() == self.dim, "a point has one entry for each coordinate");
        let lacking = || Failure::rejection("the library lacks `bs_param_unconstrain_json`".into());
        let unconstrain = self.library.unconstrain.ok_or_else(lacking)?;
        // SAFETY: the length was checked, and the text outlives the call.
        self.library.checked("read the initial values", |error| unsafe {
            unconstrain(self.model, json.as_ptr(), point.as_mut_ptr(), error)
        })?;
        Ok(point)
    }

    /// Writes the parameters and these blocks. `seed` is that of any random generated quantities.
    pub fn constrain(&self, blocks: Blocks, x: &[f64], seed: u32, values: &mut [f64]) -> Result<(), Failure> {
        assert!(x.len() == self.dim && values.len() == self.count(blocks), "the lengths are the model's");
        let (library, model, Blocks { transformed, generated }) = (&self.library, self.model, blocks);
        let task = if generated { "computed the generated quantities" } else { "transformed the parameters" };
        // SAFETY: both lengths were checked. The generator is this call's own, and may be null unless `generated`.
        unsafe {
            let mut generator = null_mut();
            if generated {
                generator = library.made(task, |error| (library.new_generator)(seed, error))?;
            }
            let (x, values) = (x.as_ptr(), values.as_mut_ptr());
            let outcome = library.checked(task, |error| {
                (library.constrain)(model, transformed, generated, x, values, generator, error)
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
        unsafe { (self.library.destruct)(self.model) }
    }
}

/// Some versions of BridgeStan quote all the data in their message.
fn without_echo(message: &str, json: &CStr) -> String {
    message.replace(&*json.to_string_lossy(), "…")
}
