//! The summary's one pass over the slices, in the order of time.

use std::io;

use rustc_hash::FxHashMap;

use super::gap::{Ending, GapParts};
use super::gpu::GpuSweep;
use super::host::{Host, HostLaunch};
use super::idle::Idle;
use super::memory::MemorySweep;
use super::origins::Origins;
use super::tables::{ROOT, Tree};
use crate::event::calls::CallEffect;
use crate::offline::analysis::ledger::{GaugeEntry, HostEntry, Ledger, WorkEntry};
use crate::offline::analysis::names::{Gauge, Seen, SliceKind, WorkKind};
use crate::offline::analysis::places::NOWHERE;
use crate::offline::analysis::span::{Span, tier};
use crate::offline::analysis::{RecentLaunches, SpanCollector};

/// A shorter copy may end before its call returns by being quick.
const SHORTEST_PAGEABLE_NS: u64 = 50_000;
const MAX_EARLY_WORK: usize = 1 << 16;

/// Work on a GPU, which was idle before it since this time.
#[derive(Clone, Copy)]
struct Started {
    work: Span,
    device: usize,
    idle_since: Option<u64>,
    is_first: bool,
}

pub(super) struct Sweep<'a> {
    trace: &'a SpanCollector,
    pub host: Host<'a>,
    pub gpus: Vec<GpuSweep>,
    /// By process: its time in collectives, on the host or a GPU.
    pub collective_ns: Vec<u64>,
    launches: RecentLaunches<HostLaunch>,
    pub launches_not_found: u64,
    /// By flow: work that waits for the sweep to reach its launch.
    early: FxHashMap<u64, Vec<Started>>,
    pub early_count: usize,
    pub idle: Idle,
    pub memory: MemorySweep,
    pub origins: Origins,
    pub tree: Option<Tree>,
    pub ledger: Ledger,
}

impl<'a> Sweep<'a> {
    pub fn new(trace: &'a SpanCollector, gaps: usize, tree: bool) -> Self {
        let table = &trace.table;
        Self {
            trace,
            host: Host::new(trace),
            gpus: table.devices.iter().map(|_| GpuSweep::default()).collect(),
            collective_ns: vec![0; table.processes.len()],
            launches: RecentLaunches::default(),
            launches_not_found: 0,
            early: FxHashMap::default(),
            early_count: 0,
            idle: Idle::new(gaps),
            memory: MemorySweep::default(),
            origins: Origins::default(),
            tree: tree.then(Tree::new),
            ledger: Ledger {
                work_counts: vec![(0, 0); table.tracks.len()],
                throttled: vec![0; table.processes.len()],
                ..Ledger::default()
            },
        }
    }

    pub fn visit(&mut self, span: &Span) -> io::Result<()> {
        let name = &self.trace.names[span.name];
        let known = self.trace.table.get(span.track);
        if name.collective {
            let total = &mut self.collective_ns[known.process];
            *total = total.saturating_add(span.duration());
        }
        match (name.kind, known.device) {
            (SliceKind::Work(work), Some(device)) => return self.work(span, work, device),
            (SliceKind::Memory, _) if span.tier == tier::ALLOCATE => {
                let range = self.host.range_at(span.track, span.start);
                self.memory.allocate(known.process, span, range);
            }
            (SliceKind::Memory, _) => self.memory.free(known.process, span),
            (SliceKind::Observed(Seen::Throttled), _) => {
                let total = &mut self.ledger.throttled[known.process];
                *total = total.saturating_add(span.duration());
            }
            (SliceKind::Observed(Seen::Reading), device) => {
                if let Some((device, gauge)) = device.zip(Gauge::of(&known.track)) {
                    let (time, value) = (span.start, f64::from_bits(span.detail));
                    self.ledger.gauges.push(&GaugeEntry {
                        time,
                        value,
                        device,
                        gauge,
                    })?;
                }
            }
            (SliceKind::Observed(seen), _) => self.host.observe(span, seen),
            // Ranges that cross threads overlap at will, so nothing is under them.
            (SliceKind::Range, _) if known.thread_id().is_none() && !span.linked => {
                if let Some(tree) = &mut self.tree {
                    tree.add(ROOT, span);
                }
                self.note_host(span, false, false)?;
            }
            _ => self.host_slice(span)?,
        }
        Ok(())
    }

    fn note_host(&mut self, span: &Span, launches: bool, waits: bool) -> io::Result<()> {
        let entry = HostEntry {
            start: span.start,
            end: span.end,
            track: span.track,
            family: span.family(&self.trace.names),
            launches,
            waits,
        };
        self.ledger.host.push(&entry).map(drop)
    }

    fn host_slice(&mut self, span: &Span) -> io::Result<()> {
        let (launch, scope) = self.host.enter(span, self.tree.as_mut());
        if scope.kind != SliceKind::Frame {
            self.note_host(span, scope.is_launch, scope.blocks())?;
        }
        let Some(flow) = span.flow() else {
            return Ok(());
        };
        self.launches.insert(flow, launch);
        if !self.early.is_empty() {
            for started in self.early.remove(&flow).unwrap_or_default() {
                self.explain(&started, Some(&launch))?;
            }
        }
        Ok(())
    }

    fn work(&mut self, span: &Span, work: WorkKind, device: usize) -> io::Result<()> {
        let names = &self.trace.names;
        let launch = span.flow().and_then(|flow| self.launches.get(flow));
        let launch = launch.as_ref();
        let is_early = span.is_early && launch.is_none();
        let started = Started {
            work: *span,
            device,
            is_first: !self.gpus[device].has_work(),
            idle_since: self.gpus[device].add(span, work, launch),
        };
        let counts = &mut self.ledger.work_counts[span.track as usize];
        *counts = (counts.0 + 1, counts.1 + u64::from(span.linked));
        let held_its_call = |launch: &HostLaunch| {
            span.duration() >= SHORTEST_PAGEABLE_NS
                && launch.end >= span.start + span.duration() / 2
                && launch.is(SliceKind::Call(CallEffect::AsyncCopy), names)
        };
        self.ledger.has_untimed_replays |= work == WorkKind::Untimed;
        self.ledger.work.push(&WorkEntry {
            start: span.start,
            end: span.end,
            launched: launch.map(|it| it.start).or(is_early.then_some(span.start)),
            place: launch.map_or(NOWHERE, |launch| launch.activity.place),
            waits: launch.map_or(0, |launch| launch.waits),
            track: span.track,
            name: span.name,
            from_graph: launch.is_some_and(|launch| launch.is_of_a_graph(names)),
            held_its_call: launch.is_some_and(held_its_call),
        })?;
        if is_early && self.early.len() < MAX_EARLY_WORK {
            self.early_count += 1;
            self.early.entry(span.link).or_default().push(started);
            return Ok(());
        }
        self.launches_not_found += u64::from(span.linked && launch.is_none());
        self.explain(&started, launch)
    }

    /// Puts work under its launch, and shares out the gap before it.
    fn explain(&mut self, started: &Started, launch: Option<&HostLaunch>) -> io::Result<()> {
        let SpanCollector {
            names,
            table,
            pauses,
            graphs,
            ..
        } = self.trace;
        let Started {
            work,
            device,
            idle_since,
            is_first,
        } = started;
        if let Some(tree) = &mut self.tree {
            let branch = launch.map_or(ROOT, |launch| launch.branch);
            tree.add_work(branch, graphs.layers(work.layers), work);
        }
        if names[work.name].kind != SliceKind::Work(WorkKind::Untimed) {
            (self.origins).add(launch.map_or(NOWHERE, |launch| launch.activity.place), work);
        }
        let ending = launch.map(|launch| {
            let ready = launch.end.max(idle_since.unwrap_or(work.start));
            Ending {
                launch,
                work: work.name,
                is_of_a_graph: launch.is_of_a_graph(names),
                host_function: self.host.saw_work(launch, work, ready),
            }
        });
        // The time before the first work is no gap, but it may be part of the first step.
        let trace_start = self
            .trace
            .extent
            .map(|extent| extent.0)
            .filter(|_| *is_first);
        let Some(since) = idle_since.or(trace_start) else {
            return Ok(());
        };
        let process = table.devices[*device].process;
        let gap = GapParts::new(since..work.start, ending, &mut self.host, (pauses, process));
        gap.note(*device, &mut self.ledger)?;
        if *is_first {
            return Ok(());
        }
        let shares = gap.shares();
        self.gpus[*device].paused += gap.paused;
        self.gpus[*device].add_idle(&shares);
        if gap.paused < work.start - since {
            let thread = launch.map(|launch| launch.track);
            self.idle.add(*device, since, work, thread, &shares, names);
        }
        Ok(())
    }

    /// Explains the work whose launch never came.
    pub fn finish(&mut self) -> io::Result<()> {
        for started in std::mem::take(&mut self.early).into_values().flatten() {
            self.explain(&started, None)?;
        }
        Ok(())
    }
}
