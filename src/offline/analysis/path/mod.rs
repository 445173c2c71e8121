//! The critical path: the chain of things, each waiting for the one before, that ends last.

mod annotate;
mod graph;
mod node;
mod order;
mod store;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::io;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::names::{NameId, SliceNames};
use super::process_name::ProcessName;
use super::{JSON_VERSION, SpanCollector};
use crate::event::track_table::TrackTable;
pub(crate) use annotate::Annotator;
use graph::Graph;
pub(crate) use node::Activity;
use node::{NodeId, PathNode};
use store::Store;

/// The category of the slices that show the path in a trace.
pub(super) const CATEGORY: &str = "critical_path";

pub(crate) struct CriticalPath {
    names: SliceNames,
    table: TrackTable,
    /// Nodes that tile the path's time, the last first.
    steps: Store,
}

/// Its fields are the keys of the JSON output.
#[derive(Debug, Serialize)]
pub(crate) struct PathSummary {
    version: u32,
    pub start_ns: u64,
    pub duration_ns: u64,
    /// They add up to the duration.
    pub rows: Vec<PathRow>,
    pub synchronizations: Vec<SynchronizationCost>,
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
fn walk_back(nodes: &mut Store, last: Option<NodeId>) -> io::Result<Store> {
    let mut steps = Store::default();
    let mut next: Option<PathNode> = None;
    let mut at = last;
    // Collectives with absurd times could close a circle.
    for _ in 0..nodes.len() {
        let Some(id) = at else { break };
        let mut node = PathNode::unpack(&nodes.get(id)?);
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
                steps.push(between.pack())?;
            }
        }
        if node.start < node.end || node.activity == Activity::Synchronization {
            steps.push(node.pack())?;
        }
        next = Some(node);
        at = node.after;
    }
    Ok(steps)
}

impl CriticalPath {
    /// `progress` hears now and then how many slices are done, and of how many.
    pub(crate) fn new(
        trace: SpanCollector,
        progress: &mut dyn FnMut(u64, u64),
    ) -> io::Result<Self> {
        let mut graph = Graph::new(&trace.names, &trace.table);
        trace.spans.sweep(progress, |span| graph.visit(span))?;
        let (mut nodes, last) = graph.finish()?;
        Ok(Self {
            steps: walk_back(&mut nodes, last)?,
            names: trace.names,
            table: trace.table,
        })
    }

    pub(crate) fn summary(&mut self) -> io::Result<PathSummary> {
        let mut rows = FxHashMap::<_, (u64, u64)>::default();
        let mut synchronizations = FxHashMap::<NameId, (u64, u64)>::default();
        let mut start_ns = 0;
        let mut duration_ns = 0;
        let mut next_work = None;
        for index in 0..self.steps.len() {
            let step = PathNode::unpack(&self.steps.get(index)?);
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
                next_work = Some(step.start);
            } else if let (Activity::Synchronization, Some(name), Some(next_work)) =
                (step.activity, step.name, next_work)
            {
                let total = synchronizations.entry(name).or_default();
                let cost = step.waited.min(next_work - step.start);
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
        Ok(PathSummary {
            version: JSON_VERSION,
            start_ns,
            duration_ns,
            rows: largest_first(rows).map(row).collect(),
            synchronizations: largest_first(synchronizations)
                .map(synchronization)
                .collect(),
        })
    }
}

fn largest_first<K: Ord + Copy>(
    totals: FxHashMap<K, (u64, u64)>,
) -> impl Iterator<Item = (K, (u64, u64))> {
    let mut totals: Vec<_> = totals.into_iter().collect();
    totals.sort_by_key(|&(key, (time, _))| (Reverse(time), key));
    totals.into_iter()
}
