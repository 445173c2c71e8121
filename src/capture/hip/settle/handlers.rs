//! Waits for ROCr's event thread by watching HIP's handlers. It is exact, and safe in a signal handler.
//!
//! HIP delivers records from handlers that it gives to ROCr's event thread.
//! We keep a table of those handlers. One whose signal has fired
//! is due, and only such are waited for: never work that still runs. A launch adds no handler; a
//! synchronisation, an event or a full batch does.
//!
//! The table also saves records that HIP 6.4 would lose. A handler that runs late finds its signals
//! in use again, and asks to be called when one is done. ROCr refuses that for the GPU-only signals
//! that HIP makes, and the whole batch is never reported. We adopt such a handler.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicPtr, AtomicU32, AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

use hsa_sys::{
    hsa_amd_signal_async_handler_fn, hsa_amd_signal_handler, hsa_signal_condition_t, hsa_signal_t,
    hsa_signal_value_t, hsa_status_t,
};

use super::MAX_WAIT;
use crate::capture::hip::callback_slot;
use crate::capture::hip::thread_state::STATE;
use crate::capture::runtime::meets;
use crate::capture::tables::{Next, Tables, slot};
use crate::sys::{ForkGuard, this_thread};

const POLL: Duration = Duration::from_micros(20);
/// Handlers beyond these are not waited for.
const MAX_HANDLERS: usize = 16 << 10;
const PROBES: usize = 8;
/// How often a handler lets earlier ones go first. One round of ROCr's loop should be enough.
const MAX_DEFERRALS: u32 = 64;
/// Where an `amd_signal_t` has its value.
const SIGNAL_VALUE_OFFSET: usize = 8;

/// The phases of an entry, in the low bits of its state. The rest counts its handlers' runs.
const FREE: u64 = 0;
const CLAIMED: u64 = 1;
const WAITING: u64 = 2;
const RUNNING: u64 = 3;
/// ROCr refused it. It runs after another handler: the later work that it waits for has one too.
const ADOPTED: u64 = 4;
const PHASES: u64 = 8;

#[repr(align(64))]
struct WatchedHandler {
    state: AtomicU64,
    signal: AtomicU64,
    condition: AtomicU32,
    value: AtomicI64,
    handler: Next<SignalHandler>,
    argument: AtomicPtr<c_void>,
    /// If it was added for a function of the program's, the stream of that. Otherwise 0.
    host_function_stream: AtomicU64,
    /// They count up as handlers are added.
    serial: AtomicU64,
    deferrals: AtomicU32,
}

type SignalHandler = unsafe extern "C" fn(hsa_signal_value_t, *mut c_void) -> bool;

static ENTRIES: [WatchedHandler; MAX_HANDLERS] = [const { WatchedHandler::new() }; MAX_HANDLERS];
/// How many entries have ever been used.
static USED: AtomicUsize = AtomicUsize::new(0);
static NEXT_ADD: Next<hsa_amd_signal_async_handler_fn> = Next::new();
static PROCESS: ForkGuard = ForkGuard::unclaimed();
static EVENT_THREAD: AtomicU64 = AtomicU64::new(0);
/// A wait ran out, and no handler has returned since.
static IS_STUCK: AtomicBool = AtomicBool::new(false);
static HAS_ADOPTED: AtomicBool = AtomicBool::new(false);
static BEFORE_HANDLER: Next<fn()> = Next::new();
static NEXT_SERIAL: AtomicU64 = AtomicU64::new(0);
static KEEPS_ORDER: AtomicBool = AtomicBool::new(false);

thread_local! {
    static LAST_CLAIMED: Cell<usize> = const { Cell::new(0) };
    /// The argument of the handler that this thread is running.
    static RUNNING_WITH: Cell<Option<*mut c_void>> = const { Cell::new(None) };
}

pub(in crate::capture::hip) fn watch(tables: Tables) {
    PROCESS.claim();
    slot!(tables.amd, hsa_amd_signal_async_handler_fn).hook(add_handler, &NEXT_ADD);
}

/// Handlers that are in the table still run. We go on watching if a later tool calls our hook.
pub(in crate::capture::hip) fn stop_watching(tables: Tables) {
    if slot!(tables.amd, hsa_amd_signal_async_handler_fn).unhook(add_handler, &NEXT_ADD) {
        PROCESS.release();
        KEEPS_ORDER.store(false, Relaxed);
    }
}

/// Has `hook` called on the event thread, before HIP learns there that work has ended.
pub(in crate::capture) fn call_before_each_handler(hook: fn()) {
    BEFORE_HANDLER.set(Some(hook));
}

/// False in a forked child, which has no event thread.
pub(in crate::capture::hip) fn is_watching() -> bool {
    PROCESS.is_this_process()
}

/// ROCr runs the handlers that are due in any order, so one may free a graph that an earlier one
/// has yet to report. From now on they keep their order, which costs each a scan of the table.
pub(in crate::capture::hip) fn keep_in_order() {
    KEEPS_ORDER.store(true, Relaxed);
}

/// The order holds only while few handlers are due, so a program that is far ahead has to wait.
pub(super) fn wait_if_far_behind() {
    let mut due = used().filter(|entry| entry.is_due(entry.state.load(Acquire)));
    if due.nth(MAX_DEFERRALS as usize / 2).is_some() {
        wait();
    }
}

/// The runtime is about to free every signal.
pub(in crate::capture::hip) fn forget_all() {
    PROCESS.release();
    for entry in used() {
        entry.state.store(FREE, Release);
    }
}

/// Returns once HIP has reported all work that has ended and that it will report by itself, or
/// after two seconds. It is safe in a signal handler.
pub(in crate::capture::hip) fn wait() {
    wait_for(None);
}

/// As [`wait`]. With a stream, it does not wait for the program's host functions on other streams.
pub(super) fn wait_for(only_stream: Option<u64>) {
    if EVENT_THREAD.load(Relaxed) == this_thread() || !is_watching() {
        return;
    }
    let start = Instant::now();
    for entry in used() {
        let state = entry.state.load(Acquire);
        let owner = entry.host_function_stream.load(Relaxed);
        let is_other_streams = owner != 0 && only_stream.is_some_and(|stream| stream != owner);
        if is_other_streams || !entry.is_due(state) {
            continue;
        }
        while entry.state.load(Acquire) / PHASES == state / PHASES {
            if IS_STUCK.load(Relaxed) || start.elapsed() > MAX_WAIT {
                return IS_STUCK.store(true, Relaxed);
            }
            std::thread::sleep(POLL);
        }
    }
}

fn used() -> impl Iterator<Item = &'static WatchedHandler> {
    ENTRIES.iter().take(USED.load(Acquire))
}

impl WatchedHandler {
    const fn new() -> Self {
        Self {
            state: AtomicU64::new(FREE),
            signal: AtomicU64::new(0),
            condition: AtomicU32::new(0),
            value: AtomicI64::new(0),
            handler: Next::new(),
            argument: AtomicPtr::new(std::ptr::null_mut()),
            host_function_stream: AtomicU64::new(0),
            serial: AtomicU64::new(0),
            deferrals: AtomicU32::new(0),
        }
    }

    /// Starts at the entry that this thread claimed last, so that threads keep to their own
    /// entries.
    fn claim() -> Option<&'static Self> {
        let last = LAST_CLAIMED.get();
        let used = USED.load(Relaxed);
        let known = (last..last + PROBES.min(used)).map(|index| index % used);
        let grow = || USED.fetch_update(AcqRel, Relaxed, |n| (n < MAX_HANDLERS).then_some(n + 1));
        let claim = |state| (state % PHASES == FREE).then_some(state + CLAIMED);
        let index = known
            .chain(std::iter::from_fn(|| grow().ok()))
            .find(|&index| (ENTRIES[index].state.fetch_update(Acquire, Relaxed, claim)).is_ok());
        LAST_CLAIMED.set(index.unwrap_or(last + PROBES));
        ENTRIES.get(index?)
    }

    /// Only the entry's present user calls this: the thread that claimed it, then the event thread.
    fn enter(&self, phase: u64, runs: u64) {
        let count = self.state.load(Relaxed) / PHASES + runs;
        self.state.store(count * PHASES + phase, Release);
    }

    fn is_due(&self, state: u64) -> bool {
        state % PHASES == RUNNING || (state % PHASES == WAITING && self.fired_with().is_some())
    }

    fn should_let_others_go_first(&self) -> bool {
        let serial = self.serial.load(Relaxed);
        let is_ahead = |other: &Self| {
            other.state.load(Acquire) % PHASES == WAITING
                && other.serial.load(Relaxed) < serial
                && other.fired_with().is_some()
        };
        KEEPS_ORDER.load(Relaxed)
            && used().any(is_ahead)
            && self.deferrals.fetch_add(1, Relaxed) < MAX_DEFERRALS
    }

    /// The signal's value, if it meets the handler's condition.
    fn fired_with(&self) -> Option<i64> {
        let address = self.signal.load(Relaxed) as usize + SIGNAL_VALUE_OFFSET;
        // SAFETY: ROCr holds the signal until its handler has run, and then keeps its memory in a
        // pool until it shuts down.
        let now = unsafe { AtomicI64::from_ptr(address as *mut i64) }.load(Acquire);
        meets(now, self.condition.load(Relaxed), self.value.load(Relaxed)).then_some(now)
    }

    /// Calls the handler as ROCr would. True if it wants to be called again.
    fn run(&self, value: hsa_signal_value_t) -> bool {
        self.enter(RUNNING, 0);
        BEFORE_HANDLER.get().inspect(|hook| hook());
        let argument = self.argument.load(Relaxed);
        RUNNING_WITH.set(Some(argument));
        // SAFETY: it gets the argument that came with it, on the event thread.
        let stays = self
            .handler
            .get()
            .is_some_and(|handler| unsafe { handler(value, argument) });
        RUNNING_WITH.set(None);
        stays
    }
}

unsafe extern "C" fn add_handler(
    signal: hsa_signal_t,
    condition: hsa_signal_condition_t,
    value: hsa_signal_value_t,
    handler: hsa_amd_signal_handler,
    argument: *mut c_void,
) -> hsa_status_t {
    let Some(add) = NEXT_ADD.get() else {
        return hsa_sys::HSA_STATUS_ERROR;
    };
    callback_slot::check();
    watch_thread_end();
    let is_sound = signal.handle != 0 && handler.is_some();
    let Some(entry) = is_sound.then(WatchedHandler::claim).flatten() else {
        // SAFETY: these are the caller's own arguments.
        return unsafe { add(signal, condition, value, handler, argument) };
    };
    entry.signal.store(signal.handle, Relaxed);
    entry.condition.store(condition, Relaxed);
    entry.value.store(value, Relaxed);
    entry.handler.set(handler);
    entry.argument.store(argument, Relaxed);
    let stream = STATE.with(|state| state.host_function_stream.get());
    entry.host_function_stream.store(stream, Relaxed);
    entry
        .serial
        .store(NEXT_SERIAL.fetch_add(1, Relaxed), Relaxed);
    entry.deferrals.store(0, Relaxed);
    entry.enter(WAITING, 0);
    let own = std::ptr::from_ref(entry).cast_mut().cast();
    // SAFETY: `run_handler` takes an entry, and stands in for the caller's handler.
    let status = unsafe { add(signal, condition, value, Some(run_handler), own) };
    if status == hsa_sys::HSA_STATUS_ERROR_INVALID_SIGNAL && RUNNING_WITH.get() == Some(argument) {
        entry.enter(ADOPTED, 0);
        HAS_ADOPTED.store(true, Relaxed);
        return hsa_sys::HSA_STATUS_SUCCESS;
    }
    if status != hsa_sys::HSA_STATUS_SUCCESS {
        entry.enter(FREE, 1);
    }
    status
}

unsafe extern "C" fn run_handler(value: hsa_signal_value_t, entry: *mut c_void) -> bool {
    // SAFETY: `add_handler` passed one of the static entries.
    let entry = unsafe { &*entry.cast::<WatchedHandler>() };
    EVENT_THREAD.store(this_thread(), Relaxed);
    if entry.should_let_others_go_first() {
        // Its signal has fired, so ROCr calls it again.
        return true;
    }
    let stays = entry.run(value);
    // While this entry still counts as running, so that a wait covers them too.
    run_adopted();
    IS_STUCK.store(false, Relaxed);
    entry.enter(if stays { WAITING } else { FREE }, 1);
    stays
}

/// Only the event thread adopts handlers and runs them.
fn run_adopted() {
    if !HAS_ADOPTED.swap(false, Relaxed) {
        return;
    }
    for entry in used().filter(|entry| entry.state.load(Acquire) % PHASES == ADOPTED) {
        match entry.fired_with().map(|value| entry.run(value)) {
            Some(false) => entry.enter(FREE, 1),
            ran => {
                entry.enter(ADOPTED, ran.is_some().into());
                HAS_ADOPTED.store(true, Relaxed);
            }
        }
    }
}

/// HIP destroys a thread's own stream as the thread ends. This is made later, so it goes first.
struct ThreadEnd;

impl Drop for ThreadEnd {
    fn drop(&mut self) {
        // Some of HIP's thread-locals are gone already, so it must not be called here.
        wait();
    }
}

fn watch_thread_end() {
    thread_local! {
        static THREAD_END: ThreadEnd = const { ThreadEnd };
    }
    let _ = THREAD_END.try_with(|_| ());
}
