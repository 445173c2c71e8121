//! What the ends of the ranks' traces say of a hang: who launched what the others did not.

use std::collections::BTreeMap;
use std::rc::Rc;

use crate::offline::collectives::{Part, Role, Roster, Series};

const MAX_UNJOINED: usize = 10_000;
/// RCCL's name for several kinds that it has none for. They do not share their sequence numbers.
const UNNAMED_KIND: &str = "Collective";

/// How far one member has come.
#[derive(Clone, Copy, Default)]
pub(in crate::offline::analysis) struct Progress {
    /// The first operation of the last kernel that it launched.
    pub last_launched: Option<Part>,
    /// When it launched the last kernel that has ended, and when that was.
    done_until: Option<u64>,
    pub last_end: u64,
    pub longest_kernel: u64,
    /// The last collective in which it has any part, and the last in which it has a kernel.
    seen_in: u64,
    ended_in: u64,
}

impl Progress {
    /// A communicator's kernels end in the order of their launches.
    pub fn has_unfinished(&self) -> bool {
        self.last_launched.map(|it| it.start) > self.done_until
    }
}

/// An operation that some members launched, and after which others launched none of its series.
pub(in crate::offline::analysis) struct Unjoined {
    pub launched: Rc<[Part]>,
    pub missing: Vec<u32>,
}

pub(in crate::offline::analysis) struct Stalls {
    /// By member.
    pub progress: Vec<Progress>,
    pub unjoined: Vec<Unjoined>,
    /// By communicator: the first operation on whose size or type its ranks disagree.
    pub mismatches: BTreeMap<u32, Rc<[Part]>>,
    /// Counts the collectives.
    serial: u64,
    series: Option<(u32, Series)>,
    /// By member: the first operation of that series since which it has launched none.
    absent: BTreeMap<u32, Rc<[Part]>>,
}

impl Stalls {
    pub(super) fn new(roster: &Roster) -> Self {
        Self {
            progress: vec![Progress::default(); roster.members.len()],
            unjoined: Vec::new(),
            mismatches: BTreeMap::new(),
            serial: 0,
            series: None,
            absent: BTreeMap::new(),
        }
    }

    /// Takes the parts of one collective. A series comes in its order.
    pub(super) fn add(&mut self, roster: &Roster, parts: &[Part]) {
        let first = &parts[0];
        if self.series.replace((first.communicator, first.series)) != self.series {
            self.end_series();
        }
        let launched: Rc<[Part]> = parts.iter().copied().filter(|it| !it.is_kernel()).collect();
        self.note_progress(parts);
        for part in parts {
            self.absent.remove(&part.member);
        }
        // If any kernel has ended, the absent ranks lack only the record of it.
        if launched.len() == parts.len() {
            let takes_part = |member: &&u32| match first.series {
                Series::Collective(_) => true,
                Series::Transfer { from, to } => {
                    [Some(from), Some(to)].contains(&roster.members[**member as usize].rank)
                }
            };
            for &member in roster.communicator(first).members.iter().filter(takes_part) {
                if self.progress[member as usize].seen_in != self.serial {
                    self.absent
                        .entry(member)
                        .or_insert_with(|| Rc::clone(&launched));
                }
            }
        }
        let is_comparable =
            matches!(first.series, Series::Collective(kind) if roster.text(kind) != UNNAMED_KIND);
        let differ =
            |pair: &[Part]| (pair[0].bytes, pair[0].datatype) != (pair[1].bytes, pair[1].datatype);
        if is_comparable && launched.windows(2).any(differ) {
            let earliest = self
                .mismatches
                .entry(first.communicator)
                .or_insert_with(|| Rc::clone(&launched));
            if launched[0].start < earliest[0].start {
                *earliest = launched;
            }
        }
    }

    fn note_progress(&mut self, parts: &[Part]) {
        self.serial += 1;
        for part in parts {
            let progress = &mut self.progress[part.member as usize];
            progress.seen_in = self.serial;
            if part.is_kernel() {
                progress.ended_in = self.serial;
                progress.last_end = progress.last_end.max(part.end);
                progress.longest_kernel = progress.longest_kernel.max(part.duration());
            }
        }
        for part in parts.iter().filter(|it| it.role == Role::Launched) {
            let progress = &mut self.progress[part.member as usize];
            if progress
                .last_launched
                .is_none_or(|last| last.start < part.start)
            {
                progress.last_launched = Some(*part);
            }
            if progress.ended_in == self.serial {
                progress.done_until = progress.done_until.max(Some(part.start));
            }
        }
    }

    /// Call it after the last collective too.
    pub(super) fn end_series(&mut self) {
        let mut by_sequence = BTreeMap::new();
        for (member, launched) in std::mem::take(&mut self.absent) {
            let new = || Unjoined {
                launched: Rc::clone(&launched),
                missing: Vec::new(),
            };
            by_sequence
                .entry(launched[0].sequence)
                .or_insert_with(new)
                .missing
                .push(member);
        }
        let room = MAX_UNJOINED - self.unjoined.len();
        self.unjoined.extend(by_sequence.into_values().take(room));
    }
}
