//! Corrects the offsets between hosts' clocks by their collectives.
//!
//! No rank ends an all-reduce before every rank has begun it, which bounds the offset on both
//! sides. If one host is always the later, one bound is far off. But all ranks end at nearly the
//! same moment, so the ends of the quickest collectives give the estimate.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BinaryHeap, VecDeque};
use std::io;

use crate::offline::collectives::{Collectives, Part, matched_kernels};

/// Of two clocks, the quickest so many collectives give the estimate.
const QUICKEST: usize = 101;
/// Fewer give none, as one stamp may be wrong.
const MIN_COLLECTIVES: u64 = 3;

/// What to add to one clock's times, so that they agree with another's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Correction {
    pub(crate) nanos: i64,
    /// The true correction lies between these. `None` if they contradict each other.
    pub(crate) bounds: Option<(i64, i64)>,
    pub(crate) collectives: u64,
}

/// What their collectives say of the correction of one clock against another.
struct Pair {
    count: u64,
    least: i64,
    most: i64,
    /// How long each took to move its data, and how far apart its ends were.
    quickest: BinaryHeap<(u64, i64)>,
}

impl Pair {
    fn correction(&self) -> Option<Correction> {
        let mut by_ends: Vec<_> = self.quickest.iter().map(|it| it.1).collect();
        by_ends.sort_unstable();
        let median = *by_ends
            .get(by_ends.len() / 2)
            .filter(|_| self.count >= MIN_COLLECTIVES)?;
        let bounds = (self.least <= self.most).then_some((self.least, self.most));
        let is_possible =
            |nanos| bounds.is_none_or(|(least, most)| (least..=most).contains(&nanos));
        // The ends differ by up to this much, so they cannot improve on clocks that agree better.
        let precision = self.quickest.iter().map(|it| it.0).min()?;
        let nanos = match bounds {
            _ if median.unsigned_abs() <= precision && is_possible(0) => 0,
            Some((least, most)) => median.clamp(least, most),
            None => median,
        };
        Some(Correction {
            nanos,
            bounds,
            collectives: self.count,
        })
    }
}

impl Correction {
    fn reversed(self) -> Self {
        Self {
            nanos: self.nanos.saturating_neg(),
            bounds: (self.bounds)
                .map(|(least, most)| (most.saturating_neg(), least.saturating_neg())),
            ..self
        }
    }

    /// For a clock that has this correction against one that has `base`.
    fn after(self, base: Self) -> Self {
        let add = |(own, base): ((i64, i64), (i64, i64))| {
            (own.0.saturating_add(base.0), own.1.saturating_add(base.1))
        };
        Self {
            nanos: self.nanos.saturating_add(base.nanos),
            bounds: self.bounds.zip(base.bounds).map(add),
            ..self
        }
    }
}

/// The last start and the first end of one collective on one clock, as wall-clock times.
type Meeting = (i128, i128);

/// `clock_of` gives a process's clock, and the wall-clock time at which that read zero. The result
/// has each corrected clock, with the one that it now agrees with.
pub(super) fn corrections(
    collectives: Collectives,
    clock_of: impl Fn(usize) -> Option<(usize, i64)>,
) -> io::Result<BTreeMap<usize, (usize, Correction)>> {
    let mut pairs = BTreeMap::new();
    collectives.visit(|roster, parts| {
        let is_exact = |it: &Vec<Part>| {
            roster.needs_all_ranks(&it[0]) && !roster.communicator(&it[0]).is_matched_by_order
        };
        if let Some(kernels) = matched_kernels(roster, parts).filter(is_exact) {
            let mut meetings = BTreeMap::<usize, Meeting>::new();
            for kernel in &kernels {
                if let Some((clock, boot)) = clock_of(roster.member(kernel).process) {
                    let [start, end] =
                        [kernel.start, kernel.end].map(|it| i128::from(it) + i128::from(boot));
                    let meeting = meetings.entry(clock).or_insert((start, end));
                    *meeting = (meeting.0.max(start), meeting.1.min(end));
                }
            }
            add_to_pairs(&meetings, kernels[0].duration(), &mut pairs);
        }
        Ok(())
    })?;
    Ok(spread(&pairs))
}

/// Each clock is paired only with the first, so that the pairs do not grow with the square.
fn add_to_pairs(
    meetings: &BTreeMap<usize, Meeting>,
    moving: u64,
    pairs: &mut BTreeMap<(usize, usize), Pair>,
) {
    let Some((&first, &(first_start, first_end))) = meetings.first_key_value() else {
        return;
    };
    let narrow = |nanos: i128| nanos.clamp(i64::MIN.into(), i64::MAX.into()) as i64;
    for (&clock, &(start, end)) in meetings.iter().skip(1) {
        let pair = pairs.entry((first, clock)).or_insert(Pair {
            count: 0,
            least: i64::MIN,
            most: i64::MAX,
            quickest: BinaryHeap::new(),
        });
        pair.count += 1;
        pair.least = pair.least.max(narrow(first_start - end));
        pair.most = pair.most.min(narrow(first_end - start));
        pair.quickest.push((moving, narrow(first_end - end)));
        if pair.quickest.len() > QUICKEST {
            pair.quickest.pop();
        }
    }
}

/// From the first clock of each connected set, by the fewest steps.
fn spread(pairs: &BTreeMap<(usize, usize), Pair>) -> BTreeMap<usize, (usize, Correction)> {
    const NONE: Correction = Correction {
        nanos: 0,
        bounds: Some((0, 0)),
        collectives: 0,
    };
    let mut neighbours = BTreeMap::<usize, Vec<(usize, Correction)>>::new();
    for (&(first, second), pair) in pairs {
        if let Some(correction) = pair.correction() {
            neighbours
                .entry(first)
                .or_default()
                .push((second, correction));
            neighbours
                .entry(second)
                .or_default()
                .push((first, correction.reversed()));
        }
    }
    let mut found = BTreeMap::new();
    for &root in neighbours.keys() {
        let mut queue = VecDeque::from([(root, NONE)]);
        while let Some((clock, correction)) = queue.pop_front() {
            if let Entry::Vacant(place) = found.entry(clock) {
                place.insert((root, correction));
                queue.extend(
                    neighbours[&clock]
                        .iter()
                        .map(|&(next, own)| (next, own.after(correction))),
                );
            }
        }
    }
    found.retain(|clock, (root, _)| clock != root);
    found
}
