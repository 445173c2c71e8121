//! Waits for ROCr's event thread with only the runtime's exported functions: it gives that thread
//! a handler that is due at once, and waits for the answer.

use std::ffi::c_void;
use std::sync::mpsc::{self, Sender};
use std::time::Instant;

use hsa_sys::{
    HSA_SIGNAL_CONDITION_EQ, HSA_STATUS_SUCCESS, hsa_amd_signal_async_handler_fn,
    hsa_signal_create_fn, hsa_signal_destroy_fn, hsa_signal_t, hsa_signal_value_t,
};

use super::MAX_WAIT;
use crate::capture::runtime::running_hsa;

/// The event thread takes handlers in no fixed order, and one of HIP's may add another.
const ROUNDS: usize = 3;

/// Returns once the event thread has run the handlers that are due now, or after a bounded time.
pub(in crate::capture::hip) fn wait() -> Option<()> {
    visit(|| {})
}

/// The same, and that thread calls `visit`.
pub(in crate::capture::hip) fn visit(visit: fn()) -> Option<()> {
    type Question = (fn(), Sender<()>);
    unsafe extern "C" fn answer(_: hsa_signal_value_t, question: *mut c_void) -> bool {
        // SAFETY: it is the box made below, and this runs once.
        let (visit, sender) = *unsafe { Box::from_raw(question.cast::<Question>()) };
        visit();
        let _ = sender.send(());
        false
    }
    let hsa = running_hsa()?;
    // SAFETY: those are the functions' types.
    let (create, add_handler, destroy) = unsafe {
        (
            hsa.function::<hsa_signal_create_fn>(c"hsa_signal_create")?,
            hsa.function::<hsa_amd_signal_async_handler_fn>(c"hsa_amd_signal_async_handler")?,
            hsa.function::<hsa_signal_destroy_fn>(c"hsa_signal_destroy")?,
        )
    };
    let mut signal = hsa_signal_t { handle: 0 };
    // SAFETY: a signal for any agent needs no list of them.
    if unsafe { create(0, 0, std::ptr::null(), &mut signal) } != HSA_STATUS_SUCCESS {
        return None;
    }
    let start = Instant::now();
    let outcome = (0..ROUNDS).try_for_each(|_| {
        let (sender, answered) = mpsc::channel::<()>();
        let question = Box::into_raw(Box::<Question>::new((visit, sender)));
        // SAFETY: the signal lives, and the handler takes its argument for what it is.
        let status = unsafe {
            add_handler(
                signal,
                HSA_SIGNAL_CONDITION_EQ,
                0,
                Some(answer),
                question.cast(),
            )
        };
        if status != HSA_STATUS_SUCCESS {
            // SAFETY: the runtime will not take it.
            drop(unsafe { Box::from_raw(question) });
        }
        (answered.recv_timeout(MAX_WAIT.saturating_sub(start.elapsed()))).ok()
    });
    // SAFETY: the runtime keeps a signal for as long as it has a handler.
    unsafe { destroy(signal) };
    outcome
}
