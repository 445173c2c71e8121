//! Takes the events of a trace, in any order, and keeps what the analyses need.

use std::io;

use super::distribution::Distribution;
use super::failures::Failures;
use super::names::{Side, SliceKind, SliceNames};
use super::path;
use super::span::{Span, Spans, tier};
use crate::event::calls::CallEffect;
use crate::event::track_table::TrackTable;
use crate::event::{Event, Sink, Slice, TrackKind, Value, argument, category};

/// The argument of a HIP call that names its `hipEvent_t`.
const EVENT: &str = "event";

#[derive(Default)]
pub(crate) struct SpanCollector {
    only_rank: Option<u32>,
    pub(super) names: SliceNames,
    pub(super) table: TrackTable,
    pub(super) spans: Spans,
    /// The durations of the slices of each name.
    pub(super) durations: Vec<Distribution>,
    pub(super) failures: Failures,
    /// The first start and the last end.
    pub(super) extent: Option<(u64, u64)>,
}

impl SpanCollector {
    /// With a rank, it ignores the slices of all other processes.
    pub(crate) fn new(only_rank: Option<u32>) -> Self {
        Self {
            only_rank,
            ..Self::default()
        }
    }

    /// The ranks that the trace has, in order.
    pub(crate) fn ranks(&self) -> Vec<u32> {
        let processes = self.table.processes.iter();
        let mut ranks: Vec<_> = processes
            .filter_map(|process| process.details.rank)
            .collect();
        ranks.sort_unstable();
        ranks.dedup();
        ranks
    }

    pub(super) fn includes(&self, process: usize) -> bool {
        self.only_rank.is_none() || self.only_rank == self.table.processes[process].details.rank
    }

    fn slice(&mut self, slice: &Slice<'_>) -> io::Result<()> {
        let track = self.table.index(slice.track)?;
        let known = self.table.get(track);
        if !self.includes(known.process)
            || matches!(slice.category, category::ROCFETTO | path::CATEGORY)
        {
            return Ok(());
        }
        let side = if known.holds_work() {
            Side::Device
        } else {
            Side::Host
        };
        let name = self.names.id(side, slice.category, slice.name);
        let index = usize::from(name.0);
        if self.durations.len() <= index {
            self.durations.resize(index + 1, Distribution::default());
        }
        self.durations[index].add(slice.duration);
        let (first, last) = self.extent.get_or_insert((slice.start, slice.end()));
        *first = slice.start.min(*first);
        *last = slice.end().max(*last);

        let number = |key| slice.arg(key).and_then(Value::as_u64);
        let (tier, flow, detail) = match self.names[name].kind {
            SliceKind::Barrier => return Ok(()),
            SliceKind::Work(_) => {
                let (stream, queue) = match known.track.kind {
                    TrackKind::Stream(stream) => (Some(stream.into()), number(argument::QUEUE)),
                    TrackKind::Queue(queue) => (number(argument::STREAM), Some(queue.into())),
                    _ => (None, None),
                };
                (tier::WORK, slice.flow_in, Span::detail(stream, queue))
            }
            SliceKind::Call(call) => {
                if let Some(Value::Text(error)) = slice.arg(argument::ERROR) {
                    self.failures.add(slice.name, error, slice.start);
                }
                let tier = match slice.category {
                    category::HIP_API => tier::HIP_CALL,
                    _ => tier::HSA_CALL,
                };
                let detail = match call {
                    CallEffect::None => Span::detail(None, None),
                    _ => Span::detail(number(argument::STREAM), number(EVENT)),
                };
                (tier, slice.flow_out, detail)
            }
            SliceKind::Range => (tier::RANGE, slice.flow_out, 0),
            _ if slice.category == category::MEMORY_ALLOCATION => return self.memory(slice, track),
            _ if slice.flow_out.is_none() && known.thread_id().is_none() => return Ok(()),
            _ => (tier::HOST, slice.flow_out, 0),
        };
        self.spans.push(Span {
            start: slice.start,
            end: slice.end(),
            link: flow.map_or(0, |flow| flow.get()),
            linked: flow.is_some(),
            detail,
            track,
            name,
            tier,
        })
    }

    fn memory(&mut self, slice: &Slice<'_>, track: u32) -> io::Result<()> {
        // Another thread can be given an address before the call that frees it has returned.
        let (tier, time) = match slice.name {
            "allocate" => (tier::ALLOCATE, slice.end()),
            "free" => (tier::FREE, slice.start),
            _ => return Ok(()),
        };
        let number = |key| slice.arg(key).and_then(Value::as_u64).unwrap_or(0);
        let agent = slice.arg(argument::AGENT);
        let agent = agent.map_or("unknown".into(), |agent| agent.to_string());
        self.spans.push(Span {
            start: time,
            end: time,
            link: number(argument::ADDRESS).max(number(argument::HANDLE)),
            linked: slice.arg(argument::FAILED) != Some(Value::Bool(true)),
            detail: number(argument::SIZE),
            track,
            name: self.names.id(Side::Memory, slice.category, &agent),
            tier,
        })
    }
}

impl Sink for SpanCollector {
    fn event(&mut self, event: Event<'_>) -> io::Result<()> {
        match event {
            Event::Slice(slice) | Event::Instant(slice) => self.slice(slice),
            _ => self.table.note(event),
        }
    }
}
