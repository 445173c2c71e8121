//! The work in flight on one queue or copy route, and the pool of signals that time it.
//!
//! ```text
//! Feeder ── entries ──> WorkRing ──> spool, then the program's signal
//!    ^────── signals ───────┘
//! ```
//!
//! Both ways are fixed rings, so the submitting thread takes no lock and allocates nothing.

use std::collections::VecDeque;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::{Arc, Mutex};

use crossbeam_utils::CachePadded;
use hsa_sys::hsa_signal_t;
use rtrb::{Consumer, Producer, PushError, RingBuffer};

use super::signal::Signal;
use super::work::{QueueLocation, TimedWork};
use super::{DeviceTimer, lock};

/// The collector is woken after this many entries, which keeps the pool small.
const BATCH: u64 = 512;
/// If it falls this far behind, the submitting thread collects for it.
const RING_ENTRIES: usize = 2048;
/// How many of the oldest unfinished entries are looked at each time. Only a sweep sees further.
const WINDOW: usize = 64;

/// One piece of work in flight.
pub(super) struct PendingWork {
    /// What the device stamps and completes.
    pub(super) signal: Signal,
    pub(super) completion: Completion,
    /// It starts only once all earlier entries have ended.
    pub(super) in_order: bool,
    pub(super) work: TimedWork,
}

/// Whose signal times a piece of work.
#[derive(Clone, Copy)]
pub(super) enum Completion {
    /// Ours. If the program had one too, we hold that back until the work is recorded.
    Own { held: Option<Signal> },
    /// The program's, which has this value until the work ends.
    Borrowed { pending: i64 },
}

impl PendingWork {
    #[inline]
    fn held(&self) -> Option<Signal> {
        match self.completion {
            Completion::Own { held } => held,
            Completion::Borrowed { .. } => None,
        }
    }

    #[inline]
    fn is_done(&self) -> bool {
        match self.completion {
            Completion::Own { .. } => self.signal.is_done(),
            Completion::Borrowed { pending } => self.signal.value() < pending,
        }
    }
}

/// How far to look for work that finished out of turn.
#[derive(Clone, Copy)]
pub(super) enum Reach {
    Window,
    Sweep,
}

struct Flight {
    arrivals: Consumer<PendingWork>,
    /// Oldest first.
    entries: VecDeque<PendingWork>,
    /// Back to the feeder.
    returns: Producer<Signal>,
    done: Vec<usize>,
}

pub(super) struct WorkRing {
    timer: &'static DeviceTimer,
    pub(super) place: QueueLocation,
    flight: Mutex<Flight>,
    signals: Mutex<Vec<Signal>>,
    /// How many of the program's signals it holds.
    holding: AtomicU64,
    sent: CachePadded<AtomicU64>,
    finished: AtomicU64,
}

/// The submitting end of a lane.
pub(super) struct Feeder {
    pub(super) ring: Arc<WorkRing>,
    entries: Producer<PendingWork>,
    free: Consumer<Signal>,
    /// How many more signals it may create.
    allowance: usize,
}

impl Feeder {
    /// A ring for up to `depth` pieces of unfinished work, known to the collector.
    pub(super) fn new(timer: &'static DeviceTimer, place: QueueLocation, depth: usize) -> Self {
        let allowance = depth + BATCH as usize;
        let (entries, arrivals) = RingBuffer::new(RING_ENTRIES.min(allowance));
        let (returns, free) = RingBuffer::new(allowance);
        let ring = Arc::new(WorkRing {
            timer,
            place,
            flight: Mutex::new(Flight {
                arrivals,
                entries: VecDeque::new(),
                returns,
                done: Vec::new(),
            }),
            signals: Mutex::default(),
            holding: 0.into(),
            sent: CachePadded::default(),
            finished: 0.into(),
        });
        timer.collector.add(Arc::clone(&ring));
        Self {
            ring,
            entries,
            free,
            allowance,
        }
    }

    /// A signal for the next entry, or none if the ring is full of unfinished work.
    #[inline]
    pub(super) fn take_signal(&mut self) -> Option<Signal> {
        self.free.pop().ok().or_else(|| self.find_signal())
    }

    #[cold]
    fn find_signal(&mut self) -> Option<Signal> {
        if self.allowance > 0
            && let Some(signal) = Signal::create(&self.ring.timer.runtime)
        {
            self.allowance -= 1;
            lock(&self.ring.signals).push(signal);
            return Some(signal);
        }
        self.ring.collect(Reach::Window);
        self.free.pop().ok()
    }

    /// Takes back a signal that no work was given.
    pub(super) fn put_back(&self, signal: Signal) {
        lock(&self.ring.flight).recycle(signal);
    }

    /// Tells the collector of an entry. True if it must be woken, once the device has the work.
    #[inline]
    #[must_use]
    pub(super) fn send(&mut self, entry: PendingWork) -> bool {
        let is_first_held = entry.held().is_some() && self.ring.holding.fetch_add(1, AcqRel) == 0;
        if let Err(PushError::Full(entry)) = self.entries.push(entry) {
            self.ring.collect(Reach::Window);
            // There is room now, as nobody else sends.
            let _ = self.entries.push(entry);
        }
        let sent = self.ring.sent.load(Relaxed) + 1;
        self.ring.sent.store(sent, Relaxed);
        is_first_held || sent.is_multiple_of(BATCH)
    }
}

impl WorkRing {
    /// Records the work that has finished. True if the ring took or gave back a program's signal.
    pub(super) fn collect(&self, reach: Reach) -> bool {
        self.collect_from(&mut lock(&self.flight), reach)
    }

    pub(super) fn collect_if_free(&self) {
        if let Ok(mut flight) = self.flight.try_lock() {
            self.collect_from(&mut flight, Reach::Window);
        }
    }

    /// Counts the work that has this signal as lost.
    pub(super) fn give_up_on(&self, borrowed: hsa_signal_t) {
        let mut flight = lock(&self.flight);
        flight.receive();
        let index = (flight.entries.iter()).position(|entry| entry.signal.handle() == borrowed);
        if let Some(entry) = index.and_then(|index| flight.entries.remove(index)) {
            self.timer.session.recorder.spool.count_loss();
            self.release(&entry, &mut flight);
        }
    }

    fn collect_from(&self, flight: &mut Flight, reach: Reach) -> bool {
        let mut has_changed = flight.receive();
        let mut done = std::mem::take(&mut flight.done);
        // New arrivals wait for the next turn, so this ends however fast they come.
        while find_done(&flight.entries, reach, &mut done) {
            for (removed, index) in done.drain(..).rev().enumerate() {
                if let Some(entry) = flight.entries.remove(index - removed) {
                    has_changed |= entry.held().is_some();
                    self.finish(entry, flight);
                }
            }
        }
        flight.done = done;
        has_changed
    }

    /// Whether all that was sent has been recorded.
    #[inline]
    pub(super) fn is_idle(&self) -> bool {
        self.finished.load(Acquire) == self.sent.load(Relaxed)
    }

    pub(super) fn is_holding(&self) -> bool {
        self.holding.load(Acquire) != 0
    }

    fn finish(&self, entry: PendingWork, flight: &mut Flight) {
        // Whatever happens to the record, the program must get its signal.
        crate::capture::catch_panic((), || {
            (entry.work).record(self.timer, &self.place, entry.signal, entry.held())
        });
        self.release(&entry, flight);
    }

    #[inline]
    fn release(&self, entry: &PendingWork, flight: &mut Flight) {
        if let Some(held) = entry.held() {
            held.complete_like(entry.signal, &self.timer.runtime);
            self.holding.fetch_sub(1, AcqRel);
        }
        match entry.completion {
            Completion::Own { .. } => flight.recycle(entry.signal),
            Completion::Borrowed { .. } => self.timer.borrowed.give_back(entry.signal),
        }
        // Only the holder of the lock changes it.
        self.finished
            .store(self.finished.load(Relaxed) + 1, Release);
    }
}

/// Lists the entries that have finished, newest first, and says whether there are any.
///
/// Looking at the newest first means that if one is seen to be done, so is every one that ended
/// before it. The program therefore sees its signals change in the device's order.
fn find_done(entries: &VecDeque<PendingWork>, reach: Reach, done: &mut Vec<usize>) -> bool {
    let limit = match reach {
        Reach::Window => WINDOW,
        Reach::Sweep => usize::MAX,
    };
    let may_have_started = entries
        .iter()
        .take(limit)
        .enumerate()
        .take_while(|(index, entry)| *index == 0 || !entry.in_order)
        .count();
    done.extend(
        (0..may_have_started)
            .rev()
            .filter(|&index| entries[index].is_done()),
    );
    !done.is_empty()
}

impl Flight {
    /// True if any of the new entries holds a signal of the program's.
    fn receive(&mut self) -> bool {
        let known = self.entries.len();
        if let Ok(entries) = self.arrivals.read_chunk(self.arrivals.slots()) {
            self.entries.extend(entries);
        }
        self.entries
            .range(known..)
            .any(|entry| entry.held().is_some())
    }

    fn recycle(&mut self, signal: Signal) {
        signal.reset();
        // There is room for every signal.
        let _ = self.returns.push(signal);
    }
}

impl Drop for WorkRing {
    fn drop(&mut self) {
        let mut flight = lock(&self.flight);
        flight.receive();
        // The device may yet write to these, so they are left to the runtime's own end.
        let unfinished: rustc_hash::FxHashSet<_> =
            flight.entries.iter().map(|entry| entry.signal).collect();
        for entry in &flight.entries {
            if let Completion::Borrowed { .. } = entry.completion {
                self.timer.borrowed.give_back(entry.signal);
            }
        }
        for signal in lock(&self.signals).drain(..) {
            if !unfinished.contains(&signal) {
                // SAFETY: it is ours, no work has it, and the collector has let go of the lane.
                unsafe { signal.destroy(&self.timer.runtime) };
            }
        }
    }
}
