//! Steps that nothing names, found in the order of the work on the busiest stream.
//!
//! Each pair of neighbours in that order is an anchor. An anchor that comes once in a step cuts the
//! work into parts that are alike, and that together hold most of it.

use std::io;

use rustc_hash::FxHashMap;

use super::unit::{self, Boundaries, MAX_STEPS, Repeating, Source};
use crate::offline::analysis::distribution::median;
use crate::offline::analysis::ledger::{Subject, WorkEntry};
use crate::offline::analysis::names::NameId;

const MAX_ANCHORS: usize = 1 << 17;
/// Past the limit on names.
const ANY_REPLAY: NameId = NameId(u16::MAX);

/// A piece of work, by what it follows.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Anchor {
    name: NameId,
    after: Option<NameId>,
    after_a_wait: bool,
    begins_a_graph: bool,
}

/// A piece of work on the stream.
struct Piece {
    index: u64,
    anchor: Anchor,
    /// The sum of a hash of each name before it.
    content: u64,
    launched: u64,
    /// How long the host took to get to it.
    delay: u64,
    waits: u32,
    from_graph: bool,
}

fn scan(subject: Subject<'_>, mut visit: impl FnMut(&Piece)) -> io::Result<()> {
    let track = subject.main_track();
    let has_launches = subject.has_launches();
    let (mut index, mut content) = (0, 0u64);
    let mut before: Option<(WorkEntry, u64)> = None;
    subject.scan_work(|work, launched| {
        if work.track != track {
            return;
        }
        let mut work = *work;
        // A timed replay must look as an untimed one does, so each is then one piece without a name.
        if subject.ledger.has_untimed_replays && work.from_graph {
            if before.is_some_and(|(_, last_launched)| last_launched == launched) {
                return;
            }
            work.name = ANY_REPLAY;
        }
        let (last, last_launched) = before.unwrap_or((work, launched));
        visit(&Piece {
            index,
            content,
            anchor: Anchor {
                name: work.name,
                after: before.map(|_| last.name),
                after_a_wait: work.waits != last.waits,
                begins_a_graph: work.from_graph && (launched != last_launched || index == 0),
            },
            launched,
            delay: launched.saturating_sub(if has_launches {
                last_launched
            } else {
                last.end
            }),
            waits: work.waits,
            from_graph: work.from_graph,
        });
        index += 1;
        content = content.wrapping_add(scrambled(work.name));
        before = Some((work, launched));
    })
}

/// Sums of these are equal only for equal names.
fn scrambled(name: NameId) -> u64 {
    let spread = (u64::from(name.0) + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (spread ^ spread >> 32).wrapping_mul(spread | 1)
}

fn is_about(length: u64, usual: u64) -> bool {
    length.abs_diff(usual) <= usual / 10
}

/// The work from one occurrence of an anchor to the next.
#[derive(Clone, Copy, Default)]
struct Part {
    length: u64,
    content: u64,
    waits: bool,
}

/// The parts that one anchor cuts off.
#[derive(Default)]
struct Parts {
    /// The index, content and waits at its latest occurrence.
    at: (u64, u64, u32),
    latest: Part,
    all: u64,
    waiting: u64,
    /// Those that have the same kernels as a neighbour. The steps of a server differ with their
    /// batches, so also those that only have about as many.
    same: Run,
    alike: Run,
}

/// Some of the parts, and the work in them.
#[derive(Clone, Copy, Default)]
struct Run {
    parts: u64,
    covered: u64,
    has_latest: bool,
}

impl Run {
    fn add(&mut self, fits: bool, part: &Part, before: &Part) {
        if fits {
            self.parts += if self.has_latest { 1 } else { 2 };
            self.covered += part.length + if self.has_latest { 0 } else { before.length };
        }
        self.has_latest = fits;
    }
}

impl Parts {
    fn cut(&mut self, piece: &Piece) {
        let part = Part {
            length: piece.index - self.at.0,
            content: piece.content.wrapping_sub(self.at.1),
            waits: piece.waits != self.at.2,
        };
        let before = std::mem::replace(&mut self.latest, part);
        self.at = (piece.index, piece.content, piece.waits);
        self.all += 1;
        self.waiting += u64::from(part.waits);
        self.same
            .add(part.content == before.content, &part, &before);
        self.alike
            .add(is_about(part.length, before.length), &part, &before);
    }

    /// With the length of a part, if they repeat and hold most of this much work.
    fn repeating(&self, work: u64) -> Option<Repeating<u64>> {
        let waits = 10 * self.waiting >= 9 * self.all;
        // Lengths alone agree by chance too easily.
        let trusts_lengths = waits && self.alike.parts >= 4 && 4 * self.alike.parts >= 3 * self.all;
        let run = if trusts_lengths {
            self.alike
        } else {
            self.same
        };
        let length = run.covered.checked_div(run.parts)?;
        // No anchor ends the last part.
        let covered = run.covered + length;
        (2 * covered >= work).then_some(Repeating {
            what: length,
            count: run.parts + 1,
            covered,
            waits,
        })
    }
}

/// What repeats on the stream.
pub(super) struct Period {
    anchor: Anchor,
    length: u64,
    pub count: u64,
    /// There is a step for each launch of a graph.
    is_a_graph: bool,
}

/// Also says whether most of the work comes from graphs.
pub(super) fn period(subject: Subject<'_>) -> io::Result<(Option<Period>, bool)> {
    let mut anchors = FxHashMap::<Anchor, Parts>::default();
    let (mut all, mut in_graphs, mut graphs) = (0, 0, 0);
    scan(subject, |piece| {
        all += 1;
        in_graphs += u64::from(piece.from_graph);
        graphs += u64::from(piece.anchor.begins_a_graph);
        if let Some(parts) = anchors.get_mut(&piece.anchor) {
            parts.cut(piece);
        } else if anchors.len() < MAX_ANCHORS {
            let at = (piece.index, piece.content, piece.waits);
            anchors.insert(
                piece.anchor,
                Parts {
                    at,
                    ..Parts::default()
                },
            );
        }
    })?;
    let is_mostly_graphs = 2 * in_graphs > all;
    // What repeats within a graph is its layers.
    let shortest = if is_mostly_graphs {
        in_graphs / graphs.max(1) / 2
    } else {
        0
    };
    let repeating = anchors.iter().filter_map(|(&anchor, parts)| {
        let Repeating {
            what: length,
            count,
            covered,
            waits,
        } = parts.repeating(all)?;
        (length >= shortest).then_some(Repeating {
            what: (anchor, length),
            count,
            covered,
            waits,
        })
    });
    let mut candidates: Vec<_> = repeating.collect();
    candidates.sort_by_key(|candidate| candidate.what);
    let period = unit::choose(candidates).map(|chosen| Period {
        anchor: chosen.what.0,
        length: chosen.what.1,
        count: chosen.count,
        is_a_graph: is_mostly_graphs && chosen.count.abs_diff(graphs) <= 1,
    });
    Ok((period, is_mostly_graphs))
}

/// One step of the sequence.
#[derive(Clone, Copy)]
struct Step {
    start: u64,
    last_launch: u64,
    length: u64,
    /// A bit for each name in it, or for several.
    names: u128,
}

impl Step {
    fn resembles(&self, other: &Self) -> bool {
        let shared = (self.names & other.names).count_ones();
        let either = (self.names | other.names).count_ones();
        4 * shared >= 3 * either && 4 * self.length >= 3 * other.length
    }
}

impl Period {
    pub fn boundaries(&self, subject: Subject<'_>) -> io::Result<Option<Boundaries>> {
        let mut firsts = self.first_pieces(subject)?.into_iter().peekable();
        let mut steps = Vec::<Step>::new();
        scan(subject, |piece| {
            if firsts.next_if(|&first| first <= piece.index).is_some()
                && steps.last().is_none_or(|last| last.start < piece.launched)
            {
                let start = piece.launched;
                steps.push(Step {
                    start,
                    last_launch: start,
                    length: 0,
                    names: 0,
                });
            }
            // What follows the last step is no part of it.
            let is_last = firsts.peek().is_none();
            if let Some(step) = steps
                .last_mut()
                .filter(|it| !is_last || it.length < self.length)
            {
                step.last_launch = step.last_launch.max(piece.launched);
                step.length += 1;
                step.names |= 1 << (piece.anchor.name.0 % 128);
            }
        })?;
        // A prompt has the anchor of a token, and other kernels.
        let usual = steps
            .iter()
            .skip(steps.len() / 2)
            .find(|it| is_about(it.length, self.length));
        let Some(usual) = usual else { return Ok(None) };
        let is_usual = |step: &Step| step.resembles(usual);
        let first = steps.iter().position(is_usual).unwrap_or(0);
        let last = steps.iter().rposition(is_usual).unwrap_or(first);
        Ok((first < last).then(|| Boundaries {
            source: if self.is_a_graph {
                Source::GraphLaunch
            } else {
                Source::Kernels
            },
            name: None,
            starts: steps[first..=last].iter().map(|step| step.start).collect(),
            end: steps[last].last_launch.saturating_add(1),
        }))
    }

    /// The index at which each step begins. The anchor may be anywhere in a step, which is taken
    /// to begin with the launch that the host needs longest to get to.
    fn first_pieces(&self, subject: Subject<'_>) -> io::Result<Vec<u64>> {
        let mut anchors = Vec::<u64>::new();
        let mut leads = Vec::new();
        let mut slowest = (0, 0);
        scan(subject, |piece| {
            slowest = slowest.max((piece.delay, piece.index));
            if piece.anchor == self.anchor && anchors.len() < MAX_STEPS {
                if anchors
                    .last()
                    .is_some_and(|last| is_about(piece.index - last, self.length))
                {
                    leads.push(piece.index - slowest.1);
                }
                anchors.push(piece.index);
                slowest = (0, piece.index);
            }
        })?;
        let lead = median(leads);
        let mut firsts: Vec<_> = anchors
            .iter()
            .map(|index| index.saturating_sub(lead))
            .collect();
        // The first step follows nothing, so it may lack the anchor.
        if let Some(earlier) = firsts
            .first()
            .and_then(|first| first.checked_sub(self.length))
        {
            firsts.insert(0, earlier);
        }
        firsts.dedup();
        Ok(firsts)
    }
}
