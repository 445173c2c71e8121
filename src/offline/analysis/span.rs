//! What is kept of a slice, and how any number of them get into the order of time.

use std::cmp::Reverse;
use std::io::{self, Read, Write};

use super::call_stacks::CallStackId;
use super::graphs::LayersId;
use super::names::{NameId, SliceKind, SliceNames};
use crate::event::calls::CallEffect;
use crate::offline::sort::{Sortable, Sorter, read_words, write_words};

const SPANS_IN_RUN: usize = if cfg!(test) { 50 } else { 1 << 18 };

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
    /// A thread's state, a sample of its stack, or a reading of a GPU.
    pub const OBSERVED: u8 = 7;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Span {
    pub start: u64,
    pub end: u64,
    /// The flow, if `linked`. For memory, the address, and `linked` unless the call failed.
    pub link: u64,
    /// A stream with an event or queue: see [`Span::detail`]. For memory, the size. For a range, its
    /// family, which outlasts the limit on names. For a state, its tid, for a sample, its stack,
    /// and for a reading, the bits of its value.
    pub detail: u64,
    pub track: u32,
    pub name: NameId,
    /// Of a graph's work.
    pub layers: LayersId,
    /// Of anything but work.
    pub stack: CallStackId,
    pub tier: u8,
    pub linked: bool,
    /// Work that starts before its launch does.
    pub is_early: bool,
    /// A host slice that says it waits for the device, whatever its name.
    pub waits: bool,
    /// The same for one that marks an event on its stream.
    pub marks_event: bool,
    /// A graph's launch whose work is not in the trace. It has its graph in place of an event.
    pub is_untimed: bool,
}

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

    #[inline]
    pub fn kind(&self, names: &SliceNames) -> SliceKind {
        if self.waits {
            return SliceKind::Call(CallEffect::MaySynchronize);
        }
        if self.marks_event {
            return SliceKind::Call(CallEffect::RecordsEvent);
        }
        names[self.name].kind
    }

    #[inline]
    pub fn family(&self, names: &SliceNames) -> NameId {
        match self.tier {
            tier::RANGE => NameId(self.detail as u16),
            _ => names[self.name].family,
        }
    }

    pub fn duration(&self) -> u64 {
        self.end - self.start
    }
}

impl Sortable for Span {
    type Key = (u64, bool, Reverse<u64>, u8);
    /// Slices come after those that they enclose.
    const LATER_FIRST: bool = true;

    fn key(&self) -> Self::Key {
        let effect = self.tier >= tier::WORK;
        (self.start, effect, Reverse(self.end), self.tier)
    }

    fn write(&self, out: &mut impl Write) -> io::Result<()> {
        // A table of 2^24 tracks would not fit in memory.
        let rest = u64::from(self.track) << 40
            | u64::from(self.marks_event) << 39
            | u64::from(self.layers.0 | self.stack.0) << 23
            | u64::from(self.name.0) << 7
            | u64::from(self.tier) << 4
            | u64::from(self.is_untimed) << 3
            | u64::from(self.waits) << 2
            | u64::from(self.is_early) << 1
            | u64::from(self.linked);
        write_words([self.start, self.end, self.link, self.detail, rest], out)
    }

    fn read(input: &mut impl Read) -> io::Result<Self> {
        let [start, end, link, detail, rest] = read_words(input)?;
        let tier = (rest >> 4) as u8 & 7;
        let (layers, stack) = match (tier, (rest >> 23) as u16) {
            (tier::WORK, layers) => (layers, 0),
            (_, stack) => (0, stack),
        };
        Ok(Self {
            start,
            end,
            link,
            detail,
            track: (rest >> 40) as u32,
            marks_event: rest >> 39 & 1 != 0,
            layers: LayersId(layers),
            stack: CallStackId(stack),
            name: NameId((rest >> 7) as u16),
            tier,
            is_untimed: rest & 8 != 0,
            linked: rest & 1 != 0,
            is_early: rest & 2 != 0,
            waits: rest & 4 != 0,
        })
    }
}

/// The spans of a trace, in any order.
pub(super) struct Spans(Sorter<Span>);

impl Default for Spans {
    fn default() -> Self {
        Self(Sorter::new(SPANS_IN_RUN * size_of::<Span>()))
    }
}

impl Spans {
    pub fn push(&mut self, span: Span) -> io::Result<()> {
        self.0.push(span)
    }

    /// Visits the spans by their starts, each before those it encloses. `progress` hears now and
    /// then how many are done, and of how many.
    pub fn sweep(
        self,
        progress: &mut dyn FnMut(u64, u64),
        mut visit: impl FnMut(&Span) -> io::Result<()>,
    ) -> io::Result<()> {
        let total = self.0.len();
        let mut sorted = self.0.finish()?;
        let mut done = 0;
        while let Some(span) = sorted.next()? {
            visit(&span)?;
            done += 1;
            if done % (1 << 16) == 0 {
                progress(done, total);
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
                .map(|index| (index as u8 % 8, index as u16 * 21))
                .map(|(tier, number)| Span {
                    start: random.u64(..100),
                    end: random.u64(100..103),
                    link: random.u64(..),
                    detail: random.u64(..),
                    track: random.u32(..1 << 24),
                    marks_event: random.bool(),
                    layers: LayersId(number * u16::from(tier == tier::WORK)),
                    stack: CallStackId(number * u16::from(tier != tier::WORK)),
                    is_untimed: random.bool(),
                    name: NameId(random.u16(..)),
                    tier,
                    linked: random.bool(),
                    is_early: random.bool(),
                    waits: random.bool(),
                })
                .collect();
            let mut sorter = Spans::default();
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
