//! Python's values as a label, and results and errors for Python.

use std::borrow::Cow;
use std::ffi::c_ulong;
use std::ptr;

use smallvec::SmallVec;

use super::abi::{IS_INT, IS_STR, Object, Python, python};
use crate::c_api::values::c_string;
use crate::capture::catch_panic;
use crate::event::Value;
use crate::spool::record::{Arg, MAX_ARGS};

/// An annotation must not raise only while it is traced.
const UNPRINTABLE: &str = "(not printable)";

/// Proof that this thread holds Python's lock. The objects that its methods take must be alive.
#[derive(Clone, Copy)]
pub(super) struct Gil(pub(super) &'static Python);

/// Runs the body of a function that Python has called.
#[inline(always)]
pub(super) fn called(body: impl FnOnce(Gil) -> Object) -> Object {
    let Some(gil) = python().map(Gil) else {
        return ptr::null_mut();
    };
    catch_panic(None, || Some(body(gil))).unwrap_or_else(|| gil.fail("a bug in rocfetto"))
}

impl Gil {
    /// A new reference to an object, which may be null.
    #[inline]
    pub(super) unsafe fn keep(self, object: Object) -> Object {
        // SAFETY: it is null or alive.
        unsafe { (self.0.Py_IncRef)(object) };
        object
    }

    #[inline]
    pub(super) fn none(self) -> Object {
        // SAFETY: it always lives.
        unsafe { self.keep(self.0._Py_NoneStruct.as_ptr()) }
    }

    pub(super) fn string(self, text: &str) -> Object {
        // SAFETY: the text outlives the call.
        unsafe { (self.0.PyUnicode_FromString)(c_string(text).as_ptr()) }
    }

    /// Raises a `RuntimeError`.
    pub(super) fn fail(self, message: &str) -> Object {
        // SAFETY: the variable holds the class, and the text outlives the call.
        unsafe {
            (self.0.PyErr_SetString)(self.0.PyExc_RuntimeError.read(), c_string(message).as_ptr())
        };
        ptr::null_mut()
    }

    /// Lets other threads run Python meanwhile, such as HIP's, for a callback of the program's.
    pub(super) fn released<T>(self, body: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
        // SAFETY: we hold the lock.
        let thread = unsafe { (self.0.PyEval_SaveThread)() };
        let outcome = catch_panic(Err("a bug in rocfetto".into()), body);
        // SAFETY: it is what that call returned.
        unsafe { (self.0.PyEval_RestoreThread)(thread) };
        outcome
    }

    #[inline]
    unsafe fn is(self, object: Object, kind: c_ulong) -> bool {
        // SAFETY: it is alive.
        unsafe { (self.0.PyType_GetFlags)((*object).class) & kind != 0 }
    }

    /// The one positional argument, which must be a `str`. Otherwise it raises a `TypeError`.
    #[inline]
    pub(super) unsafe fn only_name(self, positional: Object) -> Option<Object> {
        // SAFETY: it is a tuple, and the variable holds the class.
        unsafe {
            let name = ((self.0.PyTuple_Size)(positional) == 1)
                .then(|| (self.0.PyTuple_GetItem)(positional, 0));
            let name = name.filter(|&name| self.is(name, IS_STR));
            if name.is_none() {
                let message = c"expected a name, which is a str, and then only keyword arguments";
                (self.0.PyErr_SetString)(self.0.PyExc_TypeError.read(), message.as_ptr());
            }
            name
        }
    }

    /// The text of a `str`, for as long as that lives.
    #[inline]
    unsafe fn text<'a>(self, string: Object) -> &'a str {
        let mut length = 0;
        // SAFETY: the string keeps that many bytes of UTF-8, unless it has a lone surrogate.
        unsafe {
            let start = (self.0.PyUnicode_AsUTF8AndSize)(string, &mut length);
            if start.is_null() {
                (self.0.PyErr_Clear)();
                return UNPRINTABLE;
            }
            str::from_utf8_unchecked(std::slice::from_raw_parts(start, length as usize))
        }
    }

    /// `None` unless it is a `bool`, a `float`, or an `int` of 64 bits.
    #[inline]
    unsafe fn number(self, object: Object) -> Option<Value<'static>> {
        // SAFETY: it is alive, and each function gets an object of its type.
        unsafe {
            let class = (*object).class;
            if self.is(object, IS_INT) {
                let mut overflow = 0;
                let number = (self.0.PyLong_AsLongLongAndOverflow)(object, &mut overflow);
                return (overflow == 0).then_some(match class == self.0.PyBool_Type.as_ptr() {
                    true => Value::Bool(number != 0),
                    false => Value::Signed(number),
                });
            }
            let is_float = (self.0.PyType_IsSubtype)(class, self.0.PyFloat_Type.as_ptr()) != 0;
            is_float.then(|| Value::Float((self.0.PyFloat_AsDouble)(object)))
        }
    }

    /// As `str(object)`.
    unsafe fn shown<'a>(self, object: Object) -> Cow<'a, str> {
        // SAFETY: it is alive, and the new string lives until its text is copied.
        unsafe {
            if self.is(object, IS_STR) {
                return self.text(object).into();
            }
            let string = (self.0.PyObject_Str)(object);
            if string.is_null() {
                (self.0.PyErr_Clear)();
                return UNPRINTABLE.into();
            }
            let text = self.text(string).to_owned();
            (self.0.Py_DecRef)(string);
            text.into()
        }
    }

    /// Gives `body` a `str` and a `dict` of keyword arguments, which may be null, as a label.
    #[inline]
    pub(super) unsafe fn with_label<T>(
        self,
        name: Object,
        keywords: Object,
        body: impl FnOnce(&str, &[Arg<'_>]) -> T,
    ) -> T {
        let mut pairs = SmallVec::<[_; 4]>::new();
        let (mut position, mut key, mut value) = (0, ptr::null_mut(), ptr::null_mut());
        // SAFETY: the dictionary is the call's own, and keeps its keys and values alive.
        let name = unsafe {
            while !keywords.is_null()
                && pairs.len() < MAX_ARGS
                && (self.0.PyDict_Next)(keywords, &mut position, &mut key, &mut value) != 0
            {
                pairs.push((
                    self.text(key),
                    self.number(value).ok_or_else(|| self.shown(value)),
                ));
            }
            self.text(name)
        };
        let args = pairs.iter().map(|(key, value)| match value {
            Ok(number) => Arg::new(*key, *number),
            Err(text) => Arg::new(*key, &**text),
        });
        body(name, &SmallVec::<[_; 4]>::from_iter(args))
    }
}
