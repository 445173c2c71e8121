//! Tells the user when the tool library and another tool compete for HIP's one tracer callback.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use roctracer_sys::{RegisterTracerCallback_fn, TracerCallback};

use crate::capture::catch_panic;
use crate::capture::global::Global;
use crate::capture::tracer_slot::TracerSlot;
use crate::sys;

static SLOT: Global<TracerSlot> = Global::new();
static LOSS_WAS_REPORTED: AtomicBool = AtomicBool::new(false);

/// Registers the callback, and tells the user if that displaces another tool's.
///
/// # Safety
/// The callback must follow the protocol, and neither it nor HIP may ever be unloaded.
pub(super) unsafe fn take(register: RegisterTracerCallback_fn, callback: TracerCallback) {
    // SAFETY: as the caller promises.
    let slot = SLOT.install(unsafe { TracerSlot::take(register, callback) });
    LOSS_WAS_REPORTED.store(false, Relaxed);
    if let Some(tool) = slot.displaced_tool() {
        sys::say(&format!(
            "HIP has room for one tracer, so {tool} gets no more HIP events"
        ));
    }
}

/// Tells the user, once, if another tool has taken the slot from us.
pub(super) fn check() {
    let Some(slot) = SLOT.get() else { return };
    if slot.is_lost() && !LOSS_WAS_REPORTED.swap(true, Relaxed) {
        catch_panic((), || {
            sys::say(&format!(
                "{}; turn that tool off, or keep the kernels with --device-source hsa",
                describe_loss(slot)
            ));
        });
    }
}

pub(super) fn describe_loss(slot: &TracerSlot) -> String {
    format!(
        "{} took HIP's one tracer callback, so the trace lacks HIP's events from then on",
        slot.holder()
    )
}
