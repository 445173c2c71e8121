//! What is kept of a slice, and how any number of them get into the order of time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::io;
use std::ops::Range;
use std::thread::{self, JoinHandle};

use super::names::NameId;
use super::store::{self, Record, Store};

const SPANS_IN_RUN: usize = if cfg!(test) { 50 } else { 1 << 18 };
/// All runs together read this far ahead.
const SPANS_READ_AHEAD: usize = if cfg!(test) { 40 } else { 1 << 17 };

/// Orders spans that begin together: of two with equal times, the lower encloses the higher.
pub(super) mod tier {
    pub const RANGE: u8 = 0;
    pub const HOST: u8 = 1;
    pub const HIP_CALL: u8 = 2;
    pub const HSA_CALL: u8 = 3;
    /// This and the later ones follow their call, even if they outlast it.
    pub const WORK: u8 = 4;
    pub const FREE: u8 = 5;
    pub const ALLOCATE: u8 = 6;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Span {
    pub start: u64,
    pub end: u64,
    /// The flow, if `linked`. For memory, the address, and `linked` unless the call failed.
    pub link: u64,
    /// A stream with an event or queue: see [`Span::detail`]. For memory, the size.
    pub detail: u64,
    pub track: u32,
    pub name: NameId,
    pub tier: u8,
    pub linked: bool,
}

type Key = (u64, bool, Reverse<u64>, u8);

impl Span {
    pub fn detail(stream: Option<u64>, event_or_queue: Option<u64>) -> u64 {
        // An event is a pointer. Two in use at once hardly ever agree in their folded halves.
        let half = |value: Option<u64>| value.map_or(u32::MAX, |v| (v ^ v >> 32) as u32);
        u64::from(half(stream)) << 32 | u64::from(half(event_or_queue))
    }

    pub fn stream(&self) -> Option<u32> {
        Some((self.detail >> 32) as u32).filter(|&stream| stream != u32::MAX)
    }

    /// The event of a call, or the queue of device work.
    pub fn event_or_queue(&self) -> Option<u32> {
        Some(self.detail as u32).filter(|&number| number != u32::MAX)
    }

    pub fn flow(&self) -> Option<u64> {
        self.linked.then_some(self.link)
    }

    pub fn duration(&self) -> u64 {
        self.end - self.start
    }

    fn key(&self) -> Key {
        let effect = self.tier >= tier::WORK;
        (self.start, effect, Reverse(self.end), self.tier)
    }

    fn pack(&self) -> Record {
        let rest = u64::from(self.track) << 32
            | u64::from(self.name.0) << 16
            | u64::from(self.tier) << 8
            | u64::from(self.linked);
        store::pack([self.start, self.end, self.link, self.detail, rest])
    }

    fn unpack(record: &Record) -> Self {
        let [start, end, link, detail, rest] = store::unpack(record);
        Self {
            start,
            end,
            link,
            detail,
            track: (rest >> 32) as u32,
            name: NameId((rest >> 16) as u16),
            tier: (rest >> 8) as u8,
            linked: rest & 1 == 1,
        }
    }
}

/// A merge sort whose runs lie in a [`Store`].
#[derive(Default)]
pub(super) struct Sorter {
    unsorted: Vec<Span>,
    /// The last run is sorted and stored while the next one fills. Gives the store back.
    storing: Option<JoinHandle<io::Result<Store>>>,
    runs: Vec<Range<u64>>,
}

struct Run {
    unread: Range<u64>,
    ahead: Vec<Record>,
    at: usize,
}

impl Run {
    fn next(&mut self, store: &Store, read_ahead: u64) -> io::Result<Option<Span>> {
        if self.at == self.ahead.len() {
            let end = self.unread.end.min(self.unread.start + read_ahead);
            store.read(self.unread.start..end, &mut self.ahead)?;
            (self.unread.start, self.at) = (end, 0);
        }
        self.at += 1;
        Ok(self.ahead.get(self.at - 1).map(Span::unpack))
    }
}

impl Sorter {
    pub fn push(&mut self, span: Span) -> io::Result<()> {
        if self.unsorted.len() == SPANS_IN_RUN {
            self.end_run()?;
            self.unsorted.reserve_exact(SPANS_IN_RUN);
        }
        self.unsorted.push(span);
        Ok(())
    }

    fn take_store(&mut self) -> io::Result<Store> {
        match self.storing.take().map(JoinHandle::join) {
            Some(stored) => stored.unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            None => Ok(Store::default()),
        }
    }

    fn end_run(&mut self) -> io::Result<()> {
        let mut store = self.take_store()?;
        let mut spans = std::mem::take(&mut self.unsorted);
        self.runs
            .push(store.len()..store.len() + spans.len() as u64);
        self.storing = Some(thread::Builder::new().spawn(move || {
            // Slices come after those they enclose, so of two equal ones the later goes first.
            spans.reverse();
            spans.sort_by_key(Span::key);
            for span in spans {
                store.push(span.pack())?;
            }
            Ok(store)
        })?);
        Ok(())
    }

    /// Visits the spans by their starts, each before those it encloses. `progress` hears now and
    /// then how many are done, and of how many.
    pub fn sweep(
        mut self,
        progress: &mut dyn FnMut(u64, u64),
        mut visit: impl FnMut(&Span) -> io::Result<()>,
    ) -> io::Result<()> {
        self.end_run()?;
        let store = self.take_store()?;
        let read_ahead = (SPANS_READ_AHEAD / self.runs.len()).max(8) as u64;
        let mut runs = Vec::new();
        let mut heads = BinaryHeap::new();
        for unread in self.runs.iter().rev().cloned() {
            let (ahead, at) = (Vec::new(), 0);
            let mut run = Run { unread, ahead, at };
            if let Some(head) = run.next(&store, read_ahead)? {
                heads.push(Reverse((head.key(), runs.len())));
                runs.push((head, run));
            }
        }
        let mut done = 0;
        while let Some(mut first) = heads.peek_mut() {
            let (head, run) = &mut runs[first.0.1];
            visit(head)?;
            match run.next(&store, read_ahead)? {
                Some(next) => (*head, first.0.0) = (next, next.key()),
                None => drop(PeekMut::pop(first)),
            }
            done += 1;
            if done % (1 << 16) == 0 {
                progress(done, store.len());
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spans_come_back_whole_and_in_order_from_any_number_of_runs() {
        let mut random = fastrand::Rng::with_seed(1);
        for count in [0, 1, 50, 51, 64, 65, 100, 3000] {
            let mut spans: Vec<Span> = (0..count)
                .map(|_| Span {
                    start: random.u64(..100),
                    end: random.u64(100..103),
                    link: random.u64(..),
                    detail: random.u64(..),
                    track: random.u32(..),
                    name: NameId(random.u16(..)),
                    tier: random.u8(..=tier::ALLOCATE),
                    linked: random.bool(),
                })
                .collect();
            let mut sorter = Sorter::default();
            spans.iter().for_each(|span| sorter.push(*span).unwrap());
            let mut swept = Vec::new();
            let keep = |span: &Span| {
                swept.push(*span);
                Ok(())
            };
            sorter.sweep(&mut |_, _| {}, keep).unwrap();
            spans.reverse();
            spans.sort_by_key(Span::key);
            assert_eq!(swept, spans);
        }
    }
}
