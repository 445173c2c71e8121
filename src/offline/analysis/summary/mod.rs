//! The summary: where the time went, and why each GPU was idle.

mod gap;
mod gpu;
mod host;
mod idle;
mod job;
mod memory;
mod origins;
mod ranks;
mod sampled;
mod scheduling;
mod steady;
mod sweep;
mod tables;
mod tally;
#[cfg(test)]
mod tests;
mod thread;

use std::io;

use serde::Serialize;

use super::collectives::{CollectiveRow, Job};
use super::failures::FailedCalls;
use super::findings::{self, Hang};
use super::graphs::{GraphSummary, NodeSummary};
use super::process_name::ProcessName;
use super::units::counted;
use super::{JSON_VERSION, SpanCollector};
use crate::event::Report;
pub(crate) use gpu::GpuSummary;
use idle::{Gap, IdleTotal};
pub(crate) use idle::{IdleCause, Reason};
use job::JobView;
use memory::MemorySummary;
pub(crate) use origins::{Origin, WeightedStacks};
use ranks::{Rank, Straggler};
pub(crate) use steady::{Item, PerStepFigures};
pub(crate) use steady::{SteadyState, StepSummary, SummaryOptions};
use sweep::Sweep;
pub(crate) use tables::{Branch, CategoryTable};

/// Its fields are the keys of the JSON output.
#[derive(Serialize)]
pub(crate) struct Summary {
    version: u32,
    #[serde(flatten)]
    pub steady: SteadyState,
    /// The start of the whole trace, of which this may be a part. Text counts its moments from here.
    #[serde(skip)]
    pub origin_ns: u64,
    pub start_ns: u64,
    pub duration_ns: u64,
    pub processes: Vec<ProcessSummary>,
    pub gpus: Vec<GpuSummary>,
    pub idle: Vec<IdleTotal>,
    pub gaps: Vec<Gap>,
    pub ranks: Vec<Rank>,
    pub straggler: Option<Straggler>,
    pub collectives: Vec<CollectiveRow>,
    pub hangs: Vec<Hang>,
    pub memory: Vec<MemorySummary>,
    pub failed_calls: Vec<FailedCalls>,
    pub gpu_time_by_line: Vec<Origin>,
    pub gpu_time_by_operator: Vec<Origin>,
    /// Empty unless they were asked for.
    #[serde(skip)]
    pub weighted_stacks: WeightedStacks,
    pub tables: Vec<CategoryTable>,
    pub graphs: Vec<GraphSummary>,
    pub graph_nodes: Vec<NodeSummary>,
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

fn notes(sweep: &Sweep<'_>, trace: &SpanCollector, steady: &SteadyState, job: &Job) -> Vec<String> {
    let not_found = format!(
        "{} pieces of device work begin before their launch, or too long after it to be joined",
        sweep.launches_not_found
    );
    let early = format!(
        "the GPU's clock is behind the host's, and puts {} before the launch",
        counted(sweep.early_count, "device slice")
    );
    let untimed = format!(
        "{} untimed, so the tables lack their work",
        match trace.graphs.untimed_replays {
            1 => "one replay of a graph is".to_owned(),
            count => format!("{count} replays of graphs are"),
        }
    );
    let notes = [
        (trace.graphs.untimed_replays > 0, &*untimed),
        (
            trace.graphs.overflowed,
            "there are too many graphs, nodes or layers: the later ones are left out of their tables",
        ),
        (
            trace.stacks.overflowed(),
            "there are too many stacks: the later ones count as none",
        ),
        (
            trace.names.overflowed,
            "there are too many names: the later ones are counted as (other names)",
        ),
        (
            sweep.tree.as_ref().is_some_and(|tree| tree.overflowed),
            "the tree is too large or deep: some slices are left out of it",
        ),
        (
            sweep.memory.overflowed,
            "there are too many live allocations to list them all; the totals include them",
        ),
        (
            trace.pauses.overflowed,
            "there are too many pauses: some count as idle time",
        ),
        (
            steady.has_too_many_steps,
            "there are too many steps: the later ones are left out of the findings",
        ),
        (sweep.launches_not_found > 0, &not_found),
        (sweep.early_count > 0, &early),
    ];
    let met = notes
        .into_iter()
        .chain(job.notes().map(|(met, note)| (met, note as &str)))
        .filter(|(met, _)| *met);
    met.map(|(_, note)| note.to_owned()).collect()
}

impl Summary {
    /// `progress` hears now and then how many slices are done, and of how many.
    pub(crate) fn new(
        mut trace: SpanCollector,
        options: SummaryOptions<'_>,
        progress: &mut dyn FnMut(u64, u64),
    ) -> io::Result<Self> {
        let spans = trace.take_spans()?;
        let job = Job::new(std::mem::take(&mut trace.collectives), &trace.table)?;
        let SpanCollector { names, table, .. } = &trace;
        let mut sweep = Sweep::new(&trace, options.gaps, options.tree);
        trace.sweep(spans, progress, |span| sweep.visit(span))?;
        sweep.finish()?;

        let mut gpus: Vec<_> = (sweep.gpus.iter().zip(0..))
            .filter_map(|(gpu, device)| gpu.summary(device, table))
            .collect();
        gpus.sort_by_key(|gpu| (gpu.process.rank, gpu.process.pid, gpu.gpu));
        let ranks = ranks::compare(&gpus, table, &sweep.collective_ns);
        let view = JobView {
            trace: &trace,
            sweep: &sweep,
            gpus: &gpus,
            ranks: &ranks,
            job: &job,
        };
        let straggler = view.straggler()?;
        let mut steady = SteadyState::new(&view, straggler, options)?;
        let (hangs, urgent) = findings::hangs(&job, &trace);
        steady.healthy &= hangs.is_empty();
        steady.findings.splice(..0, urgent);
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
            origin_ns: start,
            start_ns: start,
            duration_ns: end - start,
            processes,
            gpus,
            idle: sweep.idle.totals(names, &sweep.host.places),
            gaps: sweep.idle.longest(names, &sweep.host.places, table),
            straggler,
            ranks,
            memory: sweep.memory.summaries(&trace),
            failed_calls: trace.failures.list(),
            gpu_time_by_line: sweep.origins.by_line(&trace, &sweep.host.places),
            gpu_time_by_operator: sweep.origins.by_operator(&trace, &sweep.host.places),
            weighted_stacks: match options.weighted_stacks {
                true => sweep.origins.weighted_stacks(&trace, &sweep.host.places),
                false => WeightedStacks::new(),
            },
            tables: tables::flat(&trace),
            graphs: trace.graphs.summaries(table),
            graph_nodes: trace.graphs.node_summaries(table, names),
            notes: notes(&sweep, &trace, &steady, &job),
            collectives: job.rows,
            hangs,
            tree: sweep.tree.map(|tree| tree.branches(names)),
            steady,
        })
    }
}
