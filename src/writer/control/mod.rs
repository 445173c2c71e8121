//! What concerns all processes of a run: orders, snapshots, reports and the run's end.

pub(crate) mod conclude;
pub(crate) mod reports;
pub(crate) mod run;
pub(crate) mod snapshot;
