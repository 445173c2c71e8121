//! Finds the tables of a runtime that started without us, and so never handed them out.
//!
//! ROCr has two alike among its variables. Its exported functions call through one of them.

use std::cell::Cell;
use std::ffi::c_char;
use std::mem::offset_of;
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use hsa_sys::{HSA_STATUS_SUCCESS, HsaApiTable, hsa_status_string_fn, hsa_status_t};

use super::runtime::running_hsa;
use super::tables::{Next, Tables, call_next, slot};
use crate::sys::library::data_of_library_at;

const WORD: usize = size_of::<usize>();
/// Each table starts with a major version, and its size in bytes.
const MAJOR_VERSIONS: Range<usize> = 1..9;
const ROOT_BYTES: Range<usize> = 48..256;
const CORE_BYTES: Range<usize> = 1016..2048;
const AMD_BYTES: Range<usize> = 256..2048;

static NEXT: Next<hsa_status_string_fn> = Next::new();

thread_local! {
    static WAS_CALLED: Cell<bool> = const { Cell::new(false) };
}

/// `None` if the runtime is not running, or keeps them in a way that we do not know.
pub(super) fn find() -> Option<Tables> {
    // SAFETY: that is the function's type.
    let exported =
        unsafe { running_hsa()?.function::<hsa_status_string_fn>(c"hsa_status_string") }?;
    let data = Data(data_of_library_at(exported as usize));
    let words = |it: &Range<usize>| (it.start.next_multiple_of(WORD)..it.end).step_by(WORD);
    let roots = (data.0.iter().flat_map(words)).filter(|&root| data.looks_like_root(root));
    // SAFETY: it has the shape of a root, and leads to tables of the right sizes.
    let mut candidates = roots.map(|root| unsafe { Tables::new(root as _) });
    candidates.find(|&tables| is_called_by(exported, tables))
}

/// The runtime's variables.
struct Data(Vec<Range<usize>>);

impl Data {
    fn word(&self, address: usize) -> Option<usize> {
        let end = address.checked_add(WORD)?;
        let is_inside = (self.0.iter()).any(|it| it.start <= address && end <= it.end);
        // SAFETY: the word is aligned and mapped, as the runtime is never unloaded.
        (is_inside && address.is_multiple_of(WORD))
            .then(|| unsafe { AtomicUsize::from_ptr(address as _) }.load(Relaxed))
    }

    fn looks_like_table(&self, address: usize, bytes: Range<usize>) -> bool {
        self.word(address).is_some_and(|version| {
            let (major, size) = (version & 0xffff_ffff, version >> 32);
            MAJOR_VERSIONS.contains(&major)
                && bytes.contains(&size)
                && self.word(address + size - WORD).is_some()
        })
    }

    fn looks_like_root(&self, root: usize) -> bool {
        let has = |offset, bytes| {
            (self.word(root + offset)).is_some_and(|table| self.looks_like_table(table, bytes))
        };
        self.looks_like_table(root, ROOT_BYTES)
            && has(offset_of!(HsaApiTable, core_), CORE_BYTES)
            && has(offset_of!(HsaApiTable, amd_ext_), AMD_BYTES)
    }
}

fn is_called_by(exported: hsa_status_string_fn, tables: Tables) -> bool {
    unsafe extern "C" fn note(status: hsa_status_t, text: *mut *const c_char) -> hsa_status_t {
        WAS_CALLED.set(true);
        call_next!(NEXT(status, text))
    }
    let slot = slot!(tables.core, hsa_status_string_fn);
    slot.hook(note, &NEXT);
    WAS_CALLED.set(false);
    // SAFETY: the pointer is to a live one.
    unsafe { exported(HSA_STATUS_SUCCESS, &mut std::ptr::null()) };
    slot.unhook(note, &NEXT);
    WAS_CALLED.get()
}
