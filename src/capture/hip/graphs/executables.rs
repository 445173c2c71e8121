//! The executable graphs, and which of their replays are timed.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Once};

use rustc_hash::FxHashMap;

use crate::capture::graphs::{Graph, Plan, Replay, submitted};
use crate::capture::hip::Hip;
use crate::capture::hip::thread_state::ThreadState;
use crate::capture::options::DeviceSource;
use crate::sys;
use crate::tracer::CorrelationId;

/// HIP 6 leaves the signals that timed a replay in the graph's packets. If it does not time the next
/// one, the device counts down signals that by then belong to other work, and events end early.
static HAS_TIMED_KEPT_PACKETS: AtomicBool = AtomicBool::new(false);

/// If so, HIP must go on timing kernels even when no tracer is left.
pub(in crate::capture::hip) fn has_timed_kept_packets() -> bool {
    HAS_TIMED_KEPT_PACKETS.load(Relaxed)
}

/// A `hipGraphExec_t`.
struct Executable {
    id: u32,
    /// `None` if we did not see it made, or could not follow a change.
    graph: Option<Graph>,
    /// Made by the first timed launch after a change.
    plan: Option<Arc<Plan>>,
    /// Those that were launched while recording.
    replays: u64,
    was_timed_by_hip: bool,
}

#[derive(Default)]
pub(super) struct Executables {
    by_handle: FxHashMap<u64, Executable>,
    made: u32,
}

impl Executables {
    pub(super) fn add(&mut self, handle: u64, graph: Option<Graph>) {
        self.by_handle.remove(&handle);
        self.get(handle).graph = graph;
    }

    fn get(&mut self, handle: u64) -> &mut Executable {
        self.by_handle.entry(handle).or_insert_with(|| {
            self.made = self.made.wrapping_add(1);
            Executable {
                id: self.made,
                graph: None,
                plan: None,
                replays: 0,
                was_timed_by_hip: false,
            }
        })
    }

    pub(super) fn remove(&mut self, handle: u64) {
        self.by_handle.remove(&handle);
    }

    /// `change` is one of those of [`Graph`].
    pub(super) fn change(
        &mut self,
        handle: u64,
        change: impl FnOnce(&mut Graph) -> Option<bool>,
    ) -> Option<()> {
        let executable = self.by_handle.get_mut(&handle)?;
        let has_changed = change(executable.graph.as_mut()?);
        executable.graph.take_if(|_| has_changed.is_none());
        executable.plan.take_if(|_| has_changed != Some(false));
        Some(())
    }
}

/// What the slice of a graph's launch says.
#[derive(Clone, Copy)]
pub(in crate::capture::hip) struct Launch {
    pub(in crate::capture::hip) graph_id: u32,
    pub(in crate::capture::hip) is_timed: bool,
    /// It is timed, and we know of a kernel in the graph.
    pub(in crate::capture::hip) brings_kernels: bool,
}

impl Hip {
    /// `id` is `None` during a pause.
    #[inline(never)]
    pub(in crate::capture::hip) fn begin_replay(
        &self,
        state: &ThreadState,
        handle: u64,
        id: Option<CorrelationId>,
    ) -> Option<Launch> {
        let session = &*self.session;
        let source = session.device_source()?;
        let mut executables = self.executables()?;
        let executable = executables.get(handle);
        let one_in = u64::from(session.options.content.graph_sample.get());
        let is_timed = id.is_some() && executable.replays.is_multiple_of(one_in);
        executable.replays += u64::from(id.is_some());

        // An earlier tracer may have had the graph timed.
        let may_keep_signals =
            self.graphs.keeps_signals && (executable.was_timed_by_hip || self.late_start.is_some());
        // A launch that waits delivers earlier records, which HIP would then take for unwanted.
        let may_wait = (executable.plan.as_ref()).is_some_and(|plan| plan.has_host_copy());
        // A forwarder has no say in what HIP times.
        let must_go_on_timing = may_keep_signals || may_wait || self.results.is_none();
        let hip_times_it = source == DeviceSource::Hip && (is_timed || must_go_on_timing);
        executable.was_timed_by_hip |= hip_times_it;
        if hip_times_it && self.graphs.keeps_signals && self.results.is_some() {
            HAS_TIMED_KEPT_PACKETS.store(true, Relaxed);
        }
        state.in_untimed_launch.set(!hip_times_it);

        let id = id?;
        let is_first_of_plan = executable.plan.is_none();
        let plan = match &executable.graph {
            Some(graph) if is_timed || hip_times_it => {
                let new = || Arc::new(Plan::new(graph, source));
                Arc::clone(executable.plan.get_or_insert_with(new))
            }
            _ => Arc::default(),
        };
        let graph_id = executable.id;
        drop(executables);
        let brings_kernels = is_timed && plan.has_kernels();
        let replay = Replay::new(graph_id, plan, is_timed);
        match source {
            DeviceSource::Hsa => submitted::begin_launch(replay),
            DeviceSource::Hip if hip_times_it => self.replays.expect(id, replay, is_first_of_plan),
            DeviceSource::Hip => {}
        }
        if hip_times_it && may_keep_signals && !is_timed {
            say_that_sampling_saves_little();
        }
        Some(Launch {
            graph_id,
            is_timed,
            brings_kernels,
        })
    }

    pub(in crate::capture::hip) fn end_replay(&self, state: &ThreadState) {
        state.in_untimed_launch.set(false);
        submitted::end_launch(&self.session);
    }
}

fn say_that_sampling_saves_little() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        sys::say(
            "HIP 6 cannot safely stop timing a graph, so --graph-sample makes the trace smaller \
             but replays no cheaper; with --device-source hsa it does both",
        );
    });
}
