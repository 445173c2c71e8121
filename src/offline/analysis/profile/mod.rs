//! What the steady steps of one GPU spend their time on.

mod idle;
mod per_step;
mod work;

use std::io;
use std::ops::Range;

use super::ledger::Subject;
use super::names::{NameId, SliceKind, SliceNames};
use super::places::{PlaceId, Places};
use super::steps::Steps;
pub(super) use idle::Cause;
use idle::{IdleProfile, IdleScan};
pub(super) use per_step::PerStep;
pub(super) use work::Exposed;
use work::{WorkProfile, WorkScan};

/// Only so many of the slow steps are explained.
const EXPLAINED_STEPS: usize = 20;

pub(super) struct Profile {
    pub steps: usize,
    pub window: Range<u64>,
    /// Of the steps, without pauses.
    pub duration: u64,
    /// By name, or on the host by family.
    pub items: Vec<PerStep>,
    pub work: WorkProfile,
    pub idle: IdleProfile,
    /// The slowest steps, counted from the first steady one.
    pub watched: Vec<usize>,
}

/// Something that can make one step or rank slower than the others.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Excess {
    Work(NameId),
    Idle(Cause, PlaceId),
}

impl Profile {
    pub fn new(
        subject: Subject<'_>,
        steps: &Steps,
        names: &SliceNames,
        places: &Places,
    ) -> io::Result<Self> {
        let mut watched = steps.slow();
        watched.truncate(EXPLAINED_STEPS);
        let window = steps.steady_window();
        let durations = steps.steady_durations();
        let mut items = vec![PerStep::default(); names.len()];

        let mut work = WorkScan::new(subject, names, steps, &durations, &watched);
        subject.scan_work(|entry, _| work.visit(entry, &mut items))?;
        let mut idle = IdleScan {
            names,
            places,
            window: window.clone(),
            steps: steps.cursor(&steps.on_gpu),
            watched: &watched,
            now: 0,
            profile: IdleProfile::default(),
        };
        subject.scan_idle(|entry| idle.visit(entry))?;
        Ok(Self {
            steps: durations.len(),
            duration: durations.iter().sum(),
            work: work.finish(),
            idle: idle.finish(),
            window,
            items,
            watched,
        })
    }

    /// Adds the calls, operators and ranges to the items, which only a comparison needs.
    pub fn add_host(&mut self, subject: Subject<'_>, steps: &Steps) -> io::Result<()> {
        let mut cursor = steps.cursor(&steps.on_host);
        subject.scan_host(|slice| {
            if let Some(step) = cursor.step_at(slice.start) {
                self.items[usize::from(slice.family.0)].add(step, slice.end - slice.start, &[]);
            }
        })
    }

    /// By how much each thing takes longer in a watched step than in the usual ones.
    pub fn excesses(&self, step: usize, names: &SliceNames) -> Vec<(Excess, i128)> {
        let work = names
            .iter()
            .filter(|(_, name)| matches!(name.kind, SliceKind::Work(_)));
        let work = work.map(|(id, _)| (Excess::Work(id), &self.items[usize::from(id.0)]));
        let idle = (self.idle.costs.iter())
            .map(|(&(cause, place), cost)| (Excess::Idle(cause, place), &cost.per_step));
        let unwatched = self.steps - self.watched.len();
        let excesses = work
            .chain(idle)
            .map(|(what, times)| (what, times.excess(step, unwatched)));
        excesses.filter(|excess| excess.1 != 0).collect()
    }
}
