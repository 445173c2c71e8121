//! A lane: the work in flight on one queue or copy route, and the pool of signals that time it.
//!
//! ```text
//! Feeder ── entries ──> Lane ──> spool, then the program's signal
//!    ^────── signals ─────┘
//! ```
//!
//! Both channels are fixed arrays, so the submitting thread takes no lock and allocates nothing.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI64, AtomicU64};
use std::sync::mpsc::{Receiver, SyncSender, TrySendError, sync_channel};
use std::sync::{Arc, Mutex, TryLockError};

use super::signal::Signal;
use super::work::{Place, Work};
use super::{Source, lock};

/// The collector is woken after this many entries, which keeps the pool small.
const BATCH: u64 = 512;
/// If it falls this far behind, the submitting thread collects for it.
const CHANNEL_ENTRIES: usize = 2048;
/// How many of the oldest unfinished entries are looked at each time. Only a sweep sees further.
const WINDOW: usize = 64;
/// A process has only 4,096 interrupt events, and the runtimes need most of them.
const MAX_INTERRUPTING_IN_LANE: usize = 256;
const MAX_INTERRUPTING: usize = 1024;

/// One piece of work in flight.
pub(super) struct Entry {
    /// Ours, which the device completes.
    pub(super) signal: Signal,
    /// The program's, which we hold back until the work is recorded.
    pub(super) held: Option<Signal>,
    /// It starts only once all earlier entries have ended.
    pub(super) in_order: bool,
    pub(super) work: Work,
}

/// How far to look for work that finished out of turn.
#[derive(Clone, Copy)]
pub(super) enum Reach {
    Window,
    Sweep,
}

struct Flight {
    arrivals: Receiver<Entry>,
    /// Oldest first.
    entries: VecDeque<Entry>,
    /// The signal and `in_order` of the entries that hold one of the program's signals.
    awaited: VecDeque<(Signal, bool)>,
    /// Back to the feeder: the quiet signals, and those that interrupt.
    returns: [SyncSender<Signal>; 2],
    done: Vec<usize>,
}

pub(super) struct Lane {
    source: &'static Source,
    pub(super) place: Place,
    flight: Mutex<Flight>,
    signals: Mutex<Vec<Signal>>,
    /// How many of the program's signals it holds. For a moment it can be one too few.
    holding: AtomicI64,
    finished: AtomicU64,
}

/// The submitting end of a lane.
pub(super) struct Feeder {
    pub(super) lane: Arc<Lane>,
    entries: SyncSender<Entry>,
    free: [Receiver<Signal>; 2],
    sent: u64,
    /// How many more signals it may create, and how many of them may interrupt.
    allowance: usize,
    interrupting_allowance: usize,
}

impl Feeder {
    /// A lane for up to `depth` pieces of unfinished work, known to the collector.
    pub(super) fn new(source: &'static Source, place: Place, depth: usize) -> Self {
        let allowance = depth + BATCH as usize;
        let (entries, arrivals) = sync_channel(CHANNEL_ENTRIES.min(allowance));
        let (return_quiet, quiet) = sync_channel(allowance);
        let (return_interrupting, interrupting) = sync_channel(MAX_INTERRUPTING_IN_LANE);
        let lane = Arc::new(Lane {
            source,
            place,
            flight: Mutex::new(Flight {
                arrivals,
                entries: VecDeque::new(),
                awaited: VecDeque::new(),
                returns: [return_quiet, return_interrupting],
                done: Vec::new(),
            }),
            signals: Mutex::default(),
            holding: 0.into(),
            finished: 0.into(),
        });
        source.collector.add(Arc::clone(&lane));
        Self {
            lane,
            entries,
            free: [quiet, interrupting],
            sent: 0,
            allowance,
            interrupting_allowance: MAX_INTERRUPTING_IN_LANE,
        }
    }

    /// Whether all that was sent has been recorded.
    #[inline]
    pub(super) fn is_idle(&self) -> bool {
        self.lane.finished.load(Acquire) == self.sent
    }

    /// A signal for the next entry, or none if the lane is full of unfinished work. One that is
    /// `awaited` interrupts if that can be had.
    #[inline]
    pub(super) fn take_signal(&mut self, awaited: bool) -> Option<Signal> {
        let free = self.free[usize::from(awaited)].try_recv();
        free.ok().or_else(|| self.find_signal(awaited))
    }

    #[cold]
    fn find_signal(&mut self, awaited: bool) -> Option<Signal> {
        (awaited.then(|| self.create(true)).flatten())
            .or_else(|| self.free[0].try_recv().ok())
            .or_else(|| self.create(false))
            .or_else(|| {
                self.lane.help_collect();
                self.free.iter().find_map(|free| free.try_recv().ok())
            })
    }

    fn create(&mut self, interrupts: bool) -> Option<Signal> {
        let source = self.lane.source;
        let has_events =
            self.interrupting_allowance > 0 && source.interrupting.load(Relaxed) < MAX_INTERRUPTING;
        if self.allowance == 0 || (interrupts && !has_events) {
            return None;
        }
        let signal = Signal::create(&source.runtime, interrupts)?;
        self.allowance -= 1;
        self.interrupting_allowance -= usize::from(interrupts);
        source
            .interrupting
            .fetch_add(signal.interrupts().into(), Relaxed);
        lock(&self.lane.signals).push(signal);
        Some(signal)
    }

    /// Takes back a signal that no work was given.
    pub(super) fn put_back(&self, signal: Signal) {
        lock(&self.lane.flight).recycle(signal);
    }

    /// Tells the collector of an entry. True if it must be woken, once the device has the work.
    #[inline]
    #[must_use]
    pub(super) fn send(&mut self, entry: Entry) -> bool {
        let (holds, in_order) = (entry.held.is_some(), entry.in_order);
        if let Err(TrySendError::Full(entry)) = self.entries.try_send(entry) {
            self.lane.help_collect();
            // There is room now, as nobody else sends.
            let _ = self.entries.try_send(entry);
        }
        self.sent += 1;
        // The collector gets to the others after the signals that it waits for already.
        let watched = if in_order { 1 } else { WINDOW as i64 };
        (holds && self.lane.holding.fetch_add(1, AcqRel) < watched)
            || self.sent.is_multiple_of(BATCH)
    }
}

impl Lane {
    /// Records the work that has finished.
    pub(super) fn collect(&self, reach: Reach) {
        self.collect_in(&mut lock(&self.flight), reach);
    }

    /// The same from another thread than the collector, which may now wait for the wrong signals.
    #[cold]
    pub(super) fn help_collect(&self) {
        self.collect(Reach::Window);
        self.source.collector.wake(&self.source.runtime);
    }

    /// False if another thread is at it.
    pub(super) fn try_sweep(&self) -> bool {
        match self.flight.try_lock() {
            Ok(mut flight) => self.collect_in(&mut flight, Reach::Sweep),
            Err(TryLockError::Poisoned(_)) => {}
            Err(TryLockError::WouldBlock) => return false,
        }
        true
    }

    pub(super) fn is_holding(&self) -> bool {
        self.holding.load(Acquire) != 0
    }

    fn collect_in(&self, flight: &mut Flight, reach: Reach) {
        flight.receive();
        let mut done = std::mem::take(&mut flight.done);
        // New arrivals wait for the next turn, so this ends however fast they come.
        while find_done(&flight.entries, reach, &mut done) {
            for (removed, index) in done.drain(..).rev().enumerate() {
                if let Some(entry) = flight.entries.remove(index - removed) {
                    self.finish(entry, flight);
                }
            }
        }
        flight.done = done;
    }

    fn finish(&self, entry: Entry, flight: &mut Flight) {
        // Whatever happens to the record, the program must get its signal.
        crate::rocm::shielded((), || entry.work.record(self.source, &self.place, &entry));
        if let Some(held) = entry.held {
            held.complete_like(entry.signal, &self.source.runtime);
            let position = flight
                .awaited
                .iter()
                .position(|(signal, _)| *signal == entry.signal);
            position.and_then(|position| flight.awaited.remove(position));
            self.holding.fetch_sub(1, AcqRel);
        }
        flight.recycle(entry.signal);
        self.finished.fetch_add(1, Release);
    }

    /// Adds the signals of ours that the program may be waiting for, and that can complete next.
    pub(super) fn add_awaited(&self, list: &mut Vec<Signal>) {
        let mut flight = lock(&self.flight);
        flight.receive();
        let next = flight.awaited.iter().take(WINDOW).enumerate();
        list.extend(
            next.take_while(|&(index, &(_, in_order))| index == 0 || !in_order)
                .map(|(_, &(signal, _))| signal),
        );
    }
}

/// Lists the entries that have finished, newest first, and says whether there are any.
///
/// Looking at the newest first means that if one is seen to be done, so is every one that ended
/// before it. The program therefore sees its signals change in the device's order.
fn find_done(entries: &VecDeque<Entry>, reach: Reach, done: &mut Vec<usize>) -> bool {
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
            .filter(|&index| entries[index].signal.is_done()),
    );
    !done.is_empty()
}

impl Flight {
    fn receive(&mut self) {
        for entry in self.arrivals.try_iter().take(CHANNEL_ENTRIES) {
            if entry.held.is_some() {
                self.awaited.push_back((entry.signal, entry.in_order));
            }
            self.entries.push_back(entry);
        }
    }

    fn recycle(&self, signal: Signal) {
        signal.reset();
        // There is room for every signal, and a feeder that is gone needs none.
        let _ = self.returns[usize::from(signal.interrupts())].try_send(signal);
    }
}

impl Drop for Lane {
    fn drop(&mut self) {
        let mut flight = lock(&self.flight);
        flight.receive();
        // The device may yet write to these, so they are left to the runtime's own end.
        let unfinished: rustc_hash::FxHashSet<_> =
            flight.entries.iter().map(|entry| entry.signal).collect();
        for signal in lock(&self.signals).drain(..) {
            self.source
                .interrupting
                .fetch_sub(signal.interrupts().into(), Relaxed);
            if !unfinished.contains(&signal) {
                // SAFETY: it is ours, no work has it, and the collector has let go of the lane.
                unsafe { signal.destroy(&self.source.runtime) };
            }
        }
    }
}
