use std::fmt;

use serde::Serialize;

use crate::event::track_table::KnownProcess;

/// How the output names a process.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub(crate) struct ProcessName {
    pub name: String,
    pub host: String,
    pub pid: u32,
    pub rank: Option<u32>,
}

impl fmt::Display for ProcessName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.rank {
            Some(rank) => write!(f, "rank {rank}"),
            None => write!(f, "pid {}", self.pid),
        }
    }
}

impl ProcessName {
    pub(super) fn of(process: &KnownProcess) -> Self {
        Self {
            name: process.name.clone(),
            host: process.details.host.clone(),
            pid: process.details.pid,
            rank: process.details.rank,
        }
    }
}
