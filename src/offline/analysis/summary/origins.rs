//! GPU time by where it was launched: by line, by operator, and by whole stack.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::offline::analysis::SpanCollector;
use crate::offline::analysis::call_stacks::WorkTotal;
use crate::offline::analysis::frames::short_frame;
use crate::offline::analysis::kernel_name::without_signature;
use crate::offline::analysis::names::{NameId, SliceKind};
use crate::offline::analysis::places::{NOWHERE, PlaceId, Places};
use crate::offline::analysis::site::{Site, telling_frame};
use crate::offline::analysis::span::Span;

/// Past this many pairs of a place and a name, work counts as launched nowhere.
const MAX_ORIGINS: usize = 1 << 18;
const NO_STACK: &str = "(no stack)";

/// The kernels and copies that one line or operator has launched.
#[derive(Debug, Serialize)]
pub(crate) struct Origin {
    pub name: String,
    #[serde(flatten)]
    pub work: WorkTotal,
}

/// The frames or slices around a launch, the outermost first, and then the name of its work.
pub(crate) type WeightedStacks = BTreeMap<Vec<String>, u64>;

#[derive(Default)]
pub(super) struct Origins {
    by_place: FxHashMap<(PlaceId, NameId), WorkTotal>,
}

fn largest_first(parts: impl Iterator<Item = (String, WorkTotal)>) -> Vec<Origin> {
    let mut totals = BTreeMap::<_, WorkTotal>::new();
    parts.for_each(|(name, work)| totals.entry(name).or_default().add(work));
    let mut rows: Vec<_> = (totals.into_iter().map(|(name, work)| Origin { name, work })).collect();
    rows.sort_by_key(|row| Reverse(row.work.total_ns));
    rows
}

impl Origins {
    #[inline]
    pub fn add(&mut self, place: PlaceId, work: &Span) {
        let fits =
            self.by_place.len() < MAX_ORIGINS || self.by_place.contains_key(&(place, work.name));
        let key = (if fits { place } else { NOWHERE }, work.name);
        self.by_place
            .entry(key)
            .or_default()
            .add(WorkTotal::of_one(work.duration()));
    }

    fn by_site(
        &self,
        trace: &SpanCollector,
        places: &Places,
        part: fn(Site) -> Option<String>,
    ) -> Vec<Origin> {
        let named =
            |(&(place, _), &work)| Some((part(Site::of(place, places, &trace.names))?, work));
        largest_first(self.by_place.iter().filter_map(named))
    }

    pub fn by_operator(&self, trace: &SpanCollector, places: &Places) -> Vec<Origin> {
        self.by_site(trace, places, |site| site.operator)
    }

    /// The work's own stack beats its launch's, as a graph's work has that of its capture.
    pub fn by_line(&self, trace: &SpanCollector, places: &Places) -> Vec<Origin> {
        let SpanCollector { stacks, names, .. } = trace;
        if stacks.work.is_empty() {
            return self.by_site(trace, places, |site| site.frame);
        }
        largest_first(stacks.work.iter().filter_map(|(&(stack, _), &work)| {
            let frame = telling_frame(stacks.call_chain(stack).iter().rev().copied(), names)?;
            Some((names.text(frame), work))
        }))
    }

    /// In a trace without stacks, the ranges, operators and Python functions stand for them.
    pub fn weighted_stacks(&self, trace: &SpanCollector, places: &Places) -> WeightedStacks {
        let SpanCollector { stacks, names, .. } = trace;
        let mut weighted = WeightedStacks::new();
        let mut add = |mut frames: Vec<String>, work: NameId, time: u64| {
            frames.reverse();
            frames.push(without_signature(&names[work].text).into_owned());
            let total = weighted.entry(frames).or_default();
            *total = total.saturating_add(time);
        };
        let mut without_stack = FxHashMap::<NameId, u64>::default();
        for (&(place, name), work) in &self.by_place {
            if stacks.work.is_empty() {
                let around = places
                    .chain(place)
                    .filter(|&it| !matches!(names[it].kind, SliceKind::Call(_)));
                let around = around.map(|it| short_frame(&names.family_text(it)).into_owned());
                add(around.collect(), name, work.total_ns);
            } else {
                let total = without_stack.entry(name).or_default();
                *total = total.saturating_add(work.total_ns);
            }
        }
        for (&(stack, name), work) in &stacks.work {
            let frames = stacks.text(stack).unwrap_or(NO_STACK).lines();
            let frames = frames.map(|frame| short_frame(frame).into_owned());
            add(frames.collect(), name, work.total_ns);
            without_stack
                .entry(name)
                .and_modify(|total| *total = total.saturating_sub(work.total_ns));
        }
        for (name, time) in without_stack {
            add(vec![NO_STACK.into()], name, time);
        }
        weighted.retain(|_, time| *time > 0);
        weighted
    }
}
