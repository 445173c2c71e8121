//! The idle time of the steady state, by its cause and its place in the program.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::per_step::PerStep;
use crate::event::calls::CallEffect;
use crate::offline::analysis::ledger::{Delay, IdleEntry};
use crate::offline::analysis::names::{Purpose, SliceKind, SliceNames};
use crate::offline::analysis::places::{NOWHERE, PlaceId, Places};
use crate::offline::analysis::steps::JudgedCursor;

/// A GPU needs less than this from one piece of work to the next.
const DISPATCH_NS: u64 = 100_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Cause {
    HostWork,
    /// The thread was ready to run, and had no core.
    NoCore,
    Synchronization,
    /// A wait that no call shows.
    UnseenWait,
    /// The host's time from one launch to the next.
    Launching,
    /// The GPU's time from one piece of work to the next.
    Dispatch,
    Allocation,
    CopyCall,
    /// The host is in a collective of its own, such as an MPI barrier.
    HostCollective,
    HostFunction,
    Queued,
    /// The launch is not in the trace.
    Unknown,
    /// The same, for a gap that is short.
    UnknownShort,
}

/// The idle time of one cause at one place.
#[derive(Clone, Default)]
pub(crate) struct Cost {
    pub per_step: PerStep,
    pub gaps: u64,
    /// The most that it has of one gap, and when that gap begins.
    pub largest: (u64, u64),
    /// The same for its latest gap.
    latest: (u64, u64),
}

impl Cost {
    fn add_to_gap(&mut self, time: u64, gap_start: u64) {
        if self.gaps == 0 || self.latest.1 != gap_start {
            self.gaps += 1;
            self.latest = (0, gap_start);
        }
        self.latest.0 += time;
        if self.latest.0 > self.largest.0 {
            self.largest = self.latest;
        }
    }
}

/// One gap, and its parts.
#[derive(Clone, Default)]
pub(crate) struct Gap {
    pub start: u64,
    pub length: u64,
    pub parts: Vec<(Cause, PlaceId, u64)>,
}

#[derive(Default)]
pub(crate) struct IdleProfile {
    pub costs: FxHashMap<(Cause, PlaceId), Cost>,
    /// What the host did in the time that is put down to waits.
    pub after_waits: BTreeMap<PlaceId, u64>,
    pub longest: Gap,
    pub second_longest: u64,
    current: Gap,
    /// How far ahead the thread would be but for its last wait, and that wait. It is used up by
    /// the time for which the thread is then late, in the first gap and in later ones.
    lead: Option<(u64, Cause, PlaceId)>,
}

pub(super) struct IdleScan<'a> {
    pub names: &'a SliceNames,
    pub places: &'a Places,
    pub window: Range<u64>,
    pub steps: JudgedCursor<'a>,
    pub watched: &'a [usize],
    /// Where the last part of a gap has ended.
    pub now: u64,
    pub profile: IdleProfile,
}

impl IdleScan<'_> {
    /// The cause that a place names by itself, whatever else delayed the thread.
    fn cause_in(&self, idle: &IdleEntry) -> Option<Cause> {
        let slice = self.places[idle.place].slice;
        let name = &self.names[self.places[slice].name?];
        match name.kind {
            _ if name.purpose == Purpose::Allocation => Some(Cause::Allocation),
            _ if name.collective => Some(Cause::HostCollective),
            SliceKind::Call(call) if call.synchronizes() => Some(Cause::Synchronization),
            SliceKind::Call(CallEffect::AsyncCopy | CallEffect::BlockingCopy)
                if idle.delay == Delay::Late =>
            {
                Some(Cause::CopyCall)
            }
            _ => None,
        }
    }

    pub fn visit(&mut self, idle: &IdleEntry) {
        let gap_start = idle.start.max(self.window.start);
        if gap_start >= idle.end.min(self.window.end) {
            return;
        }
        let start = self.now.max(idle.start);
        if !matches!(idle.delay, Delay::Held | Delay::HeldUnseen) {
            self.now = start + idle.time;
        }
        let mut part = start.max(gap_start)..self.now.min(self.window.end);
        let (cause, place) = match idle.delay {
            Delay::Paused => return,
            Delay::Held | Delay::HeldUnseen => {
                let wait = match idle.delay {
                    Delay::Held => Cause::Synchronization,
                    _ => Cause::UnseenWait,
                };
                let cause = self.cause_in(idle).unwrap_or(wait);
                self.profile.lead = Some((idle.time, cause, idle.place));
                return;
            }
            Delay::Late | Delay::BetweenLaunches => match self.cause_in(idle) {
                Some(cause) => (cause, idle.place),
                None => {
                    part.start += self.use_lead(&part, idle.place, gap_start);
                    match idle.delay {
                        Delay::Late => (Cause::HostWork, idle.place),
                        _ => (Cause::Launching, idle.place),
                    }
                }
            },
            Delay::NoCore => (Cause::NoCore, NOWHERE),
            Delay::HostFunction => (Cause::HostFunction, idle.place),
            Delay::Queued if idle.time < DISPATCH_NS => (Cause::Dispatch, NOWHERE),
            Delay::Queued => (Cause::Queued, idle.place),
            Delay::Unknown if idle.time < DISPATCH_NS => (Cause::UnknownShort, NOWHERE),
            Delay::Unknown => (Cause::Unknown, NOWHERE),
        };
        self.add(cause, place, part, gap_start);
    }

    /// Returns how much of this late time the last wait answers for.
    fn use_lead(&mut self, late: &Range<u64>, doing: PlaceId, gap_start: u64) -> u64 {
        let Some((lead @ 1.., cause, wait)) = self.profile.lead else {
            return 0;
        };
        let used = lead.min(late.end.saturating_sub(late.start));
        self.profile.lead = Some((lead - used, cause, wait));
        if doing != wait {
            *self.profile.after_waits.entry(doing).or_default() += used;
        }
        self.add(cause, wait, late.start..late.start + used, gap_start);
        used
    }

    /// A gap often has the end of one step and the start of the next.
    fn add(&mut self, cause: Cause, place: PlaceId, part: Range<u64>, gap_start: u64) {
        let profile = &mut self.profile;
        self.steps.share_out(part, |step, time| {
            let cost = profile.costs.entry((cause, place)).or_default();
            cost.per_step.add(step, time, self.watched);
            cost.add_to_gap(time, gap_start);
            if profile.current.start != gap_start {
                profile.end_gap();
                profile.current.start = gap_start;
            }
            profile.current.length += time;
            profile.current.parts.push((cause, place, time));
        });
    }

    pub fn finish(mut self) -> IdleProfile {
        self.profile.end_gap();
        self.profile
    }
}

impl IdleProfile {
    fn end_gap(&mut self) {
        if self.current.length > self.longest.length {
            std::mem::swap(&mut self.current, &mut self.longest);
        }
        self.second_longest = self.second_longest.max(self.current.length);
        self.current.length = 0;
        self.current.parts.clear();
    }
}
