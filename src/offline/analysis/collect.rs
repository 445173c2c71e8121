//! Takes the events of a trace, in any order, and keeps what the analyses need.

use std::io;

use rustc_hash::FxHashMap;

use super::call_stacks::CallStacks;
use super::communication::Communication;
use super::distribution::Distribution;
use super::early::EarlyWork;
use super::failures::Failures;
use super::graphs::Graphs;
use super::names::{Gauge, NameId, Purpose, Seen, Side, SliceKind, SliceNames, WorkKind};
use super::path;
use super::pauses::Pauses;
use super::span::{Span, Spans, tier};
use super::untimed::UntimedReplays;
use super::whereabouts::Whereabouts;
use crate::event::calls::CallEffect;
use crate::event::track_table::TrackTable;
use crate::event::{Event, Sample, Sink, Slice, TrackKind, Unit, Value, argument, category};
use crate::offline::collectives::Collectives;

/// A shorter block whose time is only estimated cannot be put down to what the thread then did.
const SURE_BLOCK_NS: u64 = 100_000_000;

/// The copies of one name that say how much they moved.
#[derive(Clone, Copy, Default)]
pub(super) struct Moved {
    pub bytes: u64,
    pub time: u64,
}

impl Moved {
    pub fn bytes_per_second(&self) -> Option<f64> {
        (self.time > 0).then(|| self.bytes as f64 * 1e9 / self.time as f64)
    }
}

/// A counter of bytes, at its highest and at its last. Each is a time and a value.
#[derive(Clone, Copy)]
pub(super) struct Level {
    pub peak: (u64, u64),
    pub last: (u64, u64),
}

#[derive(Default)]
pub(crate) struct SpanCollector {
    only_rank: Option<u32>,
    pub(super) names: SliceNames,
    pub(super) table: TrackTable,
    spans: Spans,
    early: EarlyWork,
    pub(super) pauses: Pauses,
    /// The durations of the slices of each name.
    pub(super) durations: Vec<Distribution>,
    pub(super) moved: FxHashMap<NameId, Moved>,
    /// By track.
    pub(super) levels: FxHashMap<u32, Level>,
    pub(super) failures: Failures,
    pub(super) graphs: Graphs,
    pub(super) stacks: CallStacks,
    pub(super) collectives: Collectives,
    /// Followed from the first collective on.
    pub(super) whereabouts: Whereabouts,
    /// When the queues were evicted, with a device in place of each process.
    pub(super) evictions: Pauses,
    /// What stands for the work of untimed replays, if the trace has any.
    pub(super) untimed_name: Option<NameId>,
    /// The first start and the last end.
    pub(super) extent: Option<(u64, u64)>,
}

impl SpanCollector {
    /// With a rank, it ignores the slices of all other processes.
    pub(crate) fn new(only_rank: Option<u32>, communication: Communication) -> Self {
        let mut collector = Self {
            only_rank,
            ..Self::default()
        };
        collector.names.communication = communication;
        collector
    }

    /// Ends the collection.
    pub(super) fn take_spans(&mut self) -> io::Result<Spans> {
        while let Some(work) = self.early.release() {
            self.spans.push(work)?;
        }
        self.pauses.sort();
        self.evictions.sort();
        if self.graphs.untimed_replays > 0 {
            let name = (self.names).id(Side::Device, category::GRAPH_REPLAY, "(untimed replays)");
            self.untimed_name = Some(name);
        }
        Ok(std::mem::take(&mut self.spans))
    }

    /// As [`Spans::sweep`], with stand-ins for the work of untimed replays.
    pub(super) fn sweep(
        &self,
        spans: Spans,
        progress: &mut dyn FnMut(u64, u64),
        mut visit: impl FnMut(&Span) -> io::Result<()>,
    ) -> io::Result<()> {
        let Some(name) = self.untimed_name else {
            return spans.sweep(progress, visit);
        };
        let mut untimed = UntimedReplays::new(name, &self.table, &self.names, &self.graphs);
        spans.sweep(progress, |span| untimed.visit(span, &mut visit))?;
        untimed.finish(&mut visit)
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
        let process = known.process;
        if slice.category == category::ROCFETTO && slice.name == category::PAUSED {
            self.pauses.add(process, slice.start..slice.end());
        }
        if !self.includes(process) || matches!(slice.category, category::ROCFETTO | path::CATEGORY)
        {
            return Ok(());
        }
        if category::is_observed(slice.category) {
            return self.observed(slice, track);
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
        let kind = self.names[name].kind;
        if kind == SliceKind::Work(WorkKind::Communication) || slice.category == category::RCCL_API
        {
            let gpu = known.device.map(|device| self.table.devices[device].number);
            self.collectives.add(slice, process, gpu)?;
        }
        if side == Side::Host && !self.collectives.is_empty() {
            (self.whereabouts).add(slice, name, track, &self.table, &self.names);
        }
        let flow = match kind {
            SliceKind::Work(_) => slice.flow_in,
            _ => slice.flow_out,
        };
        let mut span = Span {
            start: slice.start,
            end: slice.end(),
            link: flow.map_or(0, |flow| flow.get()),
            linked: flow.is_some(),
            track,
            name,
            tier: tier::HOST,
            ..Span::default()
        };
        match kind {
            SliceKind::Barrier => return Ok(()),
            SliceKind::Work(work) => {
                span.tier = tier::WORK;
                self.stacks.add_work(slice, name, &mut self.names);
                span.layers =
                    (self.graphs).add_work((process, track), slice, name, &mut self.names);
                span.detail = match known.track.kind {
                    TrackKind::Queue(queue) => {
                        Span::detail(number(argument::STREAM), Some(queue.into()))
                    }
                    TrackKind::Stream(stream) => {
                        Span::detail(Some(stream.into()), number(argument::QUEUE))
                    }
                    _ => Span::detail(None, None),
                };
                return self.work(slice, span, work, process);
            }
            SliceKind::Call(call) => {
                if let Some(Value::Text(error)) = slice.arg(argument::ERROR) {
                    self.failures.add(slice.name, error, slice.start);
                }
                span.tier = match slice.category {
                    category::HIP_API => tier::HIP_CALL,
                    _ => tier::HSA_CALL,
                };
                span.waits = !call.blocks() && slice.arg(argument::WAITS_FOR).is_some();
                span.marks_event = slice.arg(argument::MARKS_EVENT).is_some();
                span.detail = match call {
                    CallEffect::None if span.linked && !span.waits && !span.marks_event => {
                        Span::detail(None, None)
                    }
                    _ => Span::detail(number(argument::STREAM), number(argument::EVENT)),
                };
                if self.names[name].purpose == Purpose::GraphLaunch
                    && let Some(graph) = self.graphs.add_launch(process, slice)
                {
                    span.is_untimed = true;
                    if !span.linked {
                        // Its arrow has no end, so a conversion or a cut may have dropped it.
                        span.link = u64::MAX - self.graphs.untimed_replays;
                        span.linked = true;
                    }
                    span.detail = Span::detail(number(argument::STREAM), Some(graph));
                }
            }
            SliceKind::Range => {
                span.tier = tier::RANGE;
                span.detail = self.names.range_family(name, slice.name).0.into();
            }
            _ if slice.category == category::MEMORY_ALLOCATION => return self.memory(slice, track),
            _ if slice.category == category::GRAPH_REPLAY => {
                self.graphs.add_replay(process, slice);
                return Ok(());
            }
            _ if !span.linked && known.thread_id().is_none() => return Ok(()),
            _ => {
                span.waits = slice.arg(argument::WAITS_FOR).is_some();
                span.marks_event = slice.arg(argument::MARKS_EVENT).is_some();
                span.detail = Span::detail(number(argument::STREAM), number(argument::EVENT));
            }
        }
        span.stack = self.stacks.of_call(slice, &mut self.names);
        if span.linked
            && !self.early.is_empty()
            && let Some(id) = number(argument::CORR_ID)
        {
            self.early.launched((process, id), span.link);
        }
        self.spans.push(span)
    }

    fn work(
        &mut self,
        slice: &Slice<'_>,
        span: Span,
        work: WorkKind,
        process: usize,
    ) -> io::Result<()> {
        let number = |key| slice.arg(key).and_then(Value::as_u64);
        if work == WorkKind::Copy
            && let Some(bytes) = number(argument::COPY_BYTES)
        {
            let moved = self.moved.entry(span.name).or_default();
            moved.bytes = moved.bytes.saturating_add(bytes);
            moved.time = moved.time.saturating_add(slice.duration);
        }
        // Hundreds of fills, one like the next, would pass for the program's steps.
        if self.table.get(span.track).track.kind == TrackKind::RCCL_SET_UP {
            return Ok(());
        }
        if !span.linked
            && let Some(id) = number(argument::CORR_ID)
        {
            let oldest = self.early.hold((process, id), span);
            return oldest.map_or(Ok(()), |work| self.spans.push(work));
        }
        self.spans.push(span)
    }

    fn observed(&mut self, slice: &Slice<'_>, track: u32) -> io::Result<()> {
        if slice.category == category::GPU_METRICS {
            if let Some(device) = self.table.get(track).device {
                self.evictions.add(device, slice.start..slice.end());
            }
            return Ok(());
        }
        // A sample's own name is in its stack.
        let text = if slice.category == category::CPU_SAMPLE {
            ""
        } else {
            slice.name
        };
        let name = self.names.id(Side::Host, slice.category, text);
        if !self.collectives.is_empty() {
            (self.whereabouts).add(slice, name, track, &self.table, &self.names);
        }
        let is_unsure = slice.arg(argument::ESTIMATED).is_some() && slice.duration < SURE_BLOCK_NS;
        let detail = match self.names[name].kind {
            SliceKind::Observed(Seen::Sample) => {
                self.stacks.of_sample(slice, &mut self.names) as u64
            }
            SliceKind::Observed(Seen::Blocked) if is_unsure => return Ok(()),
            SliceKind::Observed(Seen::Blocked | Seen::NoCore | Seen::Throttled) => slice
                .arg(argument::TID)
                .and_then(Value::as_u64)
                .unwrap_or(0),
            _ => return Ok(()),
        };
        self.spans.push(Span {
            start: slice.start,
            end: slice.end(),
            detail,
            track,
            name,
            tier: tier::OBSERVED,
            ..Span::default()
        })
    }

    fn sample(&mut self, sample: Sample) -> io::Result<()> {
        let track = self.table.index(sample.track)?;
        let known = self.table.get(track);
        if known.track.kind == TrackKind::Counter(Unit::Bytes) && self.includes(known.process) {
            let now = (sample.time, sample.value as u64);
            let level = self.levels.entry(track).or_insert(Level {
                peak: now,
                last: now,
            });
            if now.1 > level.peak.1 {
                level.peak = now;
            }
            if now.0 >= level.last.0 {
                level.last = now;
            }
        }
        if Gauge::of(&known.track).is_none()
            || !sample.value.is_finite()
            || !self.includes(known.process)
        {
            return Ok(());
        }
        self.spans.push(Span {
            start: sample.time,
            end: sample.time,
            detail: sample.value.to_bits(),
            track,
            name: self.names.id(Side::Host, category::GPU_METRICS, ""),
            tier: tier::OBSERVED,
            ..Span::default()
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
            stack: self.stacks.of_call(slice, &mut self.names),
            tier,
            ..Span::default()
        })
    }
}

impl Sink for SpanCollector {
    fn event(&mut self, event: Event<'_>) -> io::Result<()> {
        match event {
            Event::Slice(slice) | Event::Instant(slice) => self.slice(slice),
            Event::Sample(sample) => self.sample(sample),
            _ => self.table.note(event),
        }
    }
}
