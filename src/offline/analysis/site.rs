//! A place in the terms that lead a user to a line: its range, operator and Python function.

use serde::Serialize;

use super::names::{NameId, SliceKind, SliceNames};
use super::places::{PlaceId, Places};
use crate::event::category;

/// How the PyTorch profiler names frames that are not the user's own.
const LIBRARY_STARTS: [&str; 10] = [
    "<",
    "nn.Module:",
    "torch/",
    "multiprocessing/",
    "concurrent/",
    "asyncio/",
    "threading.py",
    "queue.py",
    "selectors.py",
    "contextlib.py",
];
const LIBRARY_FOLDERS: [&str; 3] = ["site-packages/", "dist-packages/", "/lib/python"];

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub(crate) struct Site {
    /// The innermost range.
    pub range: Option<String>,
    /// The outermost operator within that, which is the one that the program asked for.
    pub operator: Option<String>,
    /// The innermost Python function that is the user's own, or else any that has a source.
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
        let is_own = |frame: &&str| {
            !LIBRARY_STARTS.iter().any(|start| frame.starts_with(start))
                && !LIBRARY_FOLDERS.iter().any(|folder| frame.contains(folder))
        };
        let frame =
            (frames().filter(has_source).find(is_own)).or_else(|| frames().find(has_source));
        Self {
            range: (places.chain(place).find(is(SliceKind::Range))).map(|it| names.family_text(it)),
            operator: operators.last().map(|name| names.text(name)),
            frame: frame.map(str::to_owned),
        }
    }
}

/// Without the folder of a Python function, which would leave no room for its name.
pub(super) fn short_frame(name: &str) -> &str {
    let folder = name.find(".py(").and_then(|file| name[..file].rfind('/'));
    folder.map_or(name, |end| &name[end + 1..])
}
