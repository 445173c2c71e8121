//! The gaps in a GPU's work, and who is to blame for each.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::tally::HostActivity;
use crate::event::track_table::TrackTable;
use crate::offline::analysis::names::{NameId, SliceKind, SliceNames};
use crate::offline::analysis::places::{NOWHERE, PlaceId, Places};
use crate::offline::analysis::process_name::ProcessName;
use crate::offline::analysis::site::Site;
use crate::offline::analysis::span::Span;

/// Past this many, time is added up by cause and slice alone, without the range.
const MAX_BLAMES: usize = 20_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum IdleCause {
    /// The next work's launch is not in the trace.
    Unknown,
    /// The next work had been launched, and did not start.
    Queued,
    /// The thread was ready to run, and had no core.
    NoCore,
    /// The thread was busy with something else.
    LateLaunch,
    /// The thread would have launched in time, had it not waited for the GPU.
    Synchronization,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Blame {
    pub cause: IdleCause,
    pub activity: HostActivity,
}

/// A part of a gap.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Share {
    pub time: u64,
    pub blame: Blame,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Reason {
    pub cause: IdleCause,
    /// The synchronising call, or what the late thread was mostly in.
    pub activity: Option<String>,
    /// The range around that.
    pub range: Option<String>,
    /// For a call or a built-in, the operator or function that made it.
    pub caller: Option<String>,
    /// The late thread was asleep there, or waited for input or a lock.
    pub blocked: bool,
}

#[derive(Debug, Serialize)]
pub(crate) struct IdleTotal {
    #[serde(flatten)]
    pub reason: Reason,
    pub gaps: u64,
    pub total_ns: u64,
}

#[derive(Debug, Serialize)]
pub(crate) struct Gap {
    pub process: ProcessName,
    pub gpu: u32,
    pub start_ns: u64,
    pub duration_ns: u64,
    /// That of its largest share.
    #[serde(flatten)]
    pub reason: Reason,
    /// The thread that launched the next work.
    pub tid: Option<u32>,
    pub next_work: String,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct LongGap {
    duration: u64,
    start: Reverse<u64>,
    device: usize,
    blame: Blame,
    thread: Option<u32>,
    next: NameId,
}

#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct Total {
    time: u64,
    gaps: u64,
    /// The place that has most of the time, if any has: its lead over all others, and itself.
    majority: (u64, PlaceId),
}

impl Total {
    fn add(&mut self, time: u64, place: PlaceId) {
        self.time = self.time.saturating_add(time);
        self.gaps += 1;
        let (lead, leader) = self.majority;
        self.majority = if place == leader {
            (lead.saturating_add(time), place)
        } else {
            (
                lead.abs_diff(time),
                if time > lead { place } else { leader },
            )
        };
    }
}

pub(super) struct Idle {
    /// By blames that have no place.
    totals: FxHashMap<Blame, Total>,
    longest: BinaryHeap<Reverse<LongGap>>,
    keep: usize,
}

impl Blame {
    /// `place` is where most of its time was spent.
    fn reason(
        self,
        text: impl Fn(NameId) -> String,
        place: PlaceId,
        places: &Places,
        names: &SliceNames,
    ) -> Reason {
        Reason {
            cause: self.cause,
            activity: self.activity.name.map(&text),
            range: self.activity.range.map(&text),
            caller: caller(places.unblocked(place), places, names),
            blocked: places[place].is_blocked,
        }
    }
}

/// The operator or function behind a call or a built-in, whose own name says little.
fn caller(place: PlaceId, places: &Places, names: &SliceNames) -> Option<String> {
    let name = &names[places[place].name?];
    if !name.is_built_in() && !matches!(name.kind, SliceKind::Call(_)) {
        return None;
    }
    let site = Site::of(place, places, names);
    site.operator.or(site.frame)
}

impl Idle {
    pub fn new(keep: usize) -> Self {
        Self {
            totals: FxHashMap::default(),
            longest: BinaryHeap::new(),
            keep,
        }
    }

    pub fn add(
        &mut self,
        device: usize,
        start: u64,
        next: &Span,
        thread: Option<u32>,
        shares: &[Share; 4],
        names: &SliceNames,
    ) {
        for &Share { time, mut blame } in shares.iter().filter(|share| share.time > 0) {
            let place = std::mem::replace(&mut blame.activity.place, NOWHERE);
            let HostActivity { name, range, .. } = &mut blame.activity;
            for name in [name, range].into_iter().flatten() {
                *name = names[*name].family;
            }
            if self.totals.len() >= MAX_BLAMES && !self.totals.contains_key(&blame) {
                blame.activity.range = None;
            }
            self.totals.entry(blame).or_default().add(time, place);
        }
        let gap = Reverse(LongGap {
            duration: shares.iter().map(|share| share.time).sum(),
            start: Reverse(start),
            device,
            blame: shares.iter().fold(&shares[0], Ord::max).blame,
            thread,
            next: next.name,
        });
        if self.longest.len() < self.keep {
            self.longest.push(gap);
        } else if let Some(mut shortest) = self.longest.peek_mut()
            && gap < *shortest
        {
            *shortest = gap;
        }
    }

    pub fn totals(&self, names: &SliceNames, places: &Places) -> Vec<IdleTotal> {
        let mut totals: Vec<_> = self.totals.iter().collect();
        totals.sort_by_key(|&(blame, total)| Reverse((total, blame)));
        let describe = |(blame, total): (&Blame, &Total)| {
            // A caller is named only if it answers for most of the time.
            let (lead, place) = total.majority;
            let place = if lead > total.time / 2 {
                place
            } else {
                NOWHERE
            };
            IdleTotal {
                reason: blame.reason(|name| names.family_text(name), place, places, names),
                gaps: total.gaps,
                total_ns: total.time,
            }
        };
        totals.into_iter().map(describe).collect()
    }

    pub fn longest(&self, names: &SliceNames, places: &Places, table: &TrackTable) -> Vec<Gap> {
        let mut gaps: Vec<_> = self.longest.iter().collect();
        gaps.sort();
        let describe = |Reverse(gap): &Reverse<LongGap>| {
            let device = &table.devices[gap.device];
            Gap {
                process: ProcessName::of(&table.processes[device.process]),
                gpu: device.number,
                start_ns: gap.start.0,
                duration_ns: gap.duration,
                reason: gap.blame.reason(
                    |name| names.text(name),
                    gap.blame.activity.place,
                    places,
                    names,
                ),
                tid: gap.thread.and_then(|track| table.get(track).thread_id()),
                next_work: names.text(gap.next),
            }
        };
        gaps.into_iter().map(describe).collect()
    }
}
