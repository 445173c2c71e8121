//! One GPU's time, split by what it was doing.

use rustc_hash::FxHashSet;
use serde::Serialize;

use super::host::HostLaunch;
use super::idle::{IdleCause, Share};
use crate::event::track_table::TrackTable;
use crate::offline::analysis::distribution::{Distribution, Statistics};
use crate::offline::analysis::names::{NameId, WorkKind};
use crate::offline::analysis::process_name::ProcessName;
use crate::offline::analysis::span::Span;
use crate::offline::analysis::union::BusyTime;

/// A first launch that takes this long has loaded code or made a queue.
const SETTING_UP_NS: u64 = 500_000;

#[derive(Default)]
pub(super) struct GpuSweep {
    start: Option<u64>,
    pub busy: BusyTime,
    idle: IdleByCause,
    pub paused: u64,
    /// The kernels and tracks that have had a slow launch.
    set_up: FxHashSet<(NameId, u32)>,
    /// When the latest work started that had to wait for such a launch.
    set_up_at: u64,
    latency: Distribution,
    latency_when_idle: Distribution,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub(crate) struct IdleByCause {
    pub late_launch_ns: u64,
    pub synchronization_ns: u64,
    pub no_core_ns: u64,
    pub queued_ns: u64,
    pub unknown_ns: u64,
}

/// Compute, exposed communication, copies, untimed replays and idle time add up to the duration.
#[derive(Debug, Serialize)]
pub(crate) struct GpuSummary {
    /// Among the devices of the trace.
    #[serde(skip)]
    pub(super) index: usize,
    pub process: ProcessName,
    pub gpu: u32,
    pub start_ns: u64,
    pub duration_ns: u64,
    pub compute_ns: u64,
    pub exposed_communication_ns: u64,
    pub exposed_copy_ns: u64,
    /// At most: the trace shows only when they were over.
    pub untimed_replays_ns: u64,
    pub idle_ns: u64,
    pub idle_by_cause: IdleByCause,
    /// Left out of the duration.
    pub paused_ns: u64,
    pub launch_latency: Statistics,
    pub launch_latency_when_idle: Statistics,
}

impl GpuSweep {
    /// Takes work. If the GPU was idle before it, returns since when.
    pub fn add(&mut self, span: &Span, work: WorkKind, launch: Option<&HostLaunch>) -> Option<u64> {
        let busy_until = self.busy.end();
        let is_first = self.start.is_none();
        self.start.get_or_insert(span.start);
        if let Some(launch) = launch.filter(|_| work != WorkKind::Untimed) {
            let is_slow = launch.end - launch.start > SETTING_UP_NS;
            if is_slow && self.set_up.insert((span.name, span.track)) {
                self.set_up_at = span.start;
            }
            if launch.start >= self.set_up_at {
                self.latency.add(span.start - launch.start);
                if busy_until <= launch.start {
                    self.latency_when_idle.add(span.start - launch.start);
                }
            }
        }
        self.busy.add(&(span.start..span.end), work);
        (!is_first && busy_until < span.start).then_some(busy_until)
    }

    pub fn has_work(&self) -> bool {
        self.start.is_some()
    }

    pub fn add_idle(&mut self, shares: &[Share]) {
        for share in shares {
            *match share.blame.cause {
                IdleCause::LateLaunch => &mut self.idle.late_launch_ns,
                IdleCause::Synchronization => &mut self.idle.synchronization_ns,
                IdleCause::NoCore => &mut self.idle.no_core_ns,
                IdleCause::Queued => &mut self.idle.queued_ns,
                IdleCause::Unknown => &mut self.idle.unknown_ns,
            } += share.time;
        }
    }

    /// None if it did no work.
    pub fn summary(&self, index: usize, table: &TrackTable) -> Option<GpuSummary> {
        let device = &table.devices[index];
        let start = self.start?;
        let duration = self.busy.end() - start - self.paused;
        let [compute_ns, exposed_communication_ns, exposed_copy_ns] = self.busy.split();
        Some(GpuSummary {
            index,
            process: ProcessName::of(&table.processes[device.process]),
            gpu: device.number,
            start_ns: start,
            duration_ns: duration,
            compute_ns,
            exposed_communication_ns,
            exposed_copy_ns,
            untimed_replays_ns: self.busy.untimed(),
            idle_ns: duration - self.busy.total(),
            paused_ns: self.paused,
            idle_by_cause: self.idle.clone(),
            launch_latency: self.latency.statistics(),
            launch_latency_when_idle: self.latency_when_idle.statistics(),
        })
    }
}
