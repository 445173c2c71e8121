//! What findings are drawn from, and how they name things.

use std::collections::BTreeMap;

use super::finding::{Finding, FindingKind};
use super::hot_spots::{HotSpots, Lost};
use crate::offline::analysis::frames::short_frame;
use crate::offline::analysis::kernel_name;
use crate::offline::analysis::ledger::Subject;
use crate::offline::analysis::names::{NameId, SliceKind, SliceNames};
use crate::offline::analysis::places::{PlaceId, Places};
use crate::offline::analysis::profile::{Cause, Profile};
use crate::offline::analysis::site::{Site, telling_frame};
use crate::offline::analysis::units::shorten;

pub(super) const NAME_COLUMNS: usize = 70;

#[derive(Clone, Copy)]
pub(in crate::offline::analysis) struct Evidence<'a> {
    pub subject: Subject<'a>,
    pub profile: &'a Profile,
    pub names: &'a SliceNames,
    pub places: &'a Places,
}

impl<'a> Evidence<'a> {
    /// A name as a sentence has it.
    pub(super) fn short(&self, name: NameId) -> String {
        let text = self.names.family_text(name);
        match self.names[name].kind {
            SliceKind::Work(_) => shorten(&kernel_name::without_signature(&text), NAME_COLUMNS),
            _ => shorten(&short_frame(&text), NAME_COLUMNS),
        }
    }

    pub(super) fn site(&self, place: PlaceId) -> Site {
        Site::of(place, self.places, self.names)
    }

    /// The frames that a sampled place ends in, the innermost first, as far as they launch nothing.
    fn sampled_frames(&self, place: PlaceId) -> Vec<NameId> {
        let Self { names, places, .. } = self;
        let outwards =
            std::iter::successors(Some(places.unblocked(place)), |&it| Some(places[it].around));
        let inside = outwards
            .enumerate()
            .take_while(|&(step, it)| step == 0 || !places[it].launches);
        let is_frame = |name: &NameId| matches!(names[*name].kind, SliceKind::StackFrame { .. });
        inside
            .map_while(|(_, it)| places[it].name.filter(is_frame))
            .collect()
    }

    /// The slice or frame that stands for a place. For a Python built-in such as `sleep`, that is
    /// its caller.
    pub(super) fn slice_at(&self, place: PlaceId) -> Option<NameId> {
        let frame = telling_frame(self.sampled_frames(place).into_iter(), self.names);
        let place = self.places.unblocked(place);
        let mut chain = self.places.chain(place);
        (frame.or_else(|| chain.find(|name| !self.names[*name].is_built_in())))
            .or(self.places[place].name)
    }

    /// As in "the host is …".
    pub(super) fn doing(&self, place: PlaceId) -> String {
        let Some(name) = self.slice_at(place) else {
            return "outside any range or call".to_owned();
        };
        let mut text = format!("in {}", self.short(name));
        let frames = self.sampled_frames(place);
        let Some(at) = frames.iter().position(|&frame| frame == name) else {
            return text;
        };
        let is = |is_own, is_line| {
            move |it: &&NameId| self.names[**it].kind == SliceKind::StackFrame { is_own, is_line }
        };
        let (inner, outer) = (&frames[..at], &frames[at + 1..]);
        if let Some(&called) = inner.iter().find(is(false, true)).or(inner.last()) {
            text += &format!(", mostly in {}", self.short(called));
        }
        if let Some(&caller) = outer.iter().find(is(true, true)) {
            text += &format!(", called from {}", self.short(caller));
        }
        text
    }

    /// The same, with whether it ran there.
    pub(super) fn busy_or_blocked(&self, place: PlaceId) -> String {
        let state = if self.places[place].is_blocked {
            "blocked"
        } else {
            "busy"
        };
        format!("{state} {}", self.doing(place))
    }

    /// A call, with the operator that made it.
    pub(super) fn call_at(&self, place: PlaceId) -> String {
        let call = self
            .slice_at(place)
            .map_or("a call".to_owned(), |name| self.short(name));
        match self
            .site(place)
            .operator
            .filter(|operator| *operator != call)
        {
            Some(operator) => format!("{} ({call})", shorten(&operator, NAME_COLUMNS)),
            None => call,
        }
    }

    /// The cause with the most time among the parts of some idle time, and its place.
    pub(super) fn main_cause(&self, parts: &[(Cause, PlaceId, u64)]) -> Option<(Cause, PlaceId)> {
        let mut totals = BTreeMap::<Cause, u64>::new();
        for &(cause, _, time) in parts {
            *totals.entry(cause).or_default() += time;
        }
        let (cause, _) = totals.into_iter().max_by_key(|&(_, time)| time)?;
        let own = parts.iter().filter(|part| part.0 == cause);
        let spots = HotSpots::of_times(own.map(|part| (part.1, part.2)), self.places);
        let place = match cause {
            Cause::HostWork | Cause::Launching => spots.dominant(),
            _ => spots.largest().0,
        };
        Some((cause, place))
    }

    /// Why the GPU is idle, as a clause.
    pub(super) fn because(&self, cause: Cause, place: PlaceId) -> String {
        let (doing, call) = (self.doing(place), self.call_at(place));
        match cause {
            Cause::HostWork => format!("the host is {}", self.busy_or_blocked(place)),
            Cause::NoCore => "the launching thread has no core".to_owned(),
            Cause::Synchronization => format!("{call} has held the host back"),
            Cause::UnseenWait => format!("the host seems to have waited {doing}"),
            Cause::Launching => "the host is slow from one launch to the next".to_owned(),
            Cause::Dispatch | Cause::Queued => "launched work does not start".to_owned(),
            Cause::Allocation | Cause::CopyCall | Cause::HostCollective => {
                format!("the host is in {call}")
            }
            Cause::HostFunction => format!("the stream runs a function on the host, {doing}"),
            Cause::Unknown | Cause::UnknownShort => {
                "the next work comes late, and its launch is not in the trace".to_owned()
            }
        }
    }

    pub(super) fn finding_at(
        &self,
        place: PlaceId,
        kind: FindingKind,
        text: String,
        advice: &str,
    ) -> Finding {
        Finding {
            name: self
                .slice_at(place)
                .map(|name| self.names.family_text(name)),
            site: self.site(place),
            ..Finding::new(kind, text, advice)
        }
    }

    /// The idle time with these causes, less that of a stall.
    pub(super) fn idle(&self, causes: &[Cause], stall: &[(Cause, PlaceId, u64)]) -> HotSpots<'a> {
        let costs = self
            .profile
            .idle
            .costs
            .iter()
            .filter(|(key, _)| causes.contains(&key.0));
        let lost = costs.map(|(&key, cost)| {
            let in_stall = stall.iter().filter(|part| (part.0, part.1) == key);
            let time = in_stall.fold(cost.per_step.total, |time, part| {
                time.saturating_sub(part.2)
            });
            let largest = (cost.largest.0.min(time), cost.largest.1);
            (
                key.1,
                Lost {
                    time,
                    largest,
                    gaps: cost.gaps,
                },
            )
        });
        HotSpots::new(lost, self.places)
    }
}
