//! The signal waits of a program without HIP, when HSA's calls are not traced. Nothing else says
//! where such a program waits for the GPU.
//!
//! A program may poll, with millions of waits that time out. So a thread's successive polls get one
//! slice, which is recorded when the last of them succeeds.

use std::cell::Cell;
use std::sync::Arc;

use hsa_sys::{
    self as sys, hsa_signal_condition_t, hsa_signal_t, hsa_signal_value_t, hsa_wait_state_t,
};

use super::event_thread;
use crate::capture::global::Global;
use crate::capture::kernels::args::ArgList;
use crate::capture::runtime::meets;
use crate::capture::tables::{Next, Slot, slot};
use crate::capture::{Session, catch_panic, hip};
use crate::event::category;
use crate::spool::Urgency;
use crate::spool::record::{Arg, Name};
use crate::sys::clock;
use crate::tracer::{Category, SliceGuard, Source};

/// A wait with a shorter time-out is a poll. This is 10 ms, as ROCr's clock counts nanoseconds.
const LONG_TIME_OUT: u64 = 10_000_000;
/// Polls that succeed sooner than this have not waited.
const MIN_WAIT_NANOS: u64 = 10_000;
/// Polling that goes on for this long gets its slice anyway, so that a hang shows.
const MAX_WAIT_NANOS: u64 = 1_000_000_000;
/// A thread that does something else for longer between two polls is not waiting.
const MAX_GAP_NANOS: u64 = 200_000;

const RELAXED: usize = 0;
const ACQUIRE: usize = 1;
const ANY: usize = 2;
const ALL: usize = 3;
const NAMES: [&str; 4] = [
    "hsa_signal_wait_relaxed",
    "hsa_signal_wait_scacquire",
    "hsa_amd_signal_wait_any",
    "hsa_amd_signal_wait_all",
];

static NEXT_FOR_ONE: [Next<sys::hsa_signal_wait_relaxed_fn>; 2] = [const { Next::new() }; 2];
static NEXT_FOR_MANY: [Next<sys::hsa_amd_signal_wait_any_fn>; 2] = [const { Next::new() }; 2];

static WAITS: Global<SignalWaits> = Global::new();

thread_local! {
    /// This thread's latest polls, which all timed out.
    static POLLING: Cell<Option<Polling>> = const { Cell::new(None) };
}

/// Waits that follow each other closely.
#[derive(Clone, Copy)]
struct Polling {
    start_ticks: u64,
    start: u64,
    /// When the last of them returned.
    end: u64,
    calls: u64,
    /// That of the first call.
    time_out: u64,
}

impl Polling {
    fn nanos(&self) -> u64 {
        self.end.saturating_sub(self.start)
    }

    /// A single call that took longer than its time-out was only interrupted.
    fn has_waited(&self) -> bool {
        self.nanos() >= MIN_WAIT_NANOS && (self.calls > 1 || self.time_out >= MIN_WAIT_NANOS)
    }

    /// A thread that has spun for long may lose its core for long, too.
    fn goes_on_at(&self, now: u64) -> bool {
        now.saturating_sub(self.end) <= MAX_GAP_NANOS.max(self.nanos())
    }
}

struct SignalWaits {
    session: &'static Session,
    category: Category,
    names: [Name; 4],
    calls_key: Name,
}

pub(crate) fn source(session: &'static Arc<Session>) -> &'static dyn Source {
    let mut category = session.recorder.category(category::HSA_API);
    if category.is_admitted() || !session.options.content.signal_waits {
        category.exclude();
    } else {
        category.include();
    }
    WAITS.install(SignalWaits {
        session,
        category,
        names: NAMES.map(|name| session.name(name)),
        calls_key: session.name("calls"),
    })
}

impl Source for SignalWaits {
    fn start(&self) {
        if self.category.is_admitted() && !hip::is_loaded() {
            let tables = self.session.tables();
            self.hook_for_one::<RELAXED>(slot!(tables.core, hsa_signal_wait_relaxed_fn));
            self.hook_for_one::<ACQUIRE>(slot!(tables.core, hsa_signal_wait_scacquire_fn));
            self.hook_for_many::<ANY>(slot!(tables.amd, hsa_amd_signal_wait_any_fn));
            self.hook_for_many::<ALL>(slot!(tables.amd, hsa_amd_signal_wait_all_fn));
        }
    }
}

impl SignalWaits {
    fn hook_for_one<const FUNCTION: usize>(&self, slot: Slot<sys::hsa_signal_wait_relaxed_fn>) {
        if self.traces(FUNCTION) && slot.get().is_some() {
            slot.hook(wait_for_one::<FUNCTION>, &NEXT_FOR_ONE[FUNCTION]);
        }
    }

    fn hook_for_many<const FUNCTION: usize>(&self, slot: Slot<sys::hsa_amd_signal_wait_any_fn>) {
        if self.traces(FUNCTION) && slot.get().is_some() {
            slot.hook(wait_for_many::<FUNCTION>, &NEXT_FOR_MANY[FUNCTION - ANY]);
        }
    }

    fn traces(&self, function: usize) -> bool {
        (self.session.options.content).traces_function(NAMES[function], true)
    }

    fn enter(&self, function: usize, polling: Polling) -> SliceGuard<'_> {
        let calls = (polling.calls > 1).then(|| Arg::new(self.calls_key, polling.calls));
        let args = ArgList::from_iter(calls.into_iter().chain(self.session.stack_arg()));
        (self.category.slice(self.names[function]))
            .args(&args)
            .correlation(self.session.recorder.correlation_id())
            .enter_since(polling.start_ticks)
    }
}

/// A call that has not yet returned.
enum OpenWait {
    /// It may never return, so its slice has begun.
    Long(SliceGuard<'static>),
    Poll(&'static SignalWaits, Polling),
}

fn begin(function: usize, time_out: u64) -> Option<OpenWait> {
    let earlier = POLLING.take();
    let waits = WAITS.get().filter(|waits| waits.category.is_enabled())?;
    // HIP may have been loaded since, and the runtime's event thread waits all the time.
    if hip::is_hooked() || event_thread::urgency() == Urgency::CannotWait {
        return None;
    }
    let now = clock::boottime();
    let mut polling = (earlier.filter(|earlier| earlier.goes_on_at(now))).unwrap_or(Polling {
        start_ticks: waits.session.recorder.spool.ticks(),
        start: now,
        end: now,
        calls: 0,
        time_out,
    });
    polling.calls += 1;
    Some(if time_out >= LONG_TIME_OUT {
        OpenWait::Long(waits.enter(function, polling))
    } else {
        OpenWait::Poll(waits, polling)
    })
}

fn end(function: usize, wait: Option<OpenWait>, is_satisfied: bool) {
    match wait {
        Some(OpenWait::Long(slice)) => slice.end(),
        Some(OpenWait::Poll(waits, mut polling)) => {
            polling.end = clock::boottime();
            if !is_satisfied && polling.nanos() < MAX_WAIT_NANOS {
                POLLING.set(Some(polling));
            } else if polling.has_waited() {
                waits.enter(function, polling).end();
            }
        }
        None => {}
    }
}

unsafe extern "C" fn wait_for_one<const FUNCTION: usize>(
    signal: hsa_signal_t,
    condition: hsa_signal_condition_t,
    wanted: hsa_signal_value_t,
    time_out: u64,
    state: hsa_wait_state_t,
) -> hsa_signal_value_t {
    let Some(next) = NEXT_FOR_ONE[FUNCTION].get() else {
        return 0;
    };
    let wait = catch_panic(None, || begin(FUNCTION, time_out));
    // SAFETY: the arguments are the program's own.
    let value = unsafe { next(signal, condition, wanted, time_out, state) };
    let is_satisfied = meets(value, condition, wanted);
    catch_panic((), || end(FUNCTION, wait, is_satisfied));
    value
}

/// What a wait for many signals returns when it times out.
const TIMED_OUT: u32 = u32::MAX;

unsafe extern "C" fn wait_for_many<const FUNCTION: usize>(
    count: u32,
    signals: *mut hsa_signal_t,
    conditions: *mut hsa_signal_condition_t,
    wanted: *mut hsa_signal_value_t,
    time_out: u64,
    state: hsa_wait_state_t,
    values: *mut hsa_signal_value_t,
) -> u32 {
    let Some(next) = NEXT_FOR_MANY[FUNCTION - ANY].get() else {
        return TIMED_OUT;
    };
    let wait = catch_panic(None, || begin(FUNCTION, time_out));
    // SAFETY: the arguments are the program's own.
    let result = unsafe { next(count, signals, conditions, wanted, time_out, state, values) };
    catch_panic((), || end(FUNCTION, wait, result != TIMED_OUT));
    result
}
