//! HIP keeps one tracer callback, and has no function that tells whose it is. So we find the word
//! of its data that changes to ours when we register, and watch that.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use roctracer_sys::{RegisterTracerCallback_fn, TracerCallback};

use crate::capture::catch_panic;
use crate::capture::global::Global;
use crate::sys;
use crate::sys::library::{bss_of_library_at, path_of_library_at};

/// HIP's variables that start as zero take under 64 KiB.
const MAX_DATA_BYTES: usize = 4 << 20;
const WORD: usize = size_of::<usize>();

/// Empty if the slot's place could not be told.
static SLOT: Global<CallbackSlot> = Global::new();

struct CallbackSlot {
    word: &'static AtomicUsize,
    ours: usize,
    loss_was_reported: AtomicBool,
}

/// Registers the callback, and tells the user if that displaces another tool's.
///
/// # Safety
/// The callback must follow the protocol, and neither it nor HIP may ever be unloaded.
pub(super) unsafe fn take(register: RegisterTracerCallback_fn, callback: TracerCallback) {
    let ours = callback as usize;
    let segments = bss_of_library_at(register as usize);
    let words = segments.into_iter().flat_map(|segment| {
        let aligned = segment.start.next_multiple_of(WORD)..segment.end & !(WORD - 1);
        // SAFETY: the word is aligned, and mapped for good. We only read it.
        (aligned.step_by(WORD)).map(|address| unsafe { AtomicUsize::from_ptr(address as _) })
    });
    let words = words.take(MAX_DATA_BYTES / WORD);
    let before: Vec<_> = words.clone().map(|word| word.load(Relaxed)).collect();
    // SAFETY: the caller vouches for the callback.
    unsafe { register(Some(callback)) };
    let Some((word, former)) = words
        .zip(before)
        .find(|(word, _)| word.load(Relaxed) == ours)
    else {
        return;
    };
    if former != 0 && former != ours {
        sys::say(&format!(
            "HIP has room for one tracer, so {} gets no more HIP events",
            owner_of(former)
        ));
    }
    SLOT.install(CallbackSlot {
        word,
        ours,
        loss_was_reported: AtomicBool::new(false),
    });
}

/// Tells the user, once, if another tool has taken the slot from us.
pub(super) fn check() {
    let Some(slot) = SLOT.get() else { return };
    let holder = slot.word.load(Relaxed);
    if holder != slot.ours && !slot.loss_was_reported.swap(true, Relaxed) {
        catch_panic((), || {
            sys::say(&format!(
                "{} took HIP's one tracer callback, so the trace lacks HIP's events from then on; \
                 turn that tool off, or keep the kernels with --device-source hsa",
                owner_of(holder)
            ));
        });
    }
}

fn owner_of(function: usize) -> String {
    match path_of_library_at(function) {
        Some(file) => format!("another tool ({})", file.to_string_lossy()),
        None => "another tool".into(),
    }
}
