//! A stretch of time with the one stretch that it had to wait for.

use serde::Serialize;

use crate::offline::analysis::names::{NameId, SliceKind, WorkKind};
use crate::offline::analysis::store::{Record, Store};

/// An index into the store of nodes.
pub(super) type NodeId = u64;
pub(super) type Nodes = Store<PathNode, 5>;

/// What time on the path is spent on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Activity {
    Kernel,
    Communication,
    Copy,
    /// Work was launched, and had not started yet.
    Queued,
    Call,
    /// The awaited work was done, and the call had not returned yet.
    Synchronization,
    Range,
    Host,
    /// A thread was outside any slice.
    Untraced,
}

impl Activity {
    const ALL: [Self; 9] = [
        Self::Kernel,
        Self::Communication,
        Self::Copy,
        Self::Queued,
        Self::Call,
        Self::Synchronization,
        Self::Range,
        Self::Host,
        Self::Untraced,
    ];

    pub(super) fn of(kind: SliceKind) -> Self {
        match kind {
            SliceKind::Work(WorkKind::Compute | WorkKind::Untimed) => Self::Kernel,
            SliceKind::Work(WorkKind::Communication) => Self::Communication,
            SliceKind::Work(WorkKind::Copy) => Self::Copy,
            SliceKind::Call(_) => Self::Call,
            SliceKind::Range => Self::Range,
            _ => Self::Host,
        }
    }

    pub(crate) fn is_device_work(self) -> bool {
        matches!(self, Self::Kernel | Self::Communication | Self::Copy)
    }

    pub(crate) fn label(self) -> &'static str {
        match self {
            Self::Kernel => "kernel",
            Self::Communication => "communication",
            Self::Copy => "copy",
            Self::Queued => "queued",
            Self::Call => "call",
            Self::Synchronization => "synchronization",
            Self::Range => "range",
            Self::Host => "host",
            Self::Untraced => "untraced",
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct PathNode {
    pub start: u64,
    pub end: u64,
    pub after: Option<NodeId>,
    /// For a synchronisation, how long the call had waited before this.
    pub waited: u64,
    pub track: u32,
    pub name: Option<NameId>,
    pub activity: Activity,
}

impl Record<5> for PathNode {
    fn pack(&self) -> [u64; 5] {
        let rest = u64::from(self.track) << 32
            | u64::from(self.name.map_or(u16::MAX, |name| name.0)) << 16
            | self.activity as u64;
        let after = self.after.unwrap_or(u64::MAX);
        [self.start, self.end, after, self.waited, rest]
    }

    fn unpack([start, end, after, waited, rest]: [u64; 5]) -> Self {
        Self {
            start,
            end,
            after: Some(after).filter(|&after| after != u64::MAX),
            waited,
            track: (rest >> 32) as u32,
            name: Some(NameId((rest >> 16) as u16)).filter(|name| name.0 != u16::MAX),
            activity: Activity::ALL[usize::from(rest as u8)],
        }
    }
}
