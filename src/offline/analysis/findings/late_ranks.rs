//! What a late rank did before the collectives that it held up, and the others did not.

use std::io::{self, Read, Write};
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::evidence::Evidence;
use crate::offline::analysis::collectives::{Job, Lateness};
use crate::offline::analysis::ledger::{Delay, IdleEntry};
use crate::offline::analysis::names::{SliceKind, WorkKind};
use crate::offline::analysis::profile::{Cause, Excess};
use crate::offline::analysis::store::take_due;
use crate::offline::sort::{Sortable, Sorter, read_words, write_words};

const RUN_BYTES: usize = 1 << 20;
/// What explains less of the wait than this is not named.
const EXPLAINED_PERCENT: i128 = 25;

/// A collective's kernel. What its GPU did since the one before counts for a late rank, or against it.
struct Mark {
    time: u64,
    device: usize,
    /// An index into the ranks that are explained.
    rank: usize,
    is_own: bool,
}

impl Sortable for Mark {
    type Key = u64;

    fn key(&self) -> u64 {
        self.time
    }

    fn write(&self, out: &mut impl Write) -> io::Result<()> {
        write_words(
            [
                self.time,
                self.device as u64,
                self.rank as u64,
                self.is_own.into(),
            ],
            out,
        )
    }

    fn read(input: &mut impl Read) -> io::Result<Self> {
        let [time, device, rank, is_own] = read_words(input)?;
        Ok(Self {
            time,
            device: device as usize,
            rank: rank as usize,
            is_own: is_own != 0,
        })
    }
}

type Times = FxHashMap<Excess, i128>;

fn marks(job: &Job, ranks: &[Lateness], window: &Range<u64>) -> io::Result<Sorter<Mark>> {
    let mut marks = Sorter::new(RUN_BYTES);
    for arrival in job.arrivals.within(window) {
        let arrival = arrival?;
        let Some(rank) = ranks.iter().position(|it| it.participant == arrival.last.0) else {
            continue;
        };
        for ((participant, time), is_own) in [(arrival.last, true), (arrival.usual, false)] {
            if let Some(device) = job.participants.all[participant].device {
                marks.push(Mark {
                    time,
                    device,
                    rank,
                    is_own,
                })?;
            }
        }
    }
    Ok(marks)
}

fn cause_of(idle: &IdleEntry) -> Option<Cause> {
    Some(match idle.delay {
        Delay::Held | Delay::HeldUnseen | Delay::Paused => return None,
        Delay::Late => Cause::HostWork,
        Delay::BetweenLaunches => Cause::Launching,
        Delay::NoCore => Cause::NoCore,
        Delay::HostFunction => Cause::HostFunction,
        Delay::Queued => Cause::Queued,
        Delay::Unknown => Cause::Unknown,
    })
}

/// For each of these ranks, as in "its GPU …".
pub(in crate::offline::analysis) fn what_came_before(
    evidence: Evidence<'_>,
    job: &Job,
    ranks: &[Lateness],
    window: &Range<u64>,
) -> io::Result<Vec<Option<String>>> {
    let mut excesses = vec![Times::default(); ranks.len()];
    let mut marks = marks(job, ranks, window)?.finish()?;
    let mut marks = std::iter::from_fn(|| marks.next().transpose()).peekable();
    let (ledger, table) = (evidence.subject.ledger, evidence.subject.table);
    let mut idle = ledger.idle.iter().peekable();
    // By device: since its last collective began.
    let mut recent = vec![Times::default(); table.devices.len()];
    for work in ledger.work.iter() {
        if marks.peek().is_none() {
            break;
        }
        let work = work?;
        take_due(
            &mut idle,
            |it| it.end <= work.start,
            |idle| {
                if let Some(cause) = cause_of(&idle) {
                    *recent[idle.device as usize]
                        .entry(Excess::Idle(cause, idle.place))
                        .or_default() += i128::from(idle.time);
                }
            },
        )?;
        take_due(
            &mut marks,
            |it| it.time <= work.start,
            |mark| {
                for (&what, &time) in &recent[mark.device] {
                    *excesses[mark.rank].entry(what).or_default() +=
                        if mark.is_own { time } else { -time };
                }
            },
        )?;
        if let Some(device) = table.get(work.track).device {
            if evidence.names[work.name].kind == SliceKind::Work(WorkKind::Communication) {
                recent[device].clear();
            }
            *recent[device].entry(Excess::Work(work.name)).or_default() +=
                i128::from(work.end - work.start);
        }
    }
    let clauses = ranks
        .iter()
        .zip(&excesses)
        .map(|(rank, excesses)| clause(evidence, excesses, rank.cost_ns));
    Ok(clauses.collect())
}

fn clause(evidence: Evidence<'_>, excesses: &Times, cost_ns: u64) -> Option<String> {
    let (mut idle, mut parts, mut busy, mut largest) = (0, Vec::new(), 0, None);
    for (&what, &time) in excesses {
        match what {
            Excess::Idle(cause, place) => {
                idle += time;
                parts.extend(u64::try_from(time).ok().map(|time| (cause, place, time)));
            }
            // The others' time in the collective before is their wait, which is no work of theirs.
            Excess::Work(name) if time < 0 && evidence.names[name].collective => {}
            Excess::Work(name) => {
                busy += time;
                largest = largest.max(Some((time, name)));
            }
        }
    }
    if idle.max(busy) * 100 <= i128::from(cost_ns) * EXPLAINED_PERCENT {
        return None;
    }
    if idle > busy {
        // Without launches, the trace may lack other work as well.
        let (cause, place) = evidence
            .main_cause(&parts)
            .filter(|it| it.0 != Cause::Unknown)?;
        return Some(format!(
            "is idle for longer, as {}",
            evidence.because(cause, place)
        ));
    }
    let (_, name) = largest?;
    Some(match evidence.names[name].collective {
        true => "is held up in the collective before".into(),
        false => format!("works for longer, most of all in {}", evidence.short(name)),
    })
}
