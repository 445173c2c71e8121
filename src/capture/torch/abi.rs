//! PyTorch's `RecordFunction` callbacks, as C++ lays them out. This holds from 2.0 on.

use std::ffi::{CStr, c_char, c_void};

use crate::sys::library::Library;

pub(super) const LIBRARY: &str = "libtorch_cpu";
const ADD_CALLBACK: &CStr = c"_ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE";
const NAME: &CStr = c"_ZNK2at14RecordFunction4nameEv";
/// PyTorch 1.12 brought this, and the `RecordFunction` that the others are known for.
const OF_A_KNOWN_VERSION: &CStr = c"_ZN2at27getStepCallbacksUnlessEmptyENS_11RecordScopeE";

/// The values of `at::RecordScope`.
pub(super) const FUNCTION: usize = 0;
pub(super) const BACKWARD_FUNCTION: usize = 1;
pub(super) const USER_SCOPE: usize = 7;

pub(super) type RecordFunction = c_void;

/// An `at::ObserverContext` with our data. PyTorch keeps it from a start to the end, and deletes it.
#[repr(C)]
pub(super) struct Context<T: 'static> {
    /// Those for an object in place, and for one on the heap.
    destructors: &'static [unsafe extern "C" fn(*mut Self); 2],
    pub(super) data: T,
}

impl<T> Context<T> {
    pub(super) fn new(data: T) -> *mut Self {
        Box::into_raw(Box::new(Self {
            destructors: &[Self::destroy, Self::delete],
            data,
        }))
    }

    unsafe extern "C" fn destroy(this: *mut Self) {
        // SAFETY: C++ calls one destructor, once.
        unsafe { this.drop_in_place() }
    }

    unsafe extern "C" fn delete(this: *mut Self) {
        // SAFETY: as above, and it came from a box.
        drop(unsafe { Box::from_raw(this) });
    }
}

/// It returns a `unique_ptr`, by filling and returning its hidden first argument.
pub(super) type Start<T> =
    unsafe extern "C" fn(*mut *mut Context<T>, *const RecordFunction) -> *mut *mut Context<T>;
pub(super) type End<T> = unsafe extern "C" fn(*const RecordFunction, *mut Context<T>);

/// `at::RecordFunctionCallback`.
#[repr(C)]
struct Callback {
    start: usize,
    end: usize,
    probability: f64,
    scopes: [bool; 10],
    needs_inputs_outputs_ids: [bool; 3],
}

#[derive(Clone, Copy)]
pub(super) struct Functions {
    add_callback: unsafe extern "C" fn(Callback) -> u64,
    name: unsafe extern "C" fn(*const RecordFunction) -> *const c_char,
}

impl Functions {
    /// The error is the first symbol that the library lacks.
    pub(super) fn of(library: &Library) -> Result<Self, &'static CStr> {
        // SAFETY: the symbols spell out these types.
        let (add_callback, name) =
            unsafe { (library.function(ADD_CALLBACK), library.function(NAME)) };
        let functions = Self {
            add_callback: add_callback.ok_or(ADD_CALLBACK)?,
            name: name.ok_or(NAME)?,
        };
        library
            .has(OF_A_KNOWN_VERSION)
            .then_some(functions)
            .ok_or(OF_A_KNOWN_VERSION)
    }

    /// It holds for all threads, for good.
    pub(super) fn add<T>(self, scopes: &[usize], start: Start<T>, end: End<T>) {
        let callback = Callback {
            start: start as usize,
            end: end as usize,
            probability: 1.0,
            scopes: std::array::from_fn(|scope| scopes.contains(&scope)),
            needs_inputs_outputs_ids: [false; 3],
        };
        // SAFETY: the callbacks have the types that PyTorch calls them with, and are never unloaded.
        unsafe { (self.add_callback)(callback) };
    }

    /// # Safety
    /// `function` must be what PyTorch has passed to a callback that is still running.
    pub(super) unsafe fn name_of<'a>(self, function: *const RecordFunction) -> &'a CStr {
        // SAFETY: the name is null, or a C string that lives as long as the function.
        unsafe {
            (self.name)(function)
                .as_ref()
                .map_or(c"", |name| CStr::from_ptr(name))
        }
    }
}
