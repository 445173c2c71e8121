//! Windows and snapshots that the program's own markers trigger.

use super::Session;
use crate::options::Options;

pub(crate) struct Windows {}

/// What is to be remembered of an open range.
#[derive(Clone, Copy, Default)]
pub(crate) struct Watch {}

impl Windows {
    pub(super) fn new(_options: &Options) -> Self {
        Self {}
    }

    /// Call it for every range, also while paused, before its begin is recorded.
    pub(crate) fn range_begins(&self, _session: &Session, _name: &str) -> Watch {
        Watch {}
    }

    /// Call it after the range's end is recorded.
    pub(crate) fn range_ended(&self, _session: &Session, _watch: Watch) {}

    /// `roctxProfilerResume` if `on`, else `roctxProfilerPause`. The thread 0 means the process.
    pub(crate) fn program_asks(&self, _session: &Session, _on: bool, _thread: u64) {}
}
