//! A place in the terms that lead a user to a line: its range, operator and function.

use serde::Serialize;

use super::frames::is_own_in_kineto;
use super::names::{NameId, SliceKind, SliceNames};
use super::places::{PlaceId, Places};
use crate::event::category;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub(crate) struct Site {
    /// The innermost range.
    pub range: Option<String>,
    /// The outermost operator within that, which is the one that the program asked for.
    pub operator: Option<String>,
    /// The innermost function that is the user's own, or else any that has a source.
    pub frame: Option<String>,
}

impl Site {
    pub(super) fn of(place: PlaceId, places: &Places, names: &SliceNames) -> Self {
        let is = |kind| move |name: &NameId| names[*name].kind == kind;
        let in_range = places
            .chain(place)
            .take_while(|name| !is(SliceKind::Range)(name));
        let operators = in_range.filter(is(SliceKind::Host));
        let operators = operators.filter(|&name| &*names[name].category != category::SUBMISSION);
        let frames = || {
            let frames = places.chain(place).filter(is(SliceKind::Frame));
            frames.map(|name| &*names[name].text)
        };
        let has_source = |frame: &&str| frame.contains("): ");
        let in_kineto = || {
            let own = frames()
                .filter(has_source)
                .find(|frame| is_own_in_kineto(frame));
            own.or_else(|| frames().find(has_source))
        };
        let in_stack = telling_frame(places.chain(place), names);
        let frame = in_stack.map(|name| &*names[name].text).or_else(in_kineto);
        Self {
            range: (places.chain(place).find(is(SliceKind::Range))).map(|it| names.family_text(it)),
            operator: operators.last().map(|name| names.text(name)),
            frame: frame.map(str::to_owned),
        }
    }
}

/// Of a stack's frames, the innermost first: the first that is the user's own, or else that has a
/// line, or else any.
pub(super) fn telling_frame(
    chain: impl Iterator<Item = NameId>,
    names: &SliceNames,
) -> Option<NameId> {
    let frames = chain.filter_map(|name| match names[name].kind {
        SliceKind::StackFrame { is_own, is_line } => Some((name, !is_own, !is_own && !is_line)),
        _ => None,
    });
    let best = frames.min_by_key(|&(_, is_of_a_library, is_bare)| (is_of_a_library, is_bare));
    best.map(|(name, ..)| name)
}
