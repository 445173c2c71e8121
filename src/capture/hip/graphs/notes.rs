//! What only the making of a node shows. HIP keeps no ranges, and tells neither a plain copy's size
//! nor the order in which nodes were made.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::capture::graphs::{Layers, NodeWork};
use crate::spool::record::StackId;

/// Further nodes have no layers, their copies no size, and they count in an order that HIP gives.
const MAX_NOTES: usize = 1 << 20;

#[derive(Clone)]
pub(super) struct Note {
    /// They count up as nodes are made.
    pub(super) serial: u64,
    /// In place of what the node says of itself.
    pub(super) work: Option<NodeWork>,
    pub(super) layers: Option<Arc<Layers>>,
    pub(super) stack: Option<StackId>,
    /// HIP's id of the capture that made the node.
    pub(super) capture: Option<u64>,
}

/// A node may take the address of one that is gone. So each new node must get a note.
#[derive(Default)]
pub(super) struct Notes {
    /// With the graph that the node is freed with.
    by_node: FxHashMap<u64, (u64, Note)>,
    nodes_by_graph: FxHashMap<u64, Vec<u64>>,
    listed: usize,
    made: u64,
    /// Those of the node that was captured last, which the next one mostly shares.
    pub(super) last_layers: Option<Arc<Layers>>,
}

impl Notes {
    pub(super) fn get(&self, node: u64) -> Option<&Note> {
        self.by_node.get(&node).map(|(_, note)| note)
    }

    pub(super) fn graph_of(&self, node: u64) -> Option<u64> {
        self.by_node.get(&node).map(|(graph, _)| *graph)
    }

    /// For a node that has just been made.
    pub(super) fn new_note(&mut self) -> Note {
        self.made += 1;
        Note {
            serial: self.made,
            work: None,
            layers: None,
            stack: None,
            capture: None,
        }
    }

    pub(super) fn set(&mut self, graph: u64, node: u64, note: Option<Note>) {
        let is_listed = self.by_node.remove(&node).is_some_and(|old| old.0 == graph);
        let Some(note) = note.filter(|_| is_listed || self.listed < MAX_NOTES) else {
            return;
        };
        self.by_node.insert(node, (graph, note));
        if !is_listed {
            self.nodes_by_graph.entry(graph).or_default().push(node);
            self.listed += 1;
        }
    }

    pub(super) fn forget_graph(&mut self, graph: u64) {
        for node in self.nodes_by_graph.remove(&graph).unwrap_or_default() {
            self.listed -= 1;
            if self.graph_of(node) == Some(graph) {
                self.by_node.remove(&node);
            }
        }
    }
}
