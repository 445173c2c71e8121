//! Asks HIP about a graph's nodes and edges.

use std::ffi::c_int;
use std::ptr::null_mut;

use super::notes::{Note, Notes};
use super::parameters::{FillParameters, KernelParameters, NodeParameters, node_type};
use crate::capture::graphs::{Graph, Layers, Node, NodeWork};
use crate::capture::hip::Hip;
use crate::capture::hip::results::SUCCESS;
use crate::sys::library::Library;

/// The nodes of a graph that is larger, or has its children deeper, get no numbers.
const MAX_NODES: usize = 1 << 18;
const MAX_NESTING: usize = 16;
const CAPTURE_IS_ACTIVE: c_int = 1;

/// Stores something about a node.
type Get<T> = unsafe extern "C" fn(node: u64, out: *mut T) -> c_int;

pub(super) struct GraphFunctions {
    nodes: unsafe extern "C" fn(graph: u64, nodes: *mut u64, count: *mut usize) -> c_int,
    edges:
        unsafe extern "C" fn(graph: u64, from: *mut u64, to: *mut u64, count: *mut usize) -> c_int,
    node_type: Get<c_int>,
    kernel: Get<KernelParameters>,
    fill: Get<FillParameters>,
    child: Get<u64>,
    capture: unsafe extern "C" fn(
        stream: u64,
        status: *mut c_int,
        id: *mut u64,
        graph: *mut u64,
        last_nodes: *mut *const u64,
        count: *mut usize,
    ) -> c_int,
}

impl GraphFunctions {
    pub(super) fn new(library: &Library) -> Option<Self> {
        // SAFETY: those are the functions' types in every version.
        unsafe {
            Some(Self {
                nodes: library.function(c"hipGraphGetNodes")?,
                edges: library.function(c"hipGraphGetEdges")?,
                node_type: library.function(c"hipGraphNodeGetType")?,
                kernel: library.function(c"hipGraphKernelNodeGetParams")?,
                fill: library.function(c"hipGraphMemsetNodeGetParams")?,
                child: library.function(c"hipGraphChildGraphNodeGetGraph")?,
                capture: library.function(c"hipStreamGetCaptureInfo_v2")?,
            })
        }
    }
}

/// It may be given only handles that HIP has just confirmed.
pub(super) struct Reader<'a> {
    hip: &'a Hip,
    functions: &'a GraphFunctions,
    notes: &'a mut Notes,
    nodes_left: usize,
}

fn get<T: Default>(function: Get<T>, node: u64) -> Option<T> {
    let mut value = T::default();
    // SAFETY: the node is alive, and the pointer is to room for what the function stores.
    (unsafe { function(node, &mut value) } == SUCCESS).then_some(value)
}

impl<'a> Reader<'a> {
    pub(super) fn new(hip: &'a Hip, functions: &'a GraphFunctions, notes: &'a mut Notes) -> Self {
        Self {
            hip,
            functions,
            notes,
            nodes_left: MAX_NODES,
        }
    }

    /// Each after those that it depends on.
    fn nodes(&mut self, graph: u64, nesting: usize) -> Option<Vec<u64>> {
        let mut count = 0;
        // SAFETY: the graph is alive, and without a list HIP only counts.
        let status = unsafe { (self.functions.nodes)(graph, null_mut(), &mut count) };
        self.nodes_left = self.nodes_left.checked_sub(count)?;
        let mut nodes = vec![0; count];
        // SAFETY: the list has room for that many.
        let mut list = || unsafe { (self.functions.nodes)(graph, nodes.as_mut_ptr(), &mut count) };
        let is_read = status == SUCCESS && nesting <= MAX_NESTING && list() == SUCCESS;
        is_read.then_some(nodes)
    }

    fn edges(&self, graph: u64) -> Option<impl Iterator<Item = (u64, u64)> + use<>> {
        let edges = self.functions.edges;
        let mut count = 0;
        // SAFETY: the graph is alive, and without lists HIP only counts.
        let mut status = unsafe { edges(graph, null_mut(), null_mut(), &mut count) };
        let (mut from, mut to) = (vec![0; count], vec![0; count]);
        if status == SUCCESS && count > 0 {
            // SAFETY: the lists have room for that many.
            status = unsafe { edges(graph, from.as_mut_ptr(), to.as_mut_ptr(), &mut count) };
        }
        (status == SUCCESS).then(|| from.into_iter().zip(to))
    }

    /// The node's own graph, if it is a child graph.
    fn child_of(&self, node: u64) -> Option<u64> {
        let is_child = get(self.functions.node_type, node)? == node_type::GRAPH;
        is_child.then(|| get(self.functions.child, node))?
    }

    pub(super) fn graph(&mut self, graph: u64) -> Option<Graph> {
        self.nested_graph(graph, 0)
    }

    fn nested_graph(&mut self, handle: u64, nesting: usize) -> Option<Graph> {
        let functions = self.functions;
        let mut graph = Graph::default();
        let listed = self.nodes(handle, nesting)?;
        // A node that we did not see made stays behind the one that HIP lists before it.
        let mut serial = 0;
        let with_note = |node| {
            let note = self.notes.get(node).cloned();
            serial = note.as_ref().map_or(serial, |note| note.serial);
            (serial, node, note)
        };
        let mut nodes: Vec<_> = listed.into_iter().map(with_note).collect();
        nodes.sort_by_key(|(serial, ..)| *serial);
        for (_, node, note) in nodes {
            let own = match get(functions.node_type, node)? {
                node_type::KERNEL => get(functions.kernel, node)?.work(self.hip),
                node_type::FILL => get(functions.fill, node)?.work(),
                node_type::COPY | node_type::COPY_FROM_SYMBOL | node_type::COPY_TO_SYMBOL => {
                    NodeWork::UNKNOWN_COPY
                }
                node_type::GRAPH => {
                    let child = self.nested_graph(get(functions.child, node)?, nesting + 1)?;
                    graph.add_child(node, child);
                    continue;
                }
                _ => NodeWork::Nothing,
            };
            let is_alike =
                |noted: &NodeWork| std::mem::discriminant(noted) == std::mem::discriminant(&own);
            let (noted, layers, stack) =
                note.map_or((None, None, None), |it| (it.work, it.layers, it.stack));
            let mut described = Node::new(noted.filter(is_alike).unwrap_or(own), layers);
            described.stack = stack;
            graph.add_node(node, described);
        }
        for (from, to) in self.edges(handle)? {
            graph.add_edge(from, to)?;
        }
        Some(graph)
    }

    /// `None` if the stream is not being captured. `work` is that of the call that has just ended.
    pub(super) fn note_captured(
        &mut self,
        stream: u64,
        work: impl FnOnce() -> Option<NodeWork>,
    ) -> Option<()> {
        let (mut status, mut capture, mut graph, mut count) = (0, 0, 0, 0);
        let mut last = std::ptr::null();
        // SAFETY: the stream is alive, and the pointers are to room for the results.
        let result = unsafe {
            (self.functions.capture)(
                stream,
                &mut status,
                &mut capture,
                &mut graph,
                &mut last,
                &mut count,
            )
        };
        if result != SUCCESS || status != CAPTURE_IS_ACTIVE {
            return None;
        }
        // SAFETY: HIP lends that many nodes until the stream's next call.
        let node = (count == 1).then(|| unsafe { last.read() });
        // A call that had nothing to do has made no node.
        let is_new =
            |node: &u64| (self.notes.get(*node)).is_none_or(|it| it.capture != Some(capture));
        if let Some(node) = node.filter(is_new) {
            let layers = Layers::open_now(self.notes.last_layers.as_ref());
            self.notes.last_layers.clone_from(&layers);
            let note = Note {
                work: work(),
                layers,
                stack: self.hip.session.stack(),
                capture: Some(capture),
                ..self.notes.new_note()
            };
            self.notes.set(graph, node, Some(note));
        }
        Some(())
    }

    pub(super) fn note_added(
        &mut self,
        graph: u64,
        node: u64,
        parameters: NodeParameters,
    ) -> Option<()> {
        let mut note = self.notes.new_note();
        if let NodeParameters::Work(copy @ NodeWork::Copy { .. }) = parameters {
            note.work = Some(copy);
        }
        self.notes.set(graph, node, Some(note));
        let NodeParameters::Child(original) = parameters else {
            return Some(());
        };
        self.copy_notes(original, self.child_of(node)?, graph, 0)
    }

    pub(super) fn note_changed(&mut self, node: u64, parameters: NodeParameters) -> Option<()> {
        // A node without a note tells the truth of itself, or is a copy that we know nothing of.
        let graph = self.notes.graph_of(node)?;
        let NodeParameters::Work(work) = parameters else {
            return None;
        };
        let note = Note {
            work: Some(work),
            ..self.notes.get(node)?.clone()
        };
        self.notes.set(graph, node, Some(note));
        Some(())
    }

    pub(super) fn note_clone(&mut self, original: u64, clone: u64) -> Option<()> {
        self.copy_notes(original, clone, clone, 0)
    }

    /// `owner` is the graph that `clone` is freed with.
    fn copy_notes(&mut self, original: u64, clone: u64, owner: u64, nesting: usize) -> Option<()> {
        let originals = self.nodes(original, nesting)?;
        self.nodes_left += originals.len();
        for (from, to) in originals.into_iter().zip(self.nodes(clone, nesting)?) {
            let note = self.notes.get(from).cloned();
            self.notes.set(owner, to, note);
            if let Some((from, to)) = self.child_of(from).zip(self.child_of(to)) {
                self.copy_notes(from, to, owner, nesting + 1)?;
            }
        }
        Some(())
    }
}
