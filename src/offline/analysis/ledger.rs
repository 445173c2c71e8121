//! What the summary's sweep has worked out, noted down for the passes that need the steps.
//!
//! Each list is in the order of time.

use std::io;

use super::names::{Gauge, NameId};
use super::places::PlaceId;
use super::store::{Record, Store};
use crate::event::track_table::TrackTable;

#[derive(Default)]
pub(super) struct Ledger {
    pub work: Store<WorkEntry, 5>,
    pub host: Store<HostEntry, 3>,
    pub idle: Store<IdleEntry, 4>,
    pub gauges: Store<GaugeEntry, 3>,
    /// By track: its pieces of work, and how many of them have a launch.
    pub work_counts: Vec<(u64, u64)>,
    pub has_untimed_replays: bool,
    /// By process: for how long its cgroup was throttled.
    pub throttled: Vec<u64>,
}

/// A piece of device work.
#[derive(Clone, Copy)]
pub(super) struct WorkEntry {
    pub start: u64,
    pub end: u64,
    /// When its launch began, and where.
    pub launched: Option<u64>,
    pub place: PlaceId,
    /// How often its process had waited for a GPU by then.
    pub waits: u32,
    pub track: u32,
    pub name: NameId,
    pub from_graph: bool,
    /// A copy whose asynchronous call stayed with it, as it does for pageable memory.
    pub held_its_call: bool,
}

/// A range, operator or call.
#[derive(Clone, Copy)]
pub(super) struct HostEntry {
    pub start: u64,
    pub end: u64,
    pub track: u32,
    pub family: NameId,
    pub launches: bool,
    pub waits: bool,
}

/// A value of one of a GPU's counters.
#[derive(Clone, Copy)]
pub(super) struct GaugeEntry {
    pub time: u64,
    pub value: f64,
    pub device: usize,
    pub gauge: Gauge,
}

/// What a part of a gap is put down to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Delay {
    /// No part of the gap: the time that a call held the thread before it. The thread would have
    /// been that far ahead.
    Held,
    /// The same, where no call shows the wait.
    HeldUnseen,
    Late,
    /// Late, by the little that it takes to make one launch after another.
    BetweenLaunches,
    NoCore,
    HostFunction,
    Queued,
    Unknown,
    Paused,
}

impl Delay {
    const ALL: [Self; 9] = [
        Self::Held,
        Self::HeldUnseen,
        Self::Late,
        Self::BetweenLaunches,
        Self::NoCore,
        Self::HostFunction,
        Self::Queued,
        Self::Unknown,
        Self::Paused,
    ];
}

/// A part of the gap from `start` to `end`. It begins where the one before it has ended.
#[derive(Clone, Copy)]
pub(super) struct IdleEntry {
    pub start: u64,
    pub end: u64,
    pub time: u64,
    pub delay: Delay,
    pub place: PlaceId,
    pub device: u32,
}

/// The GPU that steps and findings are about, and its process.
#[derive(Clone, Copy)]
pub(super) struct Subject<'a> {
    pub ledger: &'a Ledger,
    pub table: &'a TrackTable,
    pub process: usize,
    pub device: usize,
}

impl Subject<'_> {
    /// The tracks of the process that have work, each with how much.
    pub fn work_tracks(&self) -> impl Iterator<Item = (u32, u64)> {
        let counts = (0..).zip(&self.ledger.work_counts);
        let own = counts.filter(|(track, counts)| counts.0 > 0 && self.owns(*track));
        own.map(|(track, counts)| (track, counts.0))
    }

    /// The stream or queue of the GPU that has the most pieces of work.
    pub fn main_track(&self) -> u32 {
        let on_gpu = |(track, _): &(u32, u64)| self.table.get(*track).device == Some(self.device);
        let most = (self.work_tracks().filter(on_gpu)).max_by_key(|&(_, count)| count);
        most.map_or(0, |(track, _)| track)
    }

    /// Whether the trace shows the launches of most of the work.
    pub fn has_launches(&self) -> bool {
        let (all, joined) = self.ledger.work_counts[self.main_track() as usize];
        2 * joined >= all
    }

    #[inline]
    pub fn owns(&self, track: u32) -> bool {
        self.table.get(track).process == self.process
    }

    /// Visits the process's work, with the time of its launch. If that is unknown, it is taken to
    /// be that of the work before, or in a trace without launches its own start.
    pub fn scan_work(&self, mut visit: impl FnMut(&WorkEntry, u64)) -> io::Result<()> {
        let has_launches = self.has_launches();
        let mut launched = 0;
        self.ledger.work.scan(|work| {
            if self.owns(work.track) {
                launched = match work.launched {
                    _ if !has_launches => work.start,
                    known => known.unwrap_or(launched),
                };
                visit(&work, launched);
            }
        })
    }

    pub fn scan_host(&self, mut visit: impl FnMut(&HostEntry)) -> io::Result<()> {
        self.ledger.host.scan(|slice| {
            if self.owns(slice.track) {
                visit(&slice);
            }
        })
    }

    pub fn scan_idle(&self, mut visit: impl FnMut(&IdleEntry)) -> io::Result<()> {
        self.ledger.idle.scan(|idle| {
            if idle.device as usize == self.device {
                visit(&idle);
            }
        })
    }
}

/// A track, a name and two flags.
fn pack_slice(track: u32, name: NameId, [first, second]: [bool; 2]) -> u64 {
    u64::from(track) << 32 | u64::from(name.0) << 16 | u64::from(first) << 1 | u64::from(second)
}

fn unpack_slice(word: u64) -> (u32, NameId, [bool; 2]) {
    let flags = [word & 2 != 0, word & 1 != 0];
    ((word >> 32) as u32, NameId((word >> 16) as u16), flags)
}

impl Record<5> for WorkEntry {
    #[inline]
    fn pack(&self) -> [u64; 5] {
        [
            self.start,
            self.end,
            self.launched.unwrap_or(u64::MAX),
            u64::from(self.place.0) << 32 | u64::from(self.waits),
            pack_slice(self.track, self.name, [self.from_graph, self.held_its_call]),
        ]
    }

    #[inline]
    fn unpack([start, end, launched, launch, slice]: [u64; 5]) -> Self {
        let (track, name, [from_graph, held_its_call]) = unpack_slice(slice);
        Self {
            start,
            end,
            launched: Some(launched).filter(|&time| time != u64::MAX),
            place: PlaceId((launch >> 32) as u32),
            waits: launch as u32,
            track,
            name,
            from_graph,
            held_its_call,
        }
    }
}

impl Record<3> for HostEntry {
    #[inline]
    fn pack(&self) -> [u64; 3] {
        let slice = pack_slice(self.track, self.family, [self.launches, self.waits]);
        [self.start, self.end, slice]
    }

    #[inline]
    fn unpack([start, end, slice]: [u64; 3]) -> Self {
        let (track, family, [launches, waits]) = unpack_slice(slice);
        Self {
            start,
            end,
            track,
            family,
            launches,
            waits,
        }
    }
}

impl Record<4> for IdleEntry {
    #[inline]
    fn pack(&self) -> [u64; 4] {
        let blame = u64::from(self.device) << 32 | u64::from(self.place.0) << 8 | self.delay as u64;
        [self.start, self.end, self.time, blame]
    }

    #[inline]
    fn unpack([start, end, time, blame]: [u64; 4]) -> Self {
        Self {
            start,
            end,
            time,
            delay: Delay::ALL[usize::from(blame as u8)],
            place: PlaceId(blame as u32 >> 8),
            device: (blame >> 32) as u32,
        }
    }
}

impl Record<3> for GaugeEntry {
    fn pack(&self) -> [u64; 3] {
        [
            self.time,
            self.value.to_bits(),
            (self.device as u64) << 8 | self.gauge as u64,
        ]
    }

    fn unpack([time, value, which]: [u64; 3]) -> Self {
        Self {
            time,
            value: f64::from_bits(value),
            device: (which >> 8) as usize,
            gauge: Gauge::ALL[usize::from(which as u8)].0,
        }
    }
}
