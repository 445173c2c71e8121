//! A job's collectives, across its ranks.

mod lateness;
mod participants;
mod stalls;
mod table;
#[cfg(test)]
mod tests;

use std::io;
use std::ops::Range;

use crate::event::track_table::TrackTable;
use crate::offline::collectives::{Collectives, Roster, matched_kernels};
use lateness::Arrivals;
pub(super) use lateness::Lateness;
pub(super) use participants::Participant;
use participants::Participants;
use stalls::Stalls;
pub(crate) use table::CollectiveRow;
use table::Table;

pub(super) struct Job {
    pub roster: Roster,
    pub participants: Participants,
    pub rows: Vec<CollectiveRow>,
    pub arrivals: Arrivals,
    pub stalls: Stalls,
}

impl Job {
    pub fn new(collectives: Collectives, tracks: &TrackTable) -> io::Result<Self> {
        let participants = Participants::new(&collectives.roster, tracks);
        let mut stalls = Stalls::new(&collectives.roster);
        let (mut table, mut arrivals) = (Table::default(), Arrivals::default());
        let roster = collectives.visit(|roster, parts| {
            stalls.add(roster, parts);
            let Some(kernels) = matched_kernels(roster, parts) else {
                table.add_unmatched(roster, parts);
                return Ok(());
            };
            table.add_matched(roster, &kernels);
            // In a broadcast, the shortest kernel may be that of a rank which was early.
            if roster.needs_all_ranks(&kernels[0]) {
                arrivals.add(&kernels, &participants)?;
            }
            Ok(())
        })?;
        stalls.end_series();
        Ok(Self {
            roster,
            participants,
            rows: table.rows(),
            arrivals,
            stalls,
        })
    }

    /// Of the participants that have a collective in this time, the costliest first.
    pub fn lateness(&self, window: &Range<u64>) -> io::Result<Vec<Lateness>> {
        (self.arrivals).lateness(window, &self.roster, &self.participants)
    }

    /// The limits of what the collectives say.
    pub fn notes(&self) -> impl Iterator<Item = (bool, &'static str)> {
        let communicators = || self.roster.communicators.iter();
        let lacks_ranks = communicators().any(|it| {
            it.ranks
                .is_some_and(|ranks| it.members.len() < ranks as usize)
        });
        [
            (self.roster.overflowed, "there are too many communicators or kinds of collectives: the later ones are left out"),
            (lacks_ranks, "the trace lacks some ranks, so time spent waiting for those counts as moving data, or is not told apart"),
            (
                communicators().any(|it| it.is_matched_by_order && !it.is_unmatched && it.members.len() > 1),
                "collectives without sequence numbers are matched by their order",
            ),
            (
                communicators().any(|it| it.is_unmatched),
                "collectives without sequence numbers are not matched, as their order differs among the ranks",
            ),
            (
                self.roster.members.iter().any(|it| it.has_captured),
                "collectives in graphs are left out, as RCCL does not report their replays",
            ),
        ]
        .into_iter()
    }
}
