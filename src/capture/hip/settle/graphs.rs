//! Gets the records of a graph's replays before the program changes or destroys the graph.
//!
//! HIP 7 names a replay's kernels as they are when it reports them, which may be after an update.
//! It reads those names from the graph, even for a tracer that declines the records, and crashes if
//! a replay is reported after the graph was freed.
//! HIP 6 runs a graph's branches on streams of its own, and frees those with their last records.

use std::collections::VecDeque;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, Once};
use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};

use super::streams::KnownStream;
use super::{Streams, handlers, on_own_thread, poll};
use crate::capture::graphs::Graph;
use crate::capture::hip::Hip;
use crate::capture::hip::arguments::Arguments;
use crate::capture::hip::functions::GraphCall;
use crate::capture::hip::graphs::{KernelParameters, at};
use crate::capture::hip::thread_state::{PER_THREAD_STREAM, ThreadState};
use crate::capture::lock;
use crate::spool::record::StreamKey;
use crate::sys;
use crate::tracer::CorrelationId;

/// How long replays that still run can hold up a change of their graph.
const MAX_WAIT: Duration = Duration::from_secs(1);
/// A queue holds fewer packets than this, so earlier replays of a graph have been reported.
const MAX_REPLAYS: usize = 1 << 15;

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

pub(in crate::capture::hip) struct GraphRecords {
    pub(in crate::capture::hip) names_kernels_late: bool,
    executables: Mutex<FxHashMap<u64, Executable>>,
    /// The replays that an update overtook.
    overtaken: Mutex<FxHashSet<CorrelationId>>,
    any_overtaken: AtomicBool,
    /// Whether HIP's own streams may hold records.
    has_run_branches: AtomicBool,
}

impl GraphRecords {
    pub(in crate::capture::hip) fn new(major_version: u32) -> Self {
        Self {
            names_kernels_late: major_version >= 7,
            executables: Mutex::default(),
            overtaken: Mutex::default(),
            any_overtaken: AtomicBool::new(false),
            has_run_branches: AtomicBool::new(false),
        }
    }

    /// Whether the record of this replay may have the name of a kernel that took its node later.
    #[inline]
    pub(in crate::capture::hip) fn is_overtaken(&self, replay: CorrelationId) -> bool {
        self.any_overtaken.load(Relaxed) && lock(&self.overtaken).contains(&replay)
    }

    pub(super) fn has_run_branches(&self) -> bool {
        self.has_run_branches.load(Relaxed)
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
            let kernel = unsafe { at::<KernelParameters>(parameters) }?.kernel;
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
    fn graph_records(&self) -> Option<(&GraphRecords, &Arc<Streams>)> {
        let is_needed = self.times_device_work() && self.session.is_open();
        self.late_records
            .as_ref()
            .zip(self.streams.as_ref())
            .filter(|_| is_needed)
    }

    /// `graph` is what the new executable graph was made from, if that could be read.
    pub(in crate::capture::hip) fn note_executable(&self, handle: u64, graph: Option<&Graph>) {
        if let Some((graphs, _)) = self.graph_records() {
            let has_branches = !graphs.names_kernels_late && graph.is_some_and(|it| !it.is_chain());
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
        if let Some((graphs, _)) = self.graph_records() {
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
                .late_records
                .as_ref()
                .is_some_and(|graphs| graphs.names_kernels_late);
        // Only the tool library can order HIP's handlers. Otherwise the replays are waited for.
        let is_spared = may_crash && handlers::is_watching();
        if is_spared {
            handlers::keep_in_order();
            handlers::wait_if_far_behind();
        }
        let Some((graphs, streams)) = self.graph_records() else {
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
