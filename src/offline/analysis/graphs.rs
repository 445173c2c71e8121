//! The replays of each graph, and the time of each of its nodes.

use std::cmp::Reverse;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::distribution::{Distribution, Statistics};
use super::names::{NameId, Side, SliceNames};
use super::process_name::ProcessName;
use crate::event::track_table::TrackTable;
use crate::event::{Slice, Value, argument, category};

const MAX_GRAPHS: usize = 1 << 13;
const MAX_NODES: usize = 1 << 17;
const MAX_LAYER_BYTES: usize = 4 << 20;

/// A list of layers, outermost first. The default is the empty one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct LayersId(pub u16);

/// A process, and a `graph_id`.
type GraphKey = (usize, u64);

#[derive(Default)]
struct GraphTotals {
    replays: Distribution,
    untimed_replays: u64,
    /// A track that its work has run on.
    track: Option<u32>,
}

/// An update may give a node another kernel or other layers, and then it has another row.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct NodeKey {
    graph: GraphKey,
    node: u64,
    name: NameId,
    layers: LayersId,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub(crate) struct NodeTotals {
    pub count: u64,
    pub total_ns: u64,
    pub max_ns: u64,
}

#[derive(Default)]
pub(super) struct Graphs {
    graphs: FxHashMap<GraphKey, GraphTotals>,
    nodes: FxHashMap<NodeKey, NodeTotals>,
    layer_ids: FxHashMap<Box<str>, LayersId>,
    /// By [`LayersId`], less one.
    layers: Vec<Box<[NameId]>>,
    layer_bytes: usize,
    pub untimed_replays: u64,
    /// Some graphs, nodes or layers were past the limits.
    pub overflowed: bool,
}

#[derive(Debug, Serialize)]
pub(crate) struct GraphSummary {
    pub process: ProcessName,
    pub graph_id: u64,
    /// Of those that were timed, from the start of their first work to the end of their last.
    pub replays: Statistics,
    pub untimed_replays: u64,
}

#[derive(Debug, Serialize)]
pub(crate) struct NodeSummary {
    pub process: ProcessName,
    pub graph_id: u64,
    pub graph_node: u64,
    #[serde(serialize_with = "super::names::as_text")]
    pub name: Rc<str>,
    #[serde(serialize_with = "super::names::as_text")]
    pub category: Rc<str>,
    pub layers: Vec<String>,
    #[serde(flatten)]
    pub totals: NodeTotals,
}

fn graph_id(slice: &Slice<'_>) -> Option<u64> {
    slice.arg(argument::GRAPH_ID)?.as_u64()
}

impl Graphs {
    fn graph(&mut self, key: GraphKey) -> Option<&mut GraphTotals> {
        let fits = self.graphs.len() < MAX_GRAPHS || self.graphs.contains_key(&key);
        self.overflowed |= !fits;
        fits.then(|| self.graphs.entry(key).or_default())
    }

    /// Takes a slice of the category `graph_replay`.
    pub fn add_replay(&mut self, process: usize, slice: &Slice<'_>) {
        if let Some(graph) = graph_id(slice).and_then(|id| self.graph((process, id))) {
            graph.replays.add(slice.duration);
        }
    }

    /// Takes a graph's launch. If it is untimed, gives its graph.
    pub fn add_launch(&mut self, process: usize, slice: &Slice<'_>) -> Option<u64> {
        let is_untimed =
            slice.arg(argument::UNTIMED).is_some() && slice.arg(argument::ERROR).is_none();
        let id = graph_id(slice).filter(|_| is_untimed)?;
        self.untimed_replays += 1;
        if let Some(graph) = self.graph((process, id)) {
            graph.untimed_replays += 1;
        }
        Some(id)
    }

    /// Takes a kernel or copy, and gives its layers.
    #[inline]
    pub fn add_work(
        &mut self,
        (process, track): (usize, u32),
        slice: &Slice<'_>,
        name: NameId,
        names: &mut SliceNames,
    ) -> LayersId {
        let Some(id) = graph_id(slice) else {
            return LayersId::default();
        };
        if let Some(graph) = self.graph((process, id)) {
            graph.track.get_or_insert(track);
        }
        let layers = match slice.arg(argument::GRAPH_LAYER) {
            Some(Value::Text(text)) => self.layers_id(text, names),
            _ => LayersId::default(),
        };
        if let Some(node) = slice.arg(argument::GRAPH_NODE).and_then(Value::as_u64) {
            let key = NodeKey {
                graph: (process, id),
                node,
                name,
                layers,
            };
            if self.nodes.len() < MAX_NODES || self.nodes.contains_key(&key) {
                let totals = self.nodes.entry(key).or_default();
                totals.count += 1;
                totals.total_ns = totals.total_ns.saturating_add(slice.duration);
                totals.max_ns = totals.max_ns.max(slice.duration);
            } else {
                self.overflowed = true;
            }
        }
        layers
    }

    fn layers_id(&mut self, text: &str, names: &mut SliceNames) -> LayersId {
        if let Some(&id) = self.layer_ids.get(text) {
            return id;
        }
        let fits = self.layer_bytes + text.len() <= MAX_LAYER_BYTES;
        let Some(id) = u16::try_from(self.layers.len() + 1).ok().filter(|_| fits) else {
            self.overflowed = true;
            return LayersId::default();
        };
        let name = |line| names.id(Side::Host, category::MARKER_PROJECTION, line);
        self.layers.push(text.split('\n').map(name).collect());
        self.layer_ids.insert(text.into(), LayersId(id));
        self.layer_bytes += text.len();
        LayersId(id)
    }

    pub fn layers(&self, id: LayersId) -> &[NameId] {
        let index = usize::from(id.0).checked_sub(1);
        index.map_or(&[], |index| &self.layers[index])
    }

    /// A track that the graph's work has run on.
    pub fn track_of(&self, graph: GraphKey) -> Option<u32> {
        self.graphs.get(&graph)?.track
    }

    /// The one with the most time first.
    pub fn summaries(&self, table: &TrackTable) -> Vec<GraphSummary> {
        let summary = |(&(process, graph_id), totals): (&GraphKey, &GraphTotals)| GraphSummary {
            process: ProcessName::of(&table.processes[process]),
            graph_id,
            replays: totals.replays.statistics(),
            untimed_replays: totals.untimed_replays,
        };
        let mut all: Vec<_> = self.graphs.iter().map(summary).collect();
        all.sort_by_key(|it| (Reverse(it.replays.total_ns), it.process.pid, it.graph_id));
        all
    }

    /// As [`Graphs::summaries`].
    pub fn node_summaries(&self, table: &TrackTable, names: &SliceNames) -> Vec<NodeSummary> {
        let mut all: Vec<_> = self.nodes.iter().collect();
        all.sort_by_key(|&(key, totals)| (Reverse(totals.total_ns), key));
        let summary = |(key, &totals): (&NodeKey, &NodeTotals)| NodeSummary {
            process: ProcessName::of(&table.processes[key.graph.0]),
            graph_id: key.graph.1,
            graph_node: key.node,
            name: Rc::clone(&names[key.name].text),
            category: Rc::clone(&names[key.name].category),
            layers: (self.layers(key.layers).iter().map(|&id| names.text(id))).collect(),
            totals,
        };
        all.into_iter().map(summary).collect()
    }
}
