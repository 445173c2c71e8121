//! Shares out one gap in a GPU's work, by the launch of the work that ended it.

use std::io;
use std::ops::Range;

use super::host::{Host, HostLaunch};
use super::idle::{Blame, IdleCause, Share};
use super::tally::{HostActivity, Tally};
use super::thread::Hold;
use crate::offline::analysis::ledger::{Delay, IdleEntry, Ledger};
use crate::offline::analysis::names::NameId;
use crate::offline::analysis::pauses::Pauses;
use crate::offline::analysis::places::{NOWHERE, PlaceId};

/// A thread that is late by less than this does little else than launch.
const BETWEEN_LAUNCHES_NS: u64 = 100_000;
/// Work that waits this long after a pause stands behind work that was not recorded.
const BEHIND_OTHER_WORK_NS: u64 = 1_000_000;

/// The parts of a gap. They add up to its length.
#[derive(Default)]
pub(super) struct GapParts {
    time: Range<u64>,
    pub paused: u64,
    unknown: u64,
    /// The time that the thread would have gained with a core of its own.
    starved: u64,
    /// The rest until the launch returned, and the part of that inside the launch.
    late: u64,
    in_launch: u64,
    queued: u64,
    launch: HostActivity,
    is_before_a_graph: bool,
    held: Hold,
    busy: Tally,
    host_function: Option<HostActivity>,
}

/// The launch that ended a gap.
pub(super) struct Ending<'a> {
    pub launch: &'a HostLaunch,
    pub work: NameId,
    pub is_of_a_graph: bool,
    pub host_function: Option<HostActivity>,
}

impl GapParts {
    pub fn new(
        time: Range<u64>,
        ending: Option<Ending<'_>>,
        host: &mut Host<'_>,
        (pauses, process): (&Pauses, usize),
    ) -> Self {
        let Range { start, end } = time;
        let paused = pauses.total(process, &time);
        let mut parts = Self {
            time,
            paused,
            ..Self::default()
        };
        let Some(ending) = ending else {
            parts.unknown = end - start - paused;
            return parts;
        };
        let launch = ending.launch;
        let submitted = launch.end.clamp(start, end);
        if paused > 0 && end - submitted > BEHIND_OTHER_WORK_NS {
            parts.paused = end - start;
            return parts;
        }
        parts.late = submitted - start - pauses.total(process, &(start..submitted));
        parts.queued = end - start - paused - parts.late;
        let scheduling = &mut host.threads[launch.track as usize].scheduling;
        parts.starved =
            (scheduling.take_starved(start..submitted, launch.last_wait_end)).min(parts.late);
        parts.late -= parts.starved;
        let call = launch.start.clamp(start, submitted)..submitted;
        parts.in_launch = (call.end - call.start - scheduling.no_core.total(&call)).min(parts.late);
        parts.launch = launch.activity;
        parts.is_before_a_graph = ending.is_of_a_graph;
        parts.host_function = ending.host_function;
        if parts.late > 0 {
            (parts.held, parts.busy) = host.before_launch(launch, start, ending.work);
        }
        parts
    }

    /// What the thread mostly did. Time that no slice accounts for was spent outside any.
    fn busiest(&self) -> HostActivity {
        let before_launch = (self.late - self.in_launch).saturating_sub(self.held.time);
        let unaccounted = before_launch.saturating_sub(self.busy.total());
        let others = [
            (self.in_launch, self.launch),
            (unaccounted, HostActivity::default()),
        ];
        others.into_iter().fold(self.busy.largest(), Ord::max).1
    }

    pub fn shares(&self) -> [Share; 4] {
        let share = |time, cause, activity| Share {
            time,
            blame: Blame { cause, activity },
        };
        // Had the thread not been held, the launch would have come that much sooner.
        let held_up = self.held.time.min(self.late);
        let rest = match self.unknown {
            0 => share(
                self.queued,
                IdleCause::Queued,
                self.host_function.unwrap_or_default(),
            ),
            time => share(time, IdleCause::Unknown, HostActivity::default()),
        };
        [
            share(held_up, IdleCause::Synchronization, self.held.by),
            share(self.late - held_up, IdleCause::LateLaunch, self.busiest()),
            share(self.starved, IdleCause::NoCore, HostActivity::default()),
            rest,
        ]
    }

    pub fn note(&self, device: usize, ledger: &mut Ledger) -> io::Result<()> {
        let mut note = |time, delay, place: PlaceId| {
            if time > 0 {
                ledger.idle.push(&IdleEntry {
                    start: self.time.start,
                    end: self.time.end,
                    time,
                    delay,
                    place,
                    device: device as u32,
                })?;
            }
            io::Result::Ok(())
        };
        let held = match self.held.is_inferred {
            true => Delay::HeldUnseen,
            false => Delay::Held,
        };
        note(self.held.time, held, self.held.by.place)?;
        if self.late < BETWEEN_LAUNCHES_NS && !self.is_before_a_graph {
            note(self.late, Delay::BetweenLaunches, self.busiest().place)?;
        } else {
            let before_launch = self.late - self.in_launch;
            let mut left = before_launch;
            for (part, activity) in self.busy.cut_to(before_launch) {
                left -= part.min(left);
                note(part, Delay::Late, activity.place)?;
            }
            // The rest passed in the call that held the thread, or before the thread's first slice.
            let in_hold = left.min(self.held.time);
            note(in_hold, Delay::Late, self.held.by.place)?;
            note(left - in_hold, Delay::Late, NOWHERE)?;
            note(self.in_launch, Delay::Late, self.launch.place)?;
        }
        note(self.starved, Delay::NoCore, NOWHERE)?;
        match self.host_function {
            Some(function) => note(self.queued, Delay::HostFunction, function.place)?,
            None => note(self.queued, Delay::Queued, self.launch.place)?,
        }
        note(self.unknown, Delay::Unknown, NOWHERE)?;
        note(self.paused, Delay::Paused, NOWHERE)
    }
}
