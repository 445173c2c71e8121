//! HIP 6.4 runs small copies as kernels. It asks whether to time copies as it makes the command, and
//! whether to time kernels as it sends the packet, and crashes on a no and then a yes.
//!
//! So a yes to kernels needs one to copies, and a thread that was inside a copy when a trace began
//! gets a no until its next call.

use std::cell::Cell;

use super::graphs;
use super::late_start::LateStart;
use crate::capture::options::environment;

thread_local! {
    /// The serial of the newest late start since which this thread has begun a call.
    static CALLED_SINCE: Cell<u64> = const { Cell::new(0) };
}

pub(super) struct UntimedCopies {
    pub(super) crash_hip: bool,
    /// The serial of a late start that may have come in the middle of one.
    late_start: Option<u64>,
}

impl UntimedCopies {
    pub(super) fn new(major_version: Option<u32>, late_start: Option<&LateStart>) -> Self {
        let crash_hip = major_version == Some(6);
        let may_be_under_way = |late_start: &&LateStart| {
            // In that mode HIP's own threads send the packets, and those never begin a call.
            let has_workers = environment("AMD_DIRECT_DISPATCH").is_some_and(|it| it == "0");
            crash_hip
                && late_start.hsa_was_running()
                && !graphs::has_timed_kept_packets()
                && !has_workers
        };
        Self {
            crash_hip,
            late_start: late_start.filter(may_be_under_way).map(LateStart::serial),
        }
    }

    pub(super) fn may_be_under_way(&self) -> bool {
        self.late_start.is_some()
    }

    #[inline(always)]
    pub(super) fn call_begins(&self) {
        if let Some(serial) = self.late_start {
            CALLED_SINCE.set(CALLED_SINCE.get().max(serial));
        }
    }

    #[inline(always)]
    pub(super) fn may_be_on_this_thread(&self) -> bool {
        self.late_start
            .is_some_and(|serial| CALLED_SINCE.get() < serial)
    }
}

/// ROCr's event thread makes no copies, and must get a yes to report work.
pub(super) fn exempt_this_thread() {
    CALLED_SINCE.set(u64::MAX);
}
