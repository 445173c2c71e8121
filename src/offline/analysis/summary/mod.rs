//! The summary: where the time went, and why each GPU was idle.

mod gpu;
mod host;
mod idle;
mod memory;
mod ranks;
mod tables;
#[cfg(test)]
mod tests;

use std::io;

use serde::Serialize;

use super::failures::FailedCalls;
use super::names::{SliceKind, SliceNames, WorkKind};
use super::process_name::ProcessName;
use super::span::{Span, tier};
use super::{JSON_VERSION, RecentLaunches, SpanCollector};
use crate::event::Report;
use crate::event::track_table::TrackTable;
pub(crate) use gpu::GpuSummary;
use gpu::GpuSweep;
use host::{HostLaunch, HostThread};
use idle::{Gap, Idle, IdleTotal};
pub(crate) use idle::{IdleCause, Reason};
use memory::{MemorySummary, MemorySweep};
pub(crate) use ranks::Evidence;
use ranks::{Rank, Straggler};
pub(crate) use tables::{Branch, CategoryTable};
use tables::{ROOT, Tree};

/// Its fields are the keys of the JSON output.
#[derive(Debug, Serialize)]
pub(crate) struct Summary {
    version: u32,
    pub start_ns: u64,
    pub duration_ns: u64,
    pub processes: Vec<ProcessSummary>,
    pub gpus: Vec<GpuSummary>,
    pub idle: Vec<IdleTotal>,
    pub gaps: Vec<Gap>,
    pub ranks: Vec<Rank>,
    pub straggler: Option<Straggler>,
    pub memory: Vec<MemorySummary>,
    pub failed_calls: Vec<FailedCalls>,
    pub tables: Vec<CategoryTable>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tree: Option<Vec<Branch>>,
    /// The limits of the analysis that this trace has met.
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize)]
pub(crate) struct ProcessSummary {
    #[serde(flatten)]
    pub name: ProcessName,
    /// What the tracer lost or corrected. None if the trace was cut off.
    pub report: Option<Report>,
}

#[derive(Clone, Copy)]
pub(crate) struct SummaryOptions {
    /// How many of the longest gaps to keep.
    pub gaps: usize,
    pub tree: bool,
}

struct Sweep<'a> {
    names: &'a SliceNames,
    table: &'a TrackTable,
    /// By track.
    threads: Vec<HostThread>,
    gpus: Vec<GpuSweep>,
    /// By process: its time in collectives, on the host or a GPU.
    collective_ns: Vec<u64>,
    launches: RecentLaunches<HostLaunch>,
    launches_not_found: u64,
    idle: Idle,
    memory: MemorySweep,
    tree: Option<Tree>,
}

impl Sweep<'_> {
    fn visit(&mut self, span: &Span) {
        let name = &self.names[span.name];
        let known = self.table.get(span.track);
        if name.collective {
            let total = &mut self.collective_ns[known.process];
            *total = total.saturating_add(span.duration());
        }
        let thread = &mut self.threads[span.track as usize];
        match (name.kind, known.device) {
            (SliceKind::Work(work), Some(device)) => self.work(span, work, device),
            (SliceKind::Memory, _) if span.tier == tier::ALLOCATE => {
                let range = thread.range_at(span.start, self.names);
                self.memory.allocate(known.process, span, range);
            }
            (SliceKind::Memory, _) => self.memory.free(known.process, span),
            // Ranges that cross threads overlap at will, so nothing is under them.
            (SliceKind::Range, _) if known.thread_id().is_none() && !span.linked => {
                if let Some(tree) = &mut self.tree {
                    tree.add(ROOT, span);
                }
            }
            _ => {
                let launch = thread.enter(span, self.names, self.tree.as_mut());
                if let Some(flow) = span.flow() {
                    self.launches.insert(flow, launch);
                }
            }
        }
    }

    fn work(&mut self, span: &Span, work: WorkKind, device: usize) {
        let launch = span.flow().and_then(|flow| self.launches.get(flow));
        self.launches_not_found += u64::from(span.linked && launch.is_none());
        if let Some(tree) = &mut self.tree {
            tree.add_work(launch.map_or(ROOT, |launch| launch.branch), span);
        }
        let gpu = &mut self.gpus[device];
        if let Some(since) = gpu.add(span, work, launch.map(|launch| launch.start)) {
            let launcher = launch.map(|launch| (launch, &self.threads[launch.track as usize]));
            let shares = idle::explain(since, span.start, launcher);
            gpu.add_idle(&shares);
            let thread = launch.map(|launch| launch.track);
            self.idle
                .add(device, since, span, thread, &shares, self.names);
        }
        if let Some(launch) = launch {
            self.threads[launch.track as usize].saw_work(&launch, span, self.names);
        }
    }

    fn notes(&self) -> Vec<String> {
        let not_found = format!(
            "{} pieces of device work begin before their launch, or too long after it to be joined",
            self.launches_not_found
        );
        let notes = [
            (
                self.names.overflowed,
                "there are too many names: the later ones are counted as (other names)",
            ),
            (
                self.tree.as_ref().is_some_and(|tree| tree.overflowed),
                "the tree is too large or deep: some slices are left out of it",
            ),
            (
                self.memory.overflowed,
                "there are too many live allocations to list them all; the totals include them",
            ),
            (self.launches_not_found > 0, &not_found),
        ];
        let met = notes.into_iter().filter(|(met, _)| *met);
        met.map(|(_, note)| note.to_owned()).collect()
    }
}

impl Summary {
    /// `progress` hears now and then how many slices are done, and of how many.
    pub(crate) fn new(
        mut trace: SpanCollector,
        options: SummaryOptions,
        progress: &mut dyn FnMut(u64, u64),
    ) -> io::Result<Self> {
        let spans = std::mem::take(&mut trace.spans);
        let names = &trace.names;
        let table = &trace.table;
        let mut sweep = Sweep {
            names,
            table,
            threads: table.tracks.iter().map(|_| HostThread::default()).collect(),
            gpus: table.devices.iter().map(|_| GpuSweep::default()).collect(),
            collective_ns: vec![0; table.processes.len()],
            launches: RecentLaunches::default(),
            launches_not_found: 0,
            idle: Idle::new(options.gaps),
            memory: MemorySweep::default(),
            tree: options.tree.then(Tree::new),
        };
        spans.sweep(progress, |span| {
            sweep.visit(span);
            Ok(())
        })?;

        let mut gpus: Vec<_> = (sweep.gpus.iter().zip(&table.devices))
            .filter_map(|(gpu, device)| gpu.summary(device, table))
            .collect();
        gpus.sort_by_key(|gpu| (gpu.process.rank, gpu.process.pid, gpu.gpu));
        let ranks = ranks::compare(&gpus, table, &sweep.collective_ns);
        let mut processes: Vec<_> = (table.processes.iter().enumerate())
            .filter(|(index, _)| trace.includes(*index))
            .map(|(_, process)| ProcessSummary {
                name: ProcessName::of(process),
                report: process.report.clone(),
            })
            .collect();
        processes.sort_by_key(|process| (process.name.rank, process.name.pid));
        let (start, end) = trace.extent.unwrap_or_default();
        Ok(Self {
            version: JSON_VERSION,
            start_ns: start,
            duration_ns: end - start,
            processes,
            gpus,
            idle: sweep.idle.totals(names),
            gaps: sweep.idle.longest(names, table),
            straggler: ranks::straggler(&ranks),
            ranks,
            memory: sweep.memory.summaries(names, table),
            failed_calls: trace.failures.list(),
            tables: tables::flat(&trace.durations, names),
            notes: sweep.notes(),
            tree: sweep.tree.map(|tree| tree.branches(names)),
        })
    }
}
