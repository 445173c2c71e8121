//! Steps that the program has named: its ranges, or its graph launches.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io;

use super::unit::{self, Boundaries, MAX_STEPS, Repeating, Source};
use crate::offline::analysis::distribution::median;
use crate::offline::analysis::ledger::Subject;
use crate::offline::analysis::names::{NameId, Purpose, SliceKind, SliceNames};
use crate::tracer::glob_matches;

/// The PyTorch profiler's own range around each step.
const PROFILER_STEP: &str = "ProfilerStep#";
const STEP_WORDS: [&str; 2] = ["step", "iter"];

/// How the ranges of one family lie among the launches of their process.
#[derive(Clone, Default)]
struct Family {
    open_until: u64,
    /// Those that hold a launch, and those that also hold a wait.
    count: u64,
    waiting: u64,
    time: u64,
    covered: u64,
    /// The launches before its first range, and up to the end of its last.
    first_launch: u64,
    last_launch: u64,
}

/// A range, with the launches and waits before it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Open {
    end: u64,
    start: u64,
    family: NameId,
    launches: u64,
    waits: u64,
}

impl Family {
    fn close(&mut self, range: &Open, launches: u64, waits: u64) {
        if launches == range.launches {
            return;
        }
        if self.count == 0 {
            self.first_launch = range.launches;
        }
        self.last_launch = launches;
        self.count += 1;
        self.waiting += u64::from(waits > range.waits);
        self.time += range.end - range.start;
        self.covered += launches - range.launches;
    }

    /// Hardly anything is launched between its ranges.
    fn is_gapless(&self) -> bool {
        self.covered * 100 >= (self.last_launch - self.first_launch) * 99
    }
}

/// The range that best stands for a step.
pub(super) struct StepRange {
    pub family: NameId,
    pub count: u64,
    /// If not, it may be only a part of a step, such as a layer.
    pub is_sure: bool,
}

pub(super) fn step_range(
    subject: Subject<'_>,
    names: &SliceNames,
) -> io::Result<Option<StepRange>> {
    if !names.iter().any(|(_, name)| name.kind == SliceKind::Range) {
        return Ok(None);
    }
    let (families, launches) = survey(subject, names)?;
    let families = || (0..).map(NameId).zip(&families).filter(|it| it.1.count > 0);
    let found = |family, count, is_sure| StepRange {
        family,
        count,
        is_sure,
    };
    if let Some((id, family)) = families().find(|it| names[it.0].text.starts_with(PROFILER_STEP)) {
        return Ok(Some(found(id, family.count, true)));
    }
    let says_step = |id: NameId| {
        let text = names[id].text.to_lowercase();
        STEP_WORDS.iter().any(|word| text.contains(word))
    };
    let mut large: Vec<_> = families()
        .filter(|(_, it)| it.count >= 2 && 2 * it.covered >= launches)
        .collect();
    // Of two that hold the same launches, the outer one comes first and is kept.
    large.sort_by_key(|(_, family)| Reverse(family.time));
    let choose = |wanted: &dyn Fn(NameId, &Family) -> bool, is_sure| {
        let candidates = large.iter().filter(|(id, family)| wanted(*id, family));
        let candidates = candidates.map(|&(what, family)| Repeating {
            what,
            count: family.count,
            covered: family.covered,
            waits: 10 * family.waiting >= 9 * family.count,
        });
        unit::choose(candidates.collect()).map(|it| found(it.what, it.count, is_sure))
    };
    Ok(choose(&|id, _| says_step(id), true)
        .or_else(|| choose(&|_, family| family.is_gapless(), true))
        .or_else(|| choose(&|_, _| true, false)))
}

/// Returns the families by name, and the number of launches.
fn survey(subject: Subject<'_>, names: &SliceNames) -> io::Result<(Vec<Family>, u64)> {
    let mut families = vec![Family::default(); names.len()];
    let mut open = BinaryHeap::<Reverse<Open>>::new();
    let (mut launches, mut waits) = (0, 0);
    subject.scan_host(|slice| {
        while open.peek().is_some_and(|first| first.0.end <= slice.start)
            && let Some(Reverse(range)) = open.pop()
        {
            families[usize::from(range.family.0)].close(&range, launches, waits);
        }
        let family = &mut families[usize::from(slice.family.0)];
        if names[slice.family].kind == SliceKind::Range && family.open_until <= slice.start {
            family.open_until = slice.end;
            open.push(Reverse(Open {
                end: slice.end,
                start: slice.start,
                family: slice.family,
                launches,
                waits,
            }));
        }
        launches += u64::from(slice.launches);
        waits += u64::from(slice.waits);
    })?;
    for Reverse(range) in open {
        families[usize::from(range.family.0)].close(&range, launches, waits);
    }
    Ok((families, launches))
}

/// A step for each range of this family that launches anything.
pub(super) fn of_range(
    family: NameId,
    subject: Subject<'_>,
    names: &SliceNames,
) -> io::Result<Boundaries> {
    let mut starts = Vec::new();
    let mut end = 0;
    let mut latest = 0..0;
    subject.scan_host(|slice| {
        if slice.family == family && latest.end <= slice.start {
            latest = slice.start..slice.end;
        }
        if slice.launches
            && latest.contains(&slice.start)
            && end < latest.end
            && starts.len() < MAX_STEPS
        {
            starts.push(latest.start);
            end = latest.end;
        }
    })?;
    Ok(Boundaries {
        source: Source::Range,
        name: Some(names.family_text(family)),
        starts,
        end,
    })
}

pub(super) fn of_graph_launches(
    subject: Subject<'_>,
    names: &SliceNames,
) -> io::Result<Option<Boundaries>> {
    let found = from_each(subject, names, |id| {
        names[id].purpose == Purpose::GraphLaunch
    })?;
    let found = found.filter(|it| it.starts.len() >= 2);
    Ok(found.map(|it| Boundaries {
        source: Source::GraphLaunch,
        ..it
    }))
}

pub(super) fn of_pattern(
    pattern: &str,
    subject: Subject<'_>,
    names: &SliceNames,
) -> io::Result<Option<Boundaries>> {
    let mut wanted = vec![false; names.len()];
    for (_, name) in names.iter().filter(|it| glob_matches(pattern, &it.1.text)) {
        wanted[usize::from(name.family.0)] = true;
    }
    from_each(subject, names, |id| wanted[usize::from(id.0)])
}

/// A step from each of these slices to the next. The last is taken to be as long as most.
fn from_each(
    subject: Subject<'_>,
    names: &SliceNames,
    wanted: impl Fn(NameId) -> bool,
) -> io::Result<Option<Boundaries>> {
    let mut starts = Vec::new();
    let mut last = None;
    subject.scan_host(|slice| {
        let is_apart = |(_, end)| end <= slice.start && starts.last() != Some(&slice.start);
        if wanted(slice.family) && last.is_none_or(is_apart) && starts.len() < MAX_STEPS {
            starts.push(slice.start);
            last = Some((slice.family, slice.end));
        }
    })?;
    let (Some((family, end)), Some(start)) = (last, starts.last()) else {
        return Ok(None);
    };
    let usual = median(starts.windows(2).map(|pair| pair[1] - pair[0]).collect());
    Ok(Some(Boundaries {
        source: match names[family].kind {
            SliceKind::Call(_) => Source::Call,
            _ => Source::Range,
        },
        name: Some(names.family_text(family)),
        end: end.max(start.saturating_add(usual)),
        starts,
    }))
}
