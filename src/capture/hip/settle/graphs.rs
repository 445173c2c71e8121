//! Gets the records of a graph's replays before the program changes or destroys the graph.
//!
//! HIP 7 names a replay's kernels as they are when it reports them, which may be after an update.
//! It reads those names from the graph, even for a tracer that declines the records, and crashes if
//! a replay is reported after the graph was freed.
//! HIP 6 runs a graph's branches on streams of its own, and frees those with their last records.

use std::collections::VecDeque;
use std::ffi::c_int;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, Once};
use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};

use super::streams::KnownStream;
use super::{Streams, handlers, on_own_thread, poll};
use crate::capture::hip::Hip;
use crate::capture::hip::arguments::Arguments;
use crate::capture::hip::functions::GraphCall;
use crate::capture::hip::results::SUCCESS;
use crate::capture::hip::thread_state::{PER_THREAD_STREAM, ThreadState};
use crate::capture::lock;
use crate::spool::record::StreamKey;
use crate::sys;
use crate::sys::library::Library;
use crate::tracer::CorrelationId;

/// How long replays that still run can hold up a change of their graph.
const MAX_WAIT: Duration = Duration::from_secs(1);
/// A queue holds fewer packets than this, so earlier replays of a graph have been reported.
const MAX_REPLAYS: usize = 1 << 15;
/// Where `hipKernelNodeParams` has the kernel.
const KERNEL_OFFSET: u64 = 24;

type GetEdges =
    unsafe extern "C" fn(graph: u64, from: *mut u64, to: *mut u64, count: *mut usize) -> c_int;
type GetNodes = unsafe extern "C" fn(graph: u64, nodes: *mut u64, count: *mut usize) -> c_int;

/// A `hipGraphExec_t`.
#[derive(Default)]
struct Executable {
    has_branches: bool,
    /// The replays whose records may still come, and their streams' handles and keys.
    replays: VecDeque<CorrelationId>,
    streams: FxHashSet<(u64, Option<StreamKey>)>,
    /// By node, the kernel that an update last gave it.
    kernels: FxHashMap<u64, u64>,
}

pub(in crate::capture::hip) struct Graphs {
    names_kernels_late: bool,
    get_edges: GetEdges,
    get_nodes: GetNodes,
    executables: Mutex<FxHashMap<u64, Executable>>,
    /// The replays that an update overtook.
    overtaken: Mutex<FxHashSet<CorrelationId>>,
    any_overtaken: AtomicBool,
    /// Whether HIP's own streams may hold records.
    has_run_branches: AtomicBool,
}

impl Graphs {
    pub(in crate::capture::hip) fn new(library: &Library, major_version: u32) -> Option<Self> {
        Some(Self {
            names_kernels_late: major_version >= 7,
            // SAFETY: that is the function's type in every version.
            get_edges: unsafe { library.function(c"hipGraphGetEdges") }?,
            // SAFETY: as above.
            get_nodes: unsafe { library.function(c"hipGraphGetNodes") }?,
            executables: Mutex::default(),
            overtaken: Mutex::default(),
            any_overtaken: AtomicBool::new(false),
            has_run_branches: AtomicBool::new(false),
        })
    }

    /// Whether the record of this replay may have the name of a kernel that took its node later.
    #[inline]
    pub(in crate::capture::hip) fn is_overtaken(&self, replay: CorrelationId) -> bool {
        self.any_overtaken.load(Relaxed) && lock(&self.overtaken).contains(&replay)
    }

    pub(super) fn has_run_branches(&self) -> bool {
        self.has_run_branches.load(Relaxed)
    }

    /// A graph without branches is one chain, in which no node comes before two or after two.
    fn has_branches(&self, graph: u64) -> bool {
        let (mut nodes, mut edges) = (0, 0);
        let none = std::ptr::null_mut();
        // SAFETY: HIP has just accepted the graph, and without lists it only counts.
        let counted = unsafe {
            (self.get_nodes)(graph, none, &mut nodes) == SUCCESS
                && (self.get_edges)(graph, none, none, &mut edges) == SUCCESS
        };
        if !counted || edges + 1 != nodes.max(1) {
            return true;
        }
        let (mut from, mut to) = (vec![0; edges], vec![0; edges]);
        // SAFETY: the lists have room for that many.
        unsafe { (self.get_edges)(graph, from.as_mut_ptr(), to.as_mut_ptr(), &mut edges) };
        [from, to]
            .iter()
            .any(|ends| ends.iter().collect::<FxHashSet<_>>().len() < edges)
    }

    /// The replays so far, if this call may make their records wrong or lose them.
    fn take_endangered(&self, call: GraphCall, arguments: Arguments) -> Option<Executable> {
        let handle = arguments.word_at(0);
        let mut executables = lock(&self.executables);
        if call == GraphCall::Destroys {
            return executables
                .remove(&handle)
                .filter(|graph| graph.has_branches || self.names_kernels_late);
        }
        let graph = executables.entry(handle).or_default();
        if call == GraphCall::SetsKernel {
            let (node, parameters) = (arguments.word_at(8), arguments.word_at(16));
            // SAFETY: HIP is about to read these parameters.
            let kernel = (parameters != 0)
                .then(|| unsafe { *((parameters + KERNEL_OFFSET) as *const u64) })?;
            if graph.kernels.insert(node, kernel) == Some(kernel) {
                return None;
            }
        } else {
            graph.kernels.clear();
        }
        self.names_kernels_late.then(|| Executable {
            replays: std::mem::take(&mut graph.replays),
            streams: std::mem::take(&mut graph.streams),
            ..Executable::default()
        })
    }
}

impl Hip {
    /// `None` unless HIP's records are our source. A forked child may have inherited a lock.
    fn graphs(&self) -> Option<(&Graphs, &Arc<Streams>)> {
        let is_needed = self.times_device_work() && self.session.is_open();
        self.graphs
            .as_ref()
            .zip(self.streams.as_ref())
            .filter(|_| is_needed)
    }

    /// Call this as an instantiation ends that is known to have succeeded, so that the calls that
    /// we make leave HIP's last error as it is.
    pub(in crate::capture::hip) fn note_executable(
        &self,
        state: &ThreadState,
        arguments: Arguments,
    ) {
        if let Some((graphs, _)) = self.graphs() {
            // SAFETY: HIP has stored the handle there.
            let handle = unsafe { *(arguments.word_at(0) as *const u64) };
            let has_branches = !graphs.names_kernels_late
                && state.as_ours(|| graphs.has_branches(arguments.word_at(16)));
            let graph = Executable {
                has_branches,
                ..Executable::default()
            };
            lock(&graphs.executables).insert(handle, graph);
        }
    }

    pub(in crate::capture::hip) fn note_replay(
        &self,
        state: &ThreadState,
        arguments: Arguments,
        stream: u64,
        id: CorrelationId,
    ) {
        if let Some((graphs, _)) = self.graphs() {
            let mut executables = lock(&graphs.executables);
            let graph = executables.entry(arguments.word_at(0)).or_default();
            if graph.replays.len() == MAX_REPLAYS {
                graph.replays.pop_front();
            }
            graph.replays.push_back(id);
            graph.streams.insert((stream, state.stream_key(stream)));
            graphs
                .has_run_branches
                .fetch_or(graph.has_branches, Relaxed);
        }
    }

    pub(super) fn before_graph_call(
        &self,
        state: &ThreadState,
        call: GraphCall,
        arguments: Arguments,
    ) {
        let may_crash = call == GraphCall::Destroys
            && self
                .graphs
                .as_ref()
                .is_some_and(|graphs| graphs.names_kernels_late);
        // Only the tool library can order HIP's handlers. Otherwise the replays are waited for.
        let is_spared = may_crash && handlers::is_watching();
        if is_spared {
            handlers::keep_in_order();
        }
        let Some((graphs, streams)) = self.graphs() else {
            return;
        };
        let Some(graph) = graphs.take_endangered(call, arguments) else {
            return;
        };
        if graph.replays.is_empty() || is_spared {
            return;
        }
        // A special handle means another stream on another device or thread. Any other handle with
        // a new key was destroyed, and so flushed.
        let (mut pending, others): (Vec<(u64, _)>, Vec<_>) =
            (graph.streams.iter()).partition(|&&(handle, key)| state.stream_key(handle) == key);
        poll(MAX_WAIT, || {
            pending.retain(|&(handle, _)| {
                state.as_ours(|| streams.flush_or_say_busy(KnownStream::Handle(handle)))
            });
            pending.is_empty()
        });
        let is_flushed =
            pending.is_empty() && others.iter().all(|&(handle, _)| handle > PER_THREAD_STREAM);
        if call == GraphCall::Destroys {
            if !may_crash {
                self.flush_branches(streams);
            }
            return;
        }
        self.wait_for_event_thread(None);
        if !is_flushed {
            let mut overtaken = lock(&graphs.overtaken);
            if overtaken.len() > MAX_REPLAYS {
                overtaken.clear();
            }
            overtaken.extend(graph.replays);
            graphs.any_overtaken.store(true, Relaxed);
        }
    }

    fn flush_branches(&self, streams: &Arc<Streams>) {
        let (streams, devices) = (Arc::clone(streams), self.session.gpus.hip_count());
        let flush = move || streams.flush_devices_if_idle(&streams.all(), devices);
        if self.captures.any() || on_own_thread(flush) != Some(true) {
            static ONCE: Once = Once::new();
            self.session.recorder.spool.count_loss();
            ONCE.call_once(|| {
                sys::say(
                    "a graph was destroyed while the GPU was busy, so HIP 6 drops the kernels of its \
                     branches; each such graph counts as one lost event. --device-source hsa shows them",
                );
            });
        }
    }
}
