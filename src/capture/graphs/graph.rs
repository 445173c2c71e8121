//! What we know of a graph: its nodes and edges, with those of its child graphs in their places.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Layers;
use crate::capture::pointers::Direction;
use crate::spool::record::{Name, StackId};

/// In work-items.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Shape {
    pub(crate) grid: [u32; 3],
    pub(crate) workgroup: [u32; 3],
}

/// What a node has the device do. `None` is what we do not know.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum NodeWork {
    Nothing,
    Kernel {
        name: Option<Name>,
        shape: Option<Shape>,
        dynamic_lds_bytes: Option<u32>,
    },
    Copy {
        direction: Option<Direction>,
        bytes: Option<u64>,
    },
    Fill {
        bytes: Option<u64>,
    },
}

impl NodeWork {
    pub(crate) const UNKNOWN_COPY: Self = Self::Copy {
        direction: None,
        bytes: None,
    };

    pub(crate) fn bytes(self) -> Option<u64> {
        match self {
            Self::Copy { bytes, .. } | Self::Fill { bytes } => bytes,
            Self::Nothing | Self::Kernel { .. } => None,
        }
    }
}

#[derive(Clone)]
pub(crate) struct Node {
    pub(crate) work: NodeWork,
    pub(crate) layers: Option<Arc<Layers>>,
    /// That of the call that was captured.
    pub(crate) stack: Option<StackId>,
    /// Where the child graph that has this node begins, plus one. Two children may be copies of one
    /// graph, with the same ranges.
    pub(super) child: u32,
    pub(super) is_enabled: bool,
}

impl Node {
    pub(crate) fn new(work: NodeWork, layers: Option<Arc<Layers>>) -> Self {
        Self {
            work,
            layers,
            stack: None,
            child: 0,
            is_enabled: true,
        }
    }
}

/// What one `hipGraphNode_t` stands for: a node, or all those of a child graph.
struct Member {
    nodes: Range<u32>,
    /// The nodes that come after none of the others, and before none.
    first: Vec<u32>,
    last: Vec<u32>,
}

/// A node's index is its `graph_node`.
#[derive(Default)]
pub(crate) struct Graph {
    pub(super) nodes: Vec<Node>,
    pub(super) edges: Vec<(u32, u32)>,
    /// By handle, the index of a node that is no child graph.
    plain: FxHashMap<u64, u32>,
    children: FxHashMap<u64, Member>,
}

impl Graph {
    pub(crate) fn len(&self) -> usize {
        self.nodes.len()
    }

    pub(crate) fn add_node(&mut self, handle: u64, node: Node) {
        self.plain.insert(handle, self.len() as u32);
        self.nodes.push(node);
    }

    pub(crate) fn add_child(&mut self, handle: u64, child: Self) {
        if child.nodes.is_empty() {
            // The order of its neighbours leads through it.
            return self.add_node(handle, Node::new(NodeWork::Nothing, None));
        }
        let base = self.len() as u32;
        let mut is_first = vec![true; child.len()];
        let mut is_last = is_first.clone();
        for &(from, to) in &child.edges {
            is_last[from as usize] = false;
            is_first[to as usize] = false;
            self.edges.push((base + from, base + to));
        }
        let chosen = |flags: Vec<bool>| {
            let indices = (base..).zip(flags);
            indices
                .filter_map(|(index, is_set)| is_set.then_some(index))
                .collect()
        };
        let member = Member {
            nodes: base..base + child.len() as u32,
            first: chosen(is_first),
            last: chosen(is_last),
        };
        self.children.insert(handle, member);
        self.nodes.extend(child.nodes.into_iter().map(|node| Node {
            child: base + node.child.max(1),
            ..node
        }));
    }

    /// `None` if either handle is unknown.
    pub(crate) fn add_edge(&mut self, from: u64, to: u64) -> Option<()> {
        let ends = |handle, of_child: fn(&Member) -> &[u32]| match self.plain.get(&handle) {
            Some(index) => Some(std::slice::from_ref(index)),
            None => self.children.get(&handle).map(of_child),
        };
        let (last, first) = (ends(from, |it| &it.last)?, ends(to, |it| &it.first)?);
        for &from in last {
            self.edges.extend(first.iter().map(|&to| (from, to)));
        }
        Some(())
    }

    /// Whether no node comes before two or after two, and all are connected.
    pub(crate) fn is_chain(&self) -> bool {
        let mut degrees = vec![[0u32; 2]; self.len()];
        for &(from, to) in &self.edges {
            degrees[from as usize][0] += 1;
            degrees[to as usize][1] += 1;
        }
        self.edges.len() + 1 == self.len().max(1) && degrees.as_flattened().iter().all(|&it| it < 2)
    }

    fn node_mut(&mut self, handle: u64) -> Option<&mut Node> {
        self.nodes.get_mut(*self.plain.get(&handle)? as usize)
    }

    /// Each change says whether it made a difference, or gives `None` if we cannot follow it.
    pub(crate) fn set_work(&mut self, handle: u64, work: NodeWork) -> Option<bool> {
        Some(std::mem::replace(&mut self.node_mut(handle)?.work, work) != work)
    }

    pub(crate) fn set_enabled(&mut self, handle: u64, is_enabled: bool) -> Option<bool> {
        Some(std::mem::replace(&mut self.node_mut(handle)?.is_enabled, is_enabled) != is_enabled)
    }

    /// Takes the work and layers of a graph of the same form. The handles stay the first graph's.
    pub(crate) fn update(&mut self, new: Self) -> Option<bool> {
        self.replace(0..self.len() as u32, new)
    }

    pub(crate) fn update_child(&mut self, handle: u64, new: Self) -> Option<bool> {
        self.replace(self.children.get(&handle)?.nodes.clone(), new)
    }

    fn replace(&mut self, old: Range<u32>, mut new: Self) -> Option<bool> {
        let inside =
            (self.edges.iter()).filter(|(from, to)| old.contains(from) && old.contains(to));
        let mut edges: Vec<_> = inside
            .map(|(from, to)| (from - old.start, to - old.start))
            .collect();
        edges.sort_unstable();
        new.edges.sort_unstable();
        if old.len() != new.len() || edges != new.edges {
            return None;
        }
        let mut has_changed = false;
        for (node, new) in self.nodes[old.start as usize..].iter_mut().zip(new.nodes) {
            has_changed |= node.work != new.work || node.layers.is_some() || new.layers.is_some();
            has_changed |= node.stack != new.stack;
            node.stack = new.stack;
            node.work = new.work;
            node.layers = new.layers;
        }
        Some(has_changed)
    }
}
