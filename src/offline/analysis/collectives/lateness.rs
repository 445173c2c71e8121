//! Which rank is the last to join the collectives, and what that costs the others.

use std::cmp::Reverse;
use std::io;
use std::ops::Range;

use super::participants::Participants;
use super::table::usual_waiter;
use crate::offline::analysis::store::{Record, Store};
use crate::offline::collectives::{Part, Roster};

/// A rank counts as late if the others wait for more than this share of the time that the data takes.
const LATE_PERCENT: u64 = 10;

/// One collective that no rank could finish before the last had come.
#[derive(Clone, Copy)]
pub(in crate::offline::analysis) struct Arrival {
    communicator: u32,
    is_late: bool,
    pub wait: u64,
    /// The participant that came last and one that waited as usual, and when their kernels began.
    pub last: (usize, u64),
    pub usual: (usize, u64),
}

impl Record<5> for Arrival {
    fn pack(&self) -> [u64; 5] {
        let who = (self.last.0 as u64) << 32 | self.usual.0 as u64;
        let what = u64::from(self.communicator) << 1 | u64::from(self.is_late);
        [who, what, self.wait, self.last.1, self.usual.1]
    }

    fn unpack([who, what, wait, last_start, usual_start]: [u64; 5]) -> Self {
        Self {
            communicator: (what >> 1) as u32,
            is_late: what & 1 != 0,
            wait,
            last: ((who >> 32) as usize, last_start),
            usual: (who as u32 as usize, usual_start),
        }
    }
}

/// How one participant fares.
#[derive(Clone, Copy, Default)]
pub(in crate::offline::analysis) struct Lateness {
    pub participant: usize,
    pub collectives: u64,
    pub late: u64,
    pub cost_ns: u64,
    /// The longest wait for it, and when that began.
    pub longest: (u64, u64),
}

#[derive(Default)]
pub(in crate::offline::analysis) struct Arrivals(Store<Arrival, 5>);

impl Arrivals {
    /// The shortest kernel comes first.
    pub(super) fn add(&mut self, kernels: &[Part], participants: &Participants) -> io::Result<()> {
        let (last, usual) = (&kernels[0], usual_waiter(kernels));
        let wait = usual.duration() - last.duration();
        let arrival = Arrival {
            communicator: last.communicator,
            is_late: wait > last.duration() / 100 * LATE_PERCENT,
            wait,
            last: (participants.index(last.member), last.start),
            usual: (participants.index(usual.member), usual.start),
        };
        self.0.push(&arrival).map(drop)
    }

    pub fn is_empty(&self) -> bool {
        self.0.len() == 0
    }

    /// Those whose last rank came in this time, in no order.
    pub fn within(&self, window: &Range<u64>) -> impl Iterator<Item = io::Result<Arrival>> {
        (self.0.iter()).filter(|it| it.as_ref().map_or(true, |it| window.contains(&it.last.1)))
    }

    /// Of the participants that have a collective in this time, the costliest first.
    pub(super) fn lateness(
        &self,
        window: &Range<u64>,
        roster: &Roster,
        participants: &Participants,
    ) -> io::Result<Vec<Lateness>> {
        let new = |participant| Lateness {
            participant,
            ..Lateness::default()
        };
        let mut all: Vec<_> = (0..participants.all.len()).map(new).collect();
        let mut counts = vec![0; roster.communicators.len()];
        for arrival in self.within(window) {
            let arrival = arrival?;
            counts[arrival.communicator as usize] += 1;
            let last = &mut all[arrival.last.0];
            last.late += u64::from(arrival.is_late);
            last.cost_ns = last.cost_ns.saturating_add(arrival.wait);
            last.longest = last.longest.max((arrival.wait, arrival.usual.1));
        }
        for (index, member) in (0..).zip(&roster.members) {
            all[participants.index(index)].collectives += counts[member.communicator as usize];
        }
        all.retain(|it| it.collectives > 0);
        all.sort_by_key(|it| Reverse(it.cost_ns));
        Ok(all)
    }
}
