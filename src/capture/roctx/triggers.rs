//! Windows and snapshots that the program's own markers trigger.

use std::ops::RangeInclusive;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use crate::capture::lock;
use crate::capture::options::RunOptions;
use crate::event::nvtx;
use crate::spool::{Gate, Spool, Urgency};
use crate::sys::clock;
use crate::tracer::glob_matches;
use crate::writer::control::snapshot::SnapshotCause;

pub(crate) struct Triggers {
    range: Option<(String, RangeInclusive<u64>)>,
    occurrences: AtomicU64,
    open_ranges: Holders,
    /// Only if regions nest.
    open_regions: Option<Holders>,
    slow: Option<(String, u64)>,
}

/// What is to be remembered of an open range.
#[derive(Clone, Copy, Default)]
pub(crate) struct Watch {
    holds_window: bool,
    /// After this time it is slow. Zero is never.
    deadline: u64,
}

/// Keeps a gate open while anyone holds it.
struct Holders(Gate, Mutex<u64>);

impl Holders {
    fn change(&self, spool: &Arc<Spool>, by: i64) {
        // In a forked child, the lock may belong to a thread that is not there.
        if spool.is_accepting() {
            let mut count = lock(&self.1);
            *count = count.saturating_add_signed(by);
            spool.set_gate(self.0, *count > 0, Urgency::CanWait);
        }
    }
}

impl Triggers {
    /// Closes the gates that the program has to open.
    pub(super) fn new(spool: &Arc<Spool>, RunOptions { keep, .. }: &RunOptions) -> Self {
        spool.set_gate(Gate::Range, keep.range.is_none(), Urgency::CanWait);
        spool.set_gate(Gate::Region, !keep.selected_regions, Urgency::CanWait);
        let holders = |gate| Holders(gate, Mutex::new(0));
        Self {
            range: keep.range.clone(),
            occurrences: AtomicU64::new(0),
            open_ranges: holders(Gate::Range),
            open_regions: keep.regions_nest.then(|| holders(Gate::Region)),
            slow: (keep.slow.clone()).map(|(name, limit)| (name, clock::nanos_of(limit))),
        }
    }

    /// Call it for every range, also while paused, before its begin is recorded.
    pub(crate) fn range_begins(&self, spool: &Arc<Spool>, name: &str) -> Watch {
        let mut watch = Watch::default();
        if let Some((pattern, wanted)) = &self.range
            && names_range(pattern, name)
            && wanted.contains(&(self.occurrences.fetch_add(1, Relaxed) + 1))
        {
            self.open_ranges.change(spool, 1);
            watch.holds_window = true;
        }
        if let Some((pattern, limit)) = &self.slow
            && names_range(pattern, name)
            && spool.is_recording()
        {
            watch.deadline = clock::boottime().saturating_add(*limit);
        }
        watch
    }

    /// Call it after the range's end is recorded.
    pub(crate) fn range_ended(&self, spool: &Arc<Spool>, watch: Watch) {
        if watch.holds_window {
            self.open_ranges.change(spool, -1);
        }
        if watch.deadline > 0 && clock::boottime() > watch.deadline {
            SnapshotCause::SlowRange.report_to(spool);
        }
    }

    /// `roctxProfilerResume` if `on`, else `roctxProfilerPause`.
    pub(crate) fn program_asks(&self, spool: &Arc<Spool>, on: bool) {
        match &self.open_regions {
            Some(regions) => regions.change(spool, if on { 1 } else { -1 }),
            None => spool.set_gate(Gate::Region, on, Urgency::CanWait),
        }
    }
}

/// A pattern may name a range as the program did, or as the trace shows it.
fn names_range(pattern: &str, name: &str) -> bool {
    glob_matches(pattern, name)
        || nvtx::split_suffixes(name).is_some_and(|(operator, _)| glob_matches(pattern, operator))
}
