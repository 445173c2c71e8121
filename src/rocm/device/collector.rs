//! The thread that records finished work and then completes the program's signals.
//!
//! It is our own thread. ROCr's event thread also runs the program's callbacks, and one of those
//! may wait for the very signal that we hold.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use hsa_sys::{hsa_signal_t, hsa_status_t};

use super::lane::{Lane, Reach};
use super::runtime::{Runtime, call_next};
use super::signal::Signal;
use super::{Source, lock};
use crate::rocm::shielded;
use crate::rocm::table::{Next, Tables, slot};

/// Work that nobody waits for is recorded at most this long after its end.
const SWEEP_EVERY: Duration = Duration::from_millis(100);
/// For awaited signals that cannot interrupt.
const POLL_EVERY: Duration = Duration::from_micros(100);
/// At exit, the thread that is collecting may be the one that a signal interrupted.
const EXIT_PATIENCE: Duration = Duration::from_secs(1);

pub(super) struct Collector {
    /// Raised to wake the thread.
    bell: Signal,
    lanes: Mutex<Vec<Arc<Lane>>>,
    stopping: AtomicBool,
    thread: Mutex<Option<JoinHandle<()>>>,
}

pub(super) fn start(source: &'static Source, tables: Tables) -> Result<(), String> {
    let thread = crate::os::spawn_quiet_thread("rocfetto-device", || {
        let mut round = Round::default();
        while !source.collector.stopping.load(SeqCst) {
            shielded((), || round.run(source));
        }
    });
    *lock(&source.collector.thread) =
        Some(thread.map_err(|error| format!("cannot start a thread: {error}"))?);
    slot!(tables.core, hsa_signal_destroy_fn).hook(destroy_signal, &NEXT_DESTROY);
    Ok(())
}

impl Collector {
    pub(super) fn new(runtime: &Runtime) -> Result<Self, String> {
        Ok(Self {
            bell: Signal::create(runtime, true).ok_or("ROCr cannot create a signal")?,
            lanes: Mutex::default(),
            stopping: false.into(),
            thread: Mutex::default(),
        })
    }

    pub(super) fn add(&self, lane: Arc<Lane>) {
        lock(&self.lanes).push(lane);
    }

    /// Records what the lane has finished, and gives up on the rest.
    pub(super) fn remove(&self, lane: &Arc<Lane>, runtime: &Runtime) {
        lane.collect(Reach::Sweep);
        lock(&self.lanes).retain(|other| !Arc::ptr_eq(other, lane));
        self.wake(runtime);
    }

    #[inline]
    pub(super) fn wake(&self, runtime: &Runtime) {
        std::sync::atomic::fence(SeqCst);
        if !self.stopping.load(SeqCst) && !self.bell.is_done() {
            self.bell.raise(runtime);
        }
    }

    /// The runtime is about to shut down.
    pub(super) fn stop(&self, runtime: &Runtime) {
        self.stopping.store(true, SeqCst);
        self.bell.raise(runtime);
        if let Some(thread) = lock(&self.thread).take() {
            // It waits for nothing but the bell, and for a sweep's time at most.
            let _ = thread.join();
        }
        for lane in std::mem::take(&mut *lock(&self.lanes)) {
            lane.collect(Reach::Sweep);
        }
        // SAFETY: it is ours, and the program submits nothing during its last `hsa_shut_down`.
        unsafe { self.bell.destroy(runtime) };
    }

    pub(super) fn collect_at_exit(&self) {
        let deadline = Instant::now() + EXIT_PATIENCE;
        let keep_trying = |attempt: &dyn Fn() -> bool| {
            while !attempt() && Instant::now() < deadline {
                std::thread::sleep(POLL_EVERY);
            }
        };
        keep_trying(&|| {
            let lanes = self.lanes.try_lock();
            lanes
                .inspect(|lanes| {
                    for lane in lanes.iter() {
                        keep_trying(&|| lane.try_sweep());
                    }
                })
                .is_ok()
        });
    }
}

/// The thread's working memory.
#[derive(Default)]
struct Round {
    /// Holding a lane keeps its signals alive while we wait for them.
    lanes: Vec<Arc<Lane>>,
    awaited: Vec<Signal>,
    handles: Vec<hsa_signal_t>,
    conditions: Vec<hsa_sys::hsa_signal_condition_t>,
    values: Vec<hsa_sys::hsa_signal_value_t>,
    swept: Option<Instant>,
}

impl Round {
    fn run(&mut self, source: &Source) {
        let collector = &source.collector;
        collector.bell.reset();
        std::sync::atomic::fence(SeqCst);
        self.lanes.clear();
        self.lanes.clone_from(&lock(&collector.lanes));
        let reach = if self.swept.is_some_and(|at| at.elapsed() < SWEEP_EVERY) {
            Reach::Window
        } else {
            self.swept = Some(Instant::now());
            Reach::Sweep
        };
        self.awaited.clear();
        self.awaited.push(collector.bell);
        for lane in &self.lanes {
            lane.collect(reach);
            lane.add_awaited(&mut self.awaited);
        }
        if !collector.stopping.load(SeqCst) {
            self.wait(&source.runtime);
        }
    }

    fn wait(&mut self, runtime: &Runtime) {
        // ROCr would spin.
        if !self.awaited.iter().all(|signal| signal.interrupts()) {
            return std::thread::sleep(POLL_EVERY);
        }
        let count = self.awaited.len();
        self.handles.clear();
        self.handles
            .extend(self.awaited.iter().map(|signal| signal.handle()));
        self.conditions
            .resize(count, hsa_sys::HSA_SIGNAL_CONDITION_LT);
        self.values.resize(count, 1);
        // SAFETY: the three lists have that length, and the signals are alive.
        unsafe {
            (runtime.signal_wait_any)(
                count as u32,
                self.handles.as_mut_ptr(),
                self.conditions.as_mut_ptr(),
                self.values.as_mut_ptr(),
                crate::clock::nanos_of(SWEEP_EVERY) / runtime.nanos_per_tick,
                hsa_sys::HSA_WAIT_STATE_BLOCKED,
                &mut 0,
            )
        };
    }
}

static NEXT_DESTROY: Next<hsa_sys::hsa_signal_destroy_fn> = Next::new();

/// A program may destroy a signal the moment it sees it change, while we are still waking other
/// waiters. It may even know from a kernel's output that the work is done, before we do.
unsafe extern "C" fn destroy_signal(signal: hsa_signal_t) -> hsa_status_t {
    shielded((), || {
        if let Some(source) = Source::current().filter(|source| source.is_ours()) {
            let lanes = lock(&source.collector.lanes);
            let holding = lanes.iter().filter(|lane| lane.is_holding());
            holding.for_each(|lane| lane.help_collect());
        }
    });
    call_next!(NEXT_DESTROY(signal))
}
