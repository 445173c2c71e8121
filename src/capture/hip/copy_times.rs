//! The true ends of HIP's copies.
//!
//! A copy behind a kernel has two signals: a barrier's and the copy engine's. If the program waits
//! for the copy, HIP 7.2 reads the engine's first, and then overwrites the end with the barrier's.
//! So we note what ROCr tells it.

use std::collections::BTreeMap;
use std::sync::Mutex;

use hsa_sys::{
    HSA_STATUS_SUCCESS, hsa_amd_profiling_async_copy_time_t, hsa_signal_t, hsa_status_t,
};

use crate::capture::tables::{Next, Tables, call_next, slot};
use crate::capture::{catch_panic, lock};
use crate::sys::ForkGuard;

/// The record follows soon after the reading. Past this many, the oldest go.
const MAX_NOTED: usize = 4096;
/// HIP passes a time through a `double`, which rounds it after months of uptime.
const ROUNDING_NANOS: u64 = 16;

/// By their starts.
static ENDS: Mutex<BTreeMap<u64, u64>> = Mutex::new(BTreeMap::new());
static NEXT: Next<hsa_sys::hsa_amd_profiling_get_async_copy_time_fn> = Next::new();
/// A forked child may have inherited the lock.
static PROCESS: ForkGuard = ForkGuard::unclaimed();

pub(super) fn watch(tables: Tables) {
    PROCESS.claim();
    slot!(tables.amd, hsa_amd_profiling_get_async_copy_time_fn).hook(time_of_copy, &NEXT);
}

/// For a late start. HIP reads a copy's times only under a tracer, so the hook can stay.
pub(super) fn watch_once(tables: Tables) {
    if NEXT.get().is_none() {
        watch(tables);
    }
}

/// The end of the copy that an engine started at this time.
pub(super) fn end_of(start: u64) -> Option<u64> {
    let near = start.saturating_sub(ROUNDING_NANOS)..=start.saturating_add(ROUNDING_NANOS);
    let ends = PROCESS.is_this_process().then(|| lock(&ENDS))?;
    ends.range(near).next().map(|(_, &end)| end)
}

unsafe extern "C" fn time_of_copy(
    signal: hsa_signal_t,
    out: *mut hsa_amd_profiling_async_copy_time_t,
) -> hsa_status_t {
    let status = call_next!(NEXT(signal, out));
    if status == HSA_STATUS_SUCCESS && PROCESS.is_this_process() {
        // SAFETY: the runtime has just written it.
        let time = unsafe { out.read() };
        catch_panic((), || {
            let mut ends = lock(&ENDS);
            if ends.len() == MAX_NOTED {
                ends.pop_first();
            }
            ends.insert(time.start, time.end);
        });
    }
    status
}
