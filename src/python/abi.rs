//! The few parts of CPython's stable ABI, as of 3.10, that the module uses.
//!
//! They are looked up when it is imported, so the tool library links against no Python.

use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_ulong, c_void};
use std::sync::OnceLock;

use crate::sys::library::Library;

pub(super) const ABI_VERSION: c_int = 3;

pub(super) const TAKES_TUPLE: c_int = 0x1;
pub(super) const TAKES_KEYWORDS: c_int = 0x2;
pub(super) const TAKES_NOTHING: c_int = 0x4;
pub(super) const TAKES_ARRAY: c_int = 0x80;

pub(super) const SLOT_DEALLOC: c_int = 52;
pub(super) const SLOT_METHODS: c_int = 64;
pub(super) const SLOT_NEW: c_int = 65;
pub(super) const SLOT_FREE: c_int = 74;

pub(super) const IS_BASE_TYPE: c_uint = 1 << 10;
pub(super) const IS_INT: c_ulong = 1 << 24;
pub(super) const IS_STR: c_ulong = 1 << 28;

pub(super) type Object = *mut ObjectHead;

#[repr(C)]
pub(super) struct ObjectHead {
    pub(super) references: isize,
    pub(super) class: Object,
}

#[repr(C)]
pub(super) struct Method {
    pub(super) name: *const c_char,
    pub(super) function: *const c_void,
    pub(super) flags: c_int,
    pub(super) doc: *const c_char,
}

#[repr(C)]
pub(super) struct ModuleDefinition {
    pub(super) head: ObjectHead,
    pub(super) for_python: [usize; 3],
    pub(super) name: *const c_char,
    pub(super) doc: *const c_char,
    pub(super) state_bytes: isize,
    pub(super) methods: *const Method,
    pub(super) hooks: [usize; 4],
}

#[repr(C)]
pub(super) struct Slot(pub(super) c_int, pub(super) *const c_void);

#[repr(C)]
pub(super) struct TypeSpec {
    pub(super) name: *const c_char,
    pub(super) bytes: c_int,
    pub(super) item_bytes: c_int,
    pub(super) flags: c_uint,
    pub(super) slots: *const Slot,
}

/// A list of methods, in the form that Python keeps for good.
pub(super) fn methods(list: &[(&'static CStr, *const (), c_int)]) -> *const Method {
    let method = |name, function: *const (), flags| Method {
        name,
        function: function.cast(),
        flags,
        doc: std::ptr::null(),
    };
    let end = method(std::ptr::null(), std::ptr::null(), 0);
    let all = (list.iter()).map(|&(name, function, flags)| method(name.as_ptr(), function, flags));
    Vec::from_iter(all.chain([end])).leak().as_ptr()
}

macro_rules! symbols {
    ($($name:ident: $type:ty,)*) => {
        #[allow(non_snake_case)]
        pub(super) struct Python {
            $(pub(super) $name: $type,)*
        }

        impl Python {
            fn find() -> Option<Self> {
                let program = Library::global()?;
                let name = |text: &str| CString::new(text).ok();
                // SAFETY: those are the symbols' types in the stable ABI.
                unsafe { Some(Self { $($name: program.function(&name(stringify!($name))?)?,)* }) }
            }
        }
    };
}

type Global<T> = std::ptr::NonNull<T>;

symbols! {
    _Py_NoneStruct: Global<ObjectHead>,
    PyBool_Type: Global<ObjectHead>,
    PyFloat_Type: Global<ObjectHead>,
    PyExc_RuntimeError: Global<Object>,
    PyExc_TypeError: Global<Object>,
    Py_IncRef: unsafe extern "C" fn(Object),
    Py_DecRef: unsafe extern "C" fn(Object),
    PyArg_ParseTuple: unsafe extern "C" fn(Object, *const c_char, ...) -> c_int,
    PyDict_Next: unsafe extern "C" fn(Object, *mut isize, *mut Object, *mut Object) -> c_int,
    PyErr_Clear: unsafe extern "C" fn(),
    PyErr_SetString: unsafe extern "C" fn(Object, *const c_char),
    PyEval_RestoreThread: unsafe extern "C" fn(*mut c_void),
    PyEval_SaveThread: unsafe extern "C" fn() -> *mut c_void,
    PyFloat_AsDouble: unsafe extern "C" fn(Object) -> f64,
    PyLong_AsLongLongAndOverflow: unsafe extern "C" fn(Object, *mut c_int) -> i64,
    PyModule_AddObjectRef: unsafe extern "C" fn(Object, *const c_char, Object) -> c_int,
    PyModule_Create2: unsafe extern "C" fn(*mut ModuleDefinition, c_int) -> Object,
    PyObject_Str: unsafe extern "C" fn(Object) -> Object,
    PyTuple_GetItem: unsafe extern "C" fn(Object, isize) -> Object,
    PyTuple_Size: unsafe extern "C" fn(Object) -> isize,
    PyType_FromSpec: unsafe extern "C" fn(*const TypeSpec) -> Object,
    PyType_GenericAlloc: unsafe extern "C" fn(Object, isize) -> Object,
    PyType_GetFlags: unsafe extern "C" fn(Object) -> c_ulong,
    PyType_GetSlot: unsafe extern "C" fn(Object, c_int) -> Option<unsafe extern "C" fn(Object)>,
    PyType_IsSubtype: unsafe extern "C" fn(Object, Object) -> c_int,
    PyUnicode_AsUTF8AndSize: unsafe extern "C" fn(Object, *mut isize) -> *const u8,
    PyUnicode_FromString: unsafe extern "C" fn(*const c_char) -> Object,
}

// SAFETY: they are the addresses of Python's own functions and variables, used only under its lock.
unsafe impl Sync for Python {}
// SAFETY: likewise.
unsafe impl Send for Python {}

/// `None` if the process has no Python from 3.10 on.
#[inline]
pub(super) fn python() -> Option<&'static Python> {
    static PYTHON: OnceLock<Option<Python>> = OnceLock::new();
    PYTHON.get_or_init(Python::find).as_ref()
}
