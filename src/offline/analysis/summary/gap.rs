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
    /// The start and length of each stretch in the gap without a core, the latest first.
    no_core: Vec<(u64, u64)>,
    /// The time beside `starved` until the launch returned, and the part of that inside the launch.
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
        let starved = scheduling.take_starved(start..submitted, launch.thread_waits);
        parts.starved = starved.total.min(parts.late);
        parts.late -= parts.starved;
        parts.no_core = scheduling.no_core.within(&(start..submitted)).collect();
        let call = launch.start.clamp(start, submitted)..submitted;
        parts.in_launch = (call.end - call.start - scheduling.no_core.total(&call)).min(parts.late);
        parts.launch = launch.activity;
        parts.is_before_a_graph = ending.is_of_a_graph;
        parts.host_function = ending.host_function;
        if parts.late > 0 {
            (parts.held, parts.busy) =
                host.before_launch(launch, start, starved.before_wait, ending.work);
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

    /// Notes the parts in the order of time, so that each can be given to the step that it lay in.
    pub fn note(&self, device: usize, ledger: &mut Ledger) -> io::Result<()> {
        let mut notes = Notes {
            gap: self,
            device,
            ledger,
            now: self.time.start,
            no_core: &self.no_core,
            starved: self.starved,
        };
        let held = match self.held.is_inferred {
            true => Delay::HeldUnseen,
            false => Delay::Held,
        };
        notes.push(self.held.time, held, self.held.by.place)?;
        // A window mostly begins with a step, so the earlier one has the pause.
        notes.pass(self.paused, Delay::Paused, NOWHERE)?;
        let in_gap: u64 = self.no_core.iter().map(|&(_, time)| time).sum();
        notes.starve(self.starved.saturating_sub(in_gap))?;
        if self.late < BETWEEN_LAUNCHES_NS && !self.is_before_a_graph {
            notes.run(self.late, Delay::BetweenLaunches, self.busiest().place)?;
        } else {
            let before_launch = self.late - self.in_launch;
            let busy = || self.busy.cut_to(before_launch);
            // The rest passed in the call that held the thread, or before the thread's first slice.
            let rest = before_launch - busy().map(|(time, _)| time).sum::<u64>();
            let in_hold = rest.min(self.held.time);
            notes.run(rest - in_hold, Delay::Late, NOWHERE)?;
            notes.run(in_hold, Delay::Late, self.held.by.place)?;
            for (time, activity) in busy() {
                notes.run(time, Delay::Late, activity.place)?;
            }
            notes.run(self.in_launch, Delay::Late, self.launch.place)?;
        }
        notes.starve(notes.starved)?;
        match self.host_function {
            Some(function) => notes.pass(self.queued, Delay::HostFunction, function.place)?,
            None => notes.pass(self.queued, Delay::Queued, self.launch.place)?,
        }
        notes.pass(self.unknown, Delay::Unknown, NOWHERE)
    }
}

/// Goes through a gap from its start.
struct Notes<'a> {
    gap: &'a GapParts,
    device: usize,
    ledger: &'a mut Ledger,
    now: u64,
    /// What is left of the gap's.
    no_core: &'a [(u64, u64)],
    starved: u64,
}

impl Notes<'_> {
    fn push(&mut self, time: u64, delay: Delay, place: PlaceId) -> io::Result<()> {
        if time > 0 {
            self.ledger.idle.push(&IdleEntry {
                start: self.gap.time.start,
                end: self.gap.time.end,
                time,
                delay,
                place,
                device: self.device as u32,
            })?;
        }
        Ok(())
    }

    fn pass(&mut self, time: u64, delay: Delay, place: PlaceId) -> io::Result<()> {
        self.now += time;
        self.push(time, delay, place)
    }

    fn starve(&mut self, time: u64) -> io::Result<()> {
        let time = time.min(self.starved);
        self.starved -= time;
        self.pass(time, Delay::NoCore, NOWHERE)
    }

    /// Time for which the thread had a core, with the stretches between in which it had none.
    fn run(&mut self, mut time: u64, delay: Delay, place: PlaceId) -> io::Result<()> {
        while let [later @ .., (start, lost)] = self.no_core
            && let until_then = start.saturating_sub(self.now)
            && until_then < time
        {
            self.no_core = later;
            self.pass(until_then, delay, place)?;
            self.starve(*lost)?;
            time -= until_then;
        }
        self.pass(time, delay, place)
    }
}
