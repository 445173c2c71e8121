//! The class behind `rocfetto.range`. In Python it would cost more than the recording does.

use std::ffi::c_int;
use std::ptr;

use smallvec::SmallVec;

use super::abi::{self, Object, ObjectHead, Slot, TypeSpec};
use super::values::{Gil, called};
use crate::capture::app;
use crate::sys::this_thread;

#[repr(C)]
struct Range {
    head: ObjectHead,
    name: Object,
    /// A `dict`, or null.
    keywords: Object,
    /// One for each `with` that it is in, with that one's thread.
    entries: SmallVec<[(libc::pthread_t, Option<app::Range>); 1]>,
}

pub(super) fn make_class(gil: Gil) -> Object {
    let methods = abi::methods(&[
        (c"__enter__", enter as _, abi::TAKES_NOTHING),
        (c"__exit__", exit as _, abi::TAKES_ARRAY),
        (c"_copy", copy as _, abi::TAKES_NOTHING),
    ]);
    let slots = [
        Slot(abi::SLOT_NEW, new as _),
        Slot(abi::SLOT_DEALLOC, free as _),
        Slot(abi::SLOT_METHODS, methods.cast()),
        Slot(0, ptr::null()),
    ];
    let spec = TypeSpec {
        name: c"rocfetto._native.Range".as_ptr(),
        bytes: size_of::<Range>() as c_int,
        item_bytes: 0,
        flags: abi::IS_BASE_TYPE,
        slots: slots.as_ptr(),
    };
    // SAFETY: Python copies the slots, and the name and the methods live for good.
    unsafe { (gil.0.PyType_FromSpec)(&spec) }
}

/// # Safety
/// `class` must be ours or derived from it, and the others as in [`Range`].
unsafe fn make(gil: Gil, class: Object, name: Object, keywords: Object) -> Object {
    // SAFETY: the new object has room for our fields, which are written before anything reads them.
    unsafe {
        let range = (gil.0.PyType_GenericAlloc)(class, 0).cast::<Range>();
        if !range.is_null() {
            (*range).name = gil.keep(name);
            (*range).keywords = gil.keep(keywords);
            (&raw mut (*range).entries).write(SmallVec::new());
        }
        range.cast()
    }
}

unsafe extern "C" fn new(class: Object, positional: Object, keywords: Object) -> Object {
    // SAFETY: Python passes the class, a tuple, and a dictionary or null.
    called(|gil| unsafe {
        (gil.only_name(positional)).map_or(ptr::null_mut(), |name| make(gil, class, name, keywords))
    })
}

unsafe extern "C" fn copy(range: *mut Range, _: Object) -> Object {
    // SAFETY: Python passes one of ours.
    called(|gil| unsafe { make(gil, (*range).head.class, (*range).name, (*range).keywords) })
}

unsafe extern "C" fn enter(range: *mut Range, _: Object) -> Object {
    // SAFETY: Python passes one of ours. No other Python code runs while the entries are changed.
    called(|gil| unsafe {
        // During a pause a range may open a window, but nobody will see its arguments.
        let keywords = match app::is_recording() {
            true => Some((*range).keywords),
            false => app::is_traced().then_some(ptr::null_mut()),
        };
        let begun = keywords.map(|it| gil.with_label((*range).name, it, app::Range::begin));
        (*range).entries.push((this_thread(), begun.flatten()));
        gil.keep(range.cast())
    })
}

unsafe extern "C" fn exit(range: *mut Range, _: *const Object, _: isize) -> Object {
    // SAFETY: as in `enter`.
    let entries = unsafe { &mut (*range).entries };
    called(|gil| {
        // A generator may go on in another thread.
        let own = entries
            .iter()
            .rposition(|(thread, _)| *thread == this_thread());
        if let Some(index) = own.or(entries.len().checked_sub(1))
            && let (_, Some(begun)) = entries.remove(index)
        {
            begun.end();
        }
        gil.none()
    })
}

unsafe extern "C" fn free(range: *mut Range) {
    // SAFETY: Python passes one of ours, which nothing uses any more.
    called(|gil| unsafe {
        let Range {
            head,
            name,
            keywords,
            entries,
        } = range.read();
        (entries.into_iter().rev().filter_map(|(_, begun)| begun)).for_each(app::Range::end);
        (gil.0.PyType_GetSlot)(head.class, abi::SLOT_FREE).inspect(|free| free(range.cast()));
        // An object holds a reference to its class.
        for object in [name, keywords, head.class] {
            (gil.0.Py_DecRef)(object);
        }
        ptr::null_mut()
    });
}
