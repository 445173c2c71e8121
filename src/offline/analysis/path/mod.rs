//! The critical path: the chain of things, each waiting for the one before, that ends last.

mod annotate;
mod graph;
mod node;
mod order;
#[cfg(test)]
mod tests;
mod thread;

use std::cmp::Reverse;
use std::io;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::names::{NameId, SliceNames};
use super::process_name::ProcessName;
use super::units::share;
use super::{JSON_VERSION, SpanCollector};
use crate::event::track_table::TrackTable;
pub(crate) use annotate::Annotator;
use graph::Graph;
pub(crate) use node::Activity;
use node::{NodeId, Nodes, PathNode};

/// The category of the slices that show the path in a trace.
pub(super) const CATEGORY: &str = "critical_path";

pub(crate) struct CriticalPath {
    names: SliceNames,
    table: TrackTable,
    /// Nodes that tile the path's time, the last first.
    steps: Nodes,
    /// The busy time of the busiest GPU.
    gpu_busy_ns: u64,
}

/// Its fields are the keys of the JSON output.
#[derive(Debug, Serialize)]
pub(crate) struct PathSummary {
    version: u32,
    pub start_ns: u64,
    pub duration_ns: u64,
    /// How long the busiest GPU was busy, on the path or not.
    pub gpu_busy_ns: u64,
    /// They add up to the duration.
    pub rows: Vec<PathRow>,
    pub synchronizations: Vec<SynchronizationCost>,
    /// Why the path may be wrong.
    pub doubt: Option<String>,
}

#[derive(Debug, Serialize)]
pub(crate) struct PathRow {
    pub process: ProcessName,
    pub kind: Activity,
    /// None for untraced time.
    pub name: Option<String>,
    pub steps: u64,
    pub total_ns: u64,
}

/// A call at which the path leaves the GPU for the host, and later returns.
#[derive(Debug, PartialEq, Serialize)]
pub(crate) struct SynchronizationCost {
    pub name: String,
    pub count: u64,
    /// The time until the path is on a GPU again, as far as it would have fitted into the wait.
    pub cost_ns: u64,
}

/// Follows the nodes back from the last, and cuts each off where the next begins.
fn walk_back(nodes: &mut Nodes, last: Option<NodeId>, trace: &SpanCollector) -> io::Result<Nodes> {
    let mut steps = Nodes::default();
    let mut add = |mut step: PathNode| {
        // Work that was launched before a pause runs on in it. Of the host, nothing is known then.
        if !step.activity.is_device_work() && step.start < step.end {
            let process = trace.table.get(step.track).process;
            for pause in trace.pauses.within(process, &(step.start..step.end)).rev() {
                if pause.end < step.end {
                    steps.push(&PathNode {
                        start: pause.end,
                        waited: 0,
                        ..step
                    })?;
                }
                step.end = pause.start;
            }
        }
        if step.start < step.end || step.activity == Activity::Synchronization {
            steps.push(&step)?;
        }
        io::Result::Ok(())
    };
    let mut next: Option<PathNode> = None;
    let mut at = last;
    // Collectives with absurd times could close a circle.
    for _ in 0..nodes.len() {
        let Some(id) = at else { break };
        let mut node = nodes.get(id)?;
        if let Some(next) = next {
            node.end = node.end.min(next.start);
            node.start = node.start.min(node.end);
            if node.end < next.start {
                let (activity, name) = if next.activity.is_device_work() {
                    (Activity::Queued, next.name)
                } else {
                    (Activity::Untraced, None)
                };
                let between = PathNode {
                    start: node.end,
                    end: next.start,
                    activity,
                    name,
                    ..next
                };
                add(between)?;
            }
        }
        add(node)?;
        next = Some(node);
        at = node.after;
    }
    Ok(steps)
}

impl CriticalPath {
    /// `progress` hears now and then how many slices are done, and of how many.
    pub(crate) fn new(
        mut trace: SpanCollector,
        progress: &mut dyn FnMut(u64, u64),
    ) -> io::Result<Self> {
        let spans = trace.take_spans()?;
        let mut graph = Graph::new(&trace.names, &trace.table);
        trace.sweep(spans, progress, |span| graph.visit(span))?;
        let gpu_busy_ns = graph.gpu_busy_ns();
        let (mut nodes, last) = graph.finish()?;
        Ok(Self {
            steps: walk_back(&mut nodes, last, &trace)?,
            gpu_busy_ns,
            names: trace.names,
            table: trace.table,
        })
    }

    pub(crate) fn summary(&mut self) -> io::Result<PathSummary> {
        let mut rows = FxHashMap::<_, (u64, u64)>::default();
        let mut synchronizations = FxHashMap::<NameId, (u64, u64)>::default();
        let mut start_ns = 0;
        let mut duration_ns = 0;
        // The length of the path from the next work on.
        let mut next_work = None;
        for index in 0..self.steps.len() {
            let step = self.steps.get(index)?;
            let duration = step.end - step.start;
            start_ns = step.start;
            duration_ns += duration;
            if duration > 0 {
                let process = self.table.get(step.track).process;
                let name = step.name.map(|name| self.names[name].family);
                let row = rows.entry((process, step.activity, name)).or_default();
                *row = (row.0 + duration, row.1 + 1);
            }
            if step.activity.is_device_work() {
                next_work = Some(duration_ns);
            } else if let (Activity::Synchronization, Some(name), Some(next_work)) =
                (step.activity, step.name, next_work)
            {
                let total = synchronizations.entry(name).or_default();
                let cost = step.waited.min(duration_ns - next_work);
                *total = (total.0.saturating_add(cost), total.1 + 1);
            }
        }
        let row =
            |((process, kind, name), (total_ns, steps)): ((usize, _, Option<_>), _)| PathRow {
                process: ProcessName::of(&self.table.processes[process]),
                kind,
                name: name.map(|name| self.names.family_text(name)),
                steps,
                total_ns,
            };
        let synchronization = |(name, (cost_ns, count))| SynchronizationCost {
            name: self.names.text(name),
            count,
            cost_ns,
        };
        let rows: Vec<_> = largest_first(rows).map(row).collect();
        Ok(PathSummary {
            doubt: doubt(&rows, duration_ns, self.gpu_busy_ns),
            gpu_busy_ns: self.gpu_busy_ns,
            version: JSON_VERSION,
            start_ns,
            duration_ns,
            rows,
            synchronizations: largest_first(synchronizations)
                .map(synchronization)
                .collect(),
        })
    }
}

/// A path on the host, beside a busy GPU, is what a wait that the trace does not show looks like.
fn doubt(rows: &[PathRow], duration: u64, gpu_busy: u64) -> Option<String> {
    let on_gpu = rows.iter().filter(|row| row.kind.is_device_work());
    let beside_path = gpu_busy.saturating_sub(on_gpu.map(|row| row.total_ns).sum());
    (beside_path > duration / 4).then(|| {
        format!(
            "But a GPU was busy for {} of that time. The path is right only if the host did work of its own meanwhile, and did not wait in a way that the trace does not show. Ranges around the host's work, or --hsa-trace, would tell.",
            share(gpu_busy.min(duration), duration)
        )
    })
}

fn largest_first<K: Ord + Copy>(
    totals: FxHashMap<K, (u64, u64)>,
) -> impl Iterator<Item = (K, (u64, u64))> {
    let mut totals: Vec<_> = totals.into_iter().collect();
    totals.sort_by_key(|&(key, (time, _))| (Reverse(time), key));
    totals.into_iter()
}
