//! Records HIP's finished work on the thread that learns of its end, before that thread goes on.
//!
//! No signal of HIP's is held back, so this is what puts work into the spool before the program
//! can know that it is done. A thread that spins in a wait does most of it while the device runs.

use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Instant;

use hsa_sys::{
    self as sys, hsa_signal_condition_t, hsa_signal_t, hsa_signal_value_t, hsa_wait_state_t,
};
use rustc_hash::FxHashSet;

use super::in_flight::{Completion, Reach};
use super::signal::Signal;
use super::{DeviceTimer, lock};
use crate::capture::runtime::meets;
use crate::capture::tables::{Next, Tables, slot};
use crate::capture::{catch_panic, hip};

/// A thread that spins records what has ended this often, so little is left when its wait is over.
const SPIN_NANOS: u64 = 20_000;

static NEXT_WAIT: [Next<sys::hsa_signal_wait_relaxed_fn>; 2] = [const { Next::new() }; 2];
static NEXT_LOAD: [Next<sys::hsa_signal_load_relaxed_fn>; 2] = [const { Next::new() }; 2];

pub(super) fn hook(tables: Tables) {
    let core = tables.core;
    slot!(core, hsa_signal_wait_relaxed_fn).hook(wait::<0>, &NEXT_WAIT[0]);
    slot!(core, hsa_signal_wait_scacquire_fn).hook(wait::<1>, &NEXT_WAIT[1]);
    slot!(core, hsa_signal_load_relaxed_fn).hook(load::<0>, &NEXT_LOAD[0]);
    slot!(core, hsa_signal_load_scacquire_fn).hook(load::<1>, &NEXT_LOAD[1]);
    hip::call_before_each_handler(record_finished);
}

/// `None` in a forked child, which may have inherited a lock.
#[inline]
fn timer_of_direct_queues() -> Option<&'static DeviceTimer> {
    DeviceTimer::current().filter(|timer| timer.times_hip_directly && timer.session.is_open())
}

#[inline]
fn record_finished() {
    if let Some(timer) = timer_of_direct_queues() {
        catch_panic((), || timer.collector.collect(Reach::Sweep));
    }
}

unsafe extern "C" fn load<const ORDER: usize>(signal: hsa_signal_t) -> hsa_signal_value_t {
    // SAFETY: this stands in for that function.
    let value = (NEXT_LOAD[ORDER].get()).map_or(0, |next| unsafe { next(signal) });
    if value < 1 {
        record_finished();
    }
    value
}

unsafe extern "C" fn wait<const ORDER: usize>(
    signal: hsa_signal_t,
    condition: hsa_signal_condition_t,
    wanted: hsa_signal_value_t,
    time_out: u64,
    state: hsa_wait_state_t,
) -> hsa_signal_value_t {
    let Some(next) = NEXT_WAIT[ORDER].get() else {
        return 0;
    };
    // SAFETY: the arguments are the program's own, with a time-out that is no longer.
    let wait = |ticks| unsafe { next(signal, condition, wanted, ticks, state) };
    let Some(timer) = timer_of_direct_queues() else {
        return wait(time_out);
    };
    let nanos_per_tick = timer.runtime.nanos_per_tick;
    let spin_ticks = SPIN_NANOS.div_ceil(nanos_per_tick);
    let began = Instant::now();
    let mut left = time_out;
    let value = loop {
        let has_more = catch_panic(false, || timer.collector.collect_if_free());
        if !has_more || state != sys::HSA_WAIT_STATE_ACTIVE || left <= spin_ticks {
            break wait(left);
        }
        let value = wait(spin_ticks);
        if meets(value, condition, wanted) {
            break value;
        }
        // The runtime takes only the very largest time-out for none.
        if time_out != u64::MAX {
            left = time_out.saturating_sub(began.elapsed().as_nanos() as u64 / nanos_per_tick);
        }
    };
    record_finished();
    value
}

/// The program's own signals whose stamps we have yet to read.
#[derive(Default)]
pub(super) struct BorrowedSignals {
    signals: Mutex<FxHashSet<u64>>,
    /// Spares a store the lock, under which it is changed.
    any: AtomicBool,
}

impl BorrowedSignals {
    /// `None` if other work has the signal too, as its stamps would then be of either.
    pub(super) fn borrow(&self, signal: Signal) -> Option<Completion> {
        let pending = signal.value();
        let mut signals = lock(&self.signals);
        (pending > 0 && signals.insert(signal.handle().handle)).then(|| {
            self.any.store(true, Release);
            signal.clear_stamps();
            Completion::Borrowed { pending }
        })
    }

    pub(super) fn give_back(&self, signal: Signal) {
        let mut signals = lock(&self.signals);
        signals.remove(&signal.handle().handle);
        self.any.store(!signals.is_empty(), Release);
    }

    #[inline]
    fn contains(&self, signal: hsa_signal_t) -> bool {
        self.any.load(Acquire) && lock(&self.signals).contains(&signal.handle)
    }
}

/// The program is about to reuse or free the signal, and with it the stamps of its last work.
#[inline]
pub(super) fn before_reuse(signal: hsa_signal_t) {
    if let Some(timer) = timer_of_direct_queues()
        && timer.borrowed.contains(signal)
    {
        catch_panic((), || {
            timer.collector.collect(Reach::Sweep);
            if timer.borrowed.contains(signal) {
                timer.collector.give_up_on(signal);
            }
        });
    }
}
