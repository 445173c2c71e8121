//! One GPU's time, split by what it was doing.

use serde::Serialize;

use super::idle::{IdleCause, Share};
use crate::event::track_table::{KnownDevice, TrackTable};
use crate::offline::analysis::distribution::{Distribution, Statistics};
use crate::offline::analysis::names::WorkKind;
use crate::offline::analysis::process_name::ProcessName;
use crate::offline::analysis::span::Span;
use crate::offline::analysis::union::Union;

#[derive(Default)]
pub(super) struct GpuSweep {
    start: Option<u64>,
    compute: Union,
    kernels: Union,
    busy: Union,
    idle: IdleByCause,
    latency: Distribution,
    latency_when_idle: Distribution,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub(crate) struct IdleByCause {
    pub late_launch_ns: u64,
    pub synchronization_ns: u64,
    pub queued_ns: u64,
    pub unknown_ns: u64,
}

/// Compute, exposed communication, copies and idle time add up to the duration.
#[derive(Debug, Serialize)]
pub(crate) struct GpuSummary {
    pub process: ProcessName,
    pub gpu: u32,
    pub start_ns: u64,
    pub duration_ns: u64,
    pub compute_ns: u64,
    pub exposed_communication_ns: u64,
    pub exposed_copy_ns: u64,
    pub idle_ns: u64,
    pub idle_by_cause: IdleByCause,
    pub launch_latency: Statistics,
    pub launch_latency_when_idle: Statistics,
}

impl GpuSweep {
    /// Takes work, and when its launch began. If the GPU was idle before it, returns since when.
    pub fn add(&mut self, span: &Span, work: WorkKind, launched: Option<u64>) -> Option<u64> {
        let busy_until = self.busy.end;
        let was_idle = self.start.is_some() && busy_until < span.start;
        self.start.get_or_insert(span.start);
        if let Some(launched) = launched {
            self.latency.add(span.start - launched);
            if busy_until <= launched {
                self.latency_when_idle.add(span.start - launched);
            }
        }
        let interval = span.start..span.end;
        self.busy.add(&interval);
        if work != WorkKind::Copy {
            self.kernels.add(&interval);
        }
        if work == WorkKind::Compute {
            self.compute.add(&interval);
        }
        was_idle.then_some(busy_until)
    }

    pub fn add_idle(&mut self, shares: &[Share]) {
        for share in shares {
            *match share.blame.cause {
                IdleCause::LateLaunch => &mut self.idle.late_launch_ns,
                IdleCause::Synchronization => &mut self.idle.synchronization_ns,
                IdleCause::Queued => &mut self.idle.queued_ns,
                IdleCause::Unknown => &mut self.idle.unknown_ns,
            } += share.time;
        }
    }

    /// None if it did no work.
    pub fn summary(&self, device: &KnownDevice, table: &TrackTable) -> Option<GpuSummary> {
        let start = self.start?;
        let duration = self.busy.end - start;
        Some(GpuSummary {
            process: ProcessName::of(&table.processes[device.process]),
            gpu: device.number,
            start_ns: start,
            duration_ns: duration,
            compute_ns: self.compute.length,
            exposed_communication_ns: self.kernels.length - self.compute.length,
            exposed_copy_ns: self.busy.length - self.kernels.length,
            idle_ns: duration - self.busy.length,
            idle_by_cause: self.idle.clone(),
            launch_latency: self.latency.statistics(),
            launch_latency_when_idle: self.latency_when_idle.statistics(),
        })
    }
}
