//! The thread that records finished work and then completes the program's signals.
//!
//! It is our own thread, as ROCr's event thread also runs the program's callbacks, and one of those
//! may wait for the very signal that we hold. It polls, since a process has only 4,096 interrupt
//! events, and ROCr 7.2's `hsa_amd_signal_wait_any` crashes when it times out.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64, fence};
use std::sync::{Arc, Mutex, OnceLock, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::thread::{self, JoinHandle, Thread};
use std::time::{Duration, Instant};

use hsa_sys::{hsa_signal_t, hsa_status_t};

use super::in_flight::{Reach, WorkRing};
use super::{DeviceTimer, lock};
use crate::capture::catch_panic;
use crate::capture::hsa::event_thread;
use crate::capture::tables::{Next, Tables, call_next, slot};

/// Work that nobody waits for is recorded at most this long after its end.
const SWEEP_EVERY: Duration = Duration::from_millis(100);
/// Between these bounds, a wait is prolonged by at most one part in `PAUSE_RATIO`.
const SHORTEST_PAUSE: Duration = Duration::from_micros(10);
const LONGEST_PAUSE: Duration = Duration::from_micros(200);
const PAUSE_RATIO: u32 = 64;
/// It polls this long after the last held signal, so that the next launch need not wake it.
const LINGER: Duration = Duration::from_micros(500);
/// At exit, a signal may have interrupted a thread that holds one of our locks.
const EXIT_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct CompletionThread {
    rings: RwLock<Vec<Arc<WorkRing>>>,
    is_asleep: AtomicBool,
    is_stopping: AtomicBool,
    sweeps_asked: AtomicU64,
    sweeps_granted: AtomicU64,
    thread: OnceLock<Thread>,
    handle: Mutex<Option<JoinHandle<()>>>,
}

pub(super) fn start(timer: &'static DeviceTimer) -> Result<(), String> {
    let collector = &timer.collector;
    let handle = crate::sys::spawn_quiet_thread("rocfetto-device", || collector.run())
        .map_err(|error| format!("cannot start a thread: {error}"))?;
    collector.thread.get_or_init(|| handle.thread().clone());
    *lock(&collector.handle) = Some(handle);
    Ok(())
}

impl CompletionThread {
    fn rings(&self) -> RwLockReadGuard<'_, Vec<Arc<WorkRing>>> {
        self.rings.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn rings_mut(&self) -> RwLockWriteGuard<'_, Vec<Arc<WorkRing>>> {
        self.rings.write().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn add(&self, ring: Arc<WorkRing>) {
        self.rings_mut().push(ring);
    }

    /// Records on the calling thread what has finished, or waits for the thread that is doing so.
    pub(super) fn collect(&self, reach: Reach) {
        for ring in self.rings().iter().filter(|ring| !ring.is_idle()) {
            ring.collect(reach);
        }
    }

    /// As [`Self::collect`], but it leaves a ring to a thread that is at it. True if work remains.
    pub(super) fn collect_if_free(&self) -> bool {
        let rings = self.rings();
        let busy = || rings.iter().filter(|ring| !ring.is_idle());
        busy().for_each(|ring| ring.collect_if_free());
        busy().next().is_some()
    }

    pub(super) fn give_up_on(&self, borrowed: hsa_signal_t) {
        self.rings()
            .iter()
            .for_each(|ring| ring.give_up_on(borrowed));
    }

    /// Records what the ring has finished, and gives up on the rest.
    pub(super) fn remove(&self, ring: &Arc<WorkRing>) {
        ring.collect(Reach::Sweep);
        self.rings_mut().retain(|other| !Arc::ptr_eq(other, ring));
    }

    #[inline]
    pub(super) fn wake(&self) {
        fence(SeqCst);
        if self.is_asleep.load(SeqCst)
            && let Some(thread) = self.thread.get()
        {
            thread.unpark();
        }
    }

    /// The runtime is about to shut down.
    pub(super) fn stop(&self) {
        self.is_stopping.store(true, SeqCst);
        if let Some(handle) = lock(&self.handle).take() {
            handle.thread().unpark();
            // It never waits for the device, so this is soon over.
            let _ = handle.join();
        }
        for ring in std::mem::take(&mut *self.rings_mut()) {
            ring.collect(Reach::Sweep);
        }
    }

    /// Has the thread record all that has finished. It neither locks nor allocates, so a signal
    /// handler may call it.
    pub(super) fn flush(&self) {
        let deadline = Instant::now() + EXIT_PATIENCE;
        let ticket = self.sweeps_asked.fetch_add(1, SeqCst) + 1;
        if let Some(thread) = self.thread.get() {
            thread.unpark();
        }
        while self.sweeps_granted.load(SeqCst) < ticket && Instant::now() < deadline {
            thread::sleep(LONGEST_PAUSE);
        }
    }

    fn is_holding(&self) -> bool {
        self.rings().iter().any(|ring| ring.is_holding())
    }

    fn run(&self) {
        wake_promptly();
        event_thread::never_wait_on_this_thread();
        let mut rings = Vec::new();
        let mut swept = Instant::now();
        let mut last_change = Instant::now();
        while !self.is_stopping.load(SeqCst) {
            let now = Instant::now();
            let asked = self.sweeps_asked.load(SeqCst);
            let is_asked = asked != self.sweeps_granted.load(SeqCst);
            let reach = if !is_asked && now - swept < SWEEP_EVERY {
                Reach::Window
            } else {
                swept = now;
                Reach::Sweep
            };
            rings.clone_from(&self.rings());
            let mut is_holding = false;
            for ring in rings.drain(..) {
                if catch_panic(false, || ring.collect(reach)) {
                    last_change = now;
                }
                is_holding |= ring.is_holding();
            }
            self.sweeps_granted.store(asked, SeqCst);
            let calm = now - last_change;
            if is_holding || calm < LINGER {
                thread::sleep((calm / PAUSE_RATIO).clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
            } else {
                self.sleep();
            }
        }
    }

    fn sleep(&self) {
        self.is_asleep.store(true, SeqCst);
        fence(SeqCst);
        if !self.is_holding() {
            thread::park_timeout(SWEEP_EVERY);
        }
        self.is_asleep.store(false, SeqCst);
    }
}

/// Asks that this thread's sleeps end on time, also on a core where the program spins in a wait.
fn wake_promptly() {
    // SAFETY: this option takes one integer. The default slack is five of our shortest pauses.
    unsafe { libc::prctl(libc::PR_SET_TIMERSLACK, 1000 as libc::c_ulong) };
    // SAFETY: all of its fields are integers.
    let mut attributes: libc::sched_attr = unsafe { std::mem::zeroed() };
    let size = size_of_val(&attributes);
    // SAFETY: the pointer is to that much room.
    let status = unsafe { libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attributes, size, 0) };
    if status == 0 && attributes.sched_policy == libc::SCHED_OTHER as u32 {
        // From Linux 6.12, a thread with a shorter time slice goes first. Its share stays the same.
        attributes.sched_runtime = 100_000;
        // SAFETY: the pointer is to live attributes, which state their size.
        unsafe { libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0) };
    }
}

static NEXT_DESTROY: Next<hsa_sys::hsa_signal_destroy_fn> = Next::new();

pub(super) fn hook(tables: Tables) {
    slot!(tables.core, hsa_signal_destroy_fn).hook(destroy_signal, &NEXT_DESTROY);
}

/// A program may destroy a signal the moment it sees it change, while we are still waking other
/// waiters. It may even know from a kernel's output that the work is done, before we do.
unsafe extern "C" fn destroy_signal(signal: hsa_signal_t) -> hsa_status_t {
    super::waits::before_reuse(signal);
    catch_panic((), || {
        if let Some(timer) = DeviceTimer::current().filter(|timer| timer.is_ours()) {
            let rings = timer.collector.rings();
            for ring in rings.iter().filter(|ring| ring.is_holding()) {
                ring.collect(Reach::Window);
            }
        }
    });
    call_next!(NEXT_DESTROY(signal))
}
