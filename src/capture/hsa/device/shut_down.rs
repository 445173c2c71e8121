//! Gathers our results before `hsa_shut_down`. By `OnUnload`, ROCr 7.2 answers no more calls.

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::SeqCst;

use hsa_sys::hsa_status_t;

use super::DeviceTimer;
use crate::capture::catch_panic;
use crate::capture::tables::{Next, Tables, call_next, slot};

/// The calls of `hsa_init` that are not yet undone. One that raced with the first is missed, so the
/// count may be too low. It may only decide when to gather our own results.
static USERS: AtomicI64 = AtomicI64::new(0);
static NEXT_INIT: Next<hsa_sys::hsa_init_fn> = Next::new();
static NEXT_SHUT_DOWN: Next<hsa_sys::hsa_shut_down_fn> = Next::new();

pub(super) fn hook(tables: Tables) {
    USERS.store(1, SeqCst);
    slot!(tables.core, hsa_init_fn).hook(init, &NEXT_INIT);
    slot!(tables.core, hsa_shut_down_fn).hook(shut_down, &NEXT_SHUT_DOWN);
}

unsafe extern "C" fn init() -> hsa_status_t {
    let status = call_next!(NEXT_INIT());
    USERS.fetch_add((status == hsa_sys::HSA_STATUS_SUCCESS).into(), SeqCst);
    status
}

unsafe extern "C" fn shut_down() -> hsa_status_t {
    if USERS.fetch_sub(1, SeqCst) <= 1
        && let Some(timer) = DeviceTimer::current().filter(|timer| timer.is_ours())
    {
        catch_panic((), || {
            if let Some(tracer) = &timer.thread_trace {
                tracer.end(timer);
            }
            timer.collector.flush();
        });
    }
    call_next!(NEXT_SHUT_DOWN())
}
