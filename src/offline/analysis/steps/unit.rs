//! Chooses the step among the things that repeat: an epoch holds steps, and a step holds layers.

use serde::Serialize;

/// Further steps are left out.
pub(super) const MAX_STEPS: usize = if cfg!(test) { 2000 } else { 1 << 20 };
/// A model hardly has more layers, so what repeats more often within something is a step itself.
const MOST_LAYERS: u64 = 128;

/// What the steps were found from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Source {
    Range,
    Call,
    GraphLaunch,
    Kernels,
}

/// Where the host begins each step, and where it ends the last.
pub(super) struct Boundaries {
    pub source: Source,
    /// Of the range or call.
    pub name: Option<String>,
    pub starts: Vec<u64>,
    pub end: u64,
}

/// Something that repeats.
#[derive(Clone, Copy)]
pub(super) struct Repeating<T> {
    pub what: T,
    pub count: u64,
    /// The pieces of work, or the launches, in all of its occurrences.
    pub covered: u64,
    /// Nearly each one waits for the GPU, as a token does and a layer does not.
    pub waits: bool,
}

/// Takes the longest that comes three times, and then any shorter one that looks like a step.
pub(super) fn choose<T: Copy>(mut candidates: Vec<Repeating<T>>) -> Option<Repeating<T>> {
    candidates.sort_by_key(|it| it.count);
    let longest = candidates.iter().position(|it| it.count >= 3).unwrap_or(0);
    let is_better = |chosen: &Repeating<T>, next: &Repeating<T>| {
        if next.count <= chosen.count + chosen.count / 4 + 1 {
            return next.covered > chosen.covered;
        }
        next.waits || (next.count > MOST_LAYERS * chosen.count && next.covered >= 4 * next.count)
    };
    let rest = candidates.into_iter().skip(longest);
    rest.reduce(|chosen, next| {
        if is_better(&chosen, &next) {
            next
        } else {
            chosen
        }
    })
}
