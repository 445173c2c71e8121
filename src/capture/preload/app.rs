//! What a program says of itself, from C, Python or Rust. It goes into the process's trace, if it
//! has one, just as roctx's markers do.

use std::path::Path;

use super::late::process_tracer;
use super::roctx::with_markers;
use crate::capture::roctx::{self, LooseRange};
use crate::capture::scope::{Open, Scope};
use crate::event::Unit;
use crate::spool::record::Arg;
use crate::tracer::OpenRange;
use crate::writer::file::describe;

pub(crate) enum Range {
    OnThread(Scope),
    /// Its thread has too many open, as an event loop may. It goes on the process's track of ranges.
    Apart(OpenRange),
}

impl Range {
    pub(crate) fn begin(name: &str, args: &[Arg<'_>]) -> Option<Self> {
        with_markers(|markers| {
            let markers = markers?;
            let scope = Scope::begin(|| Open::Range(LooseRange::begin(markers, name, args)));
            let apart = || Self::Apart(markers.category().slice(name).args(args).start_range());
            Some(scope.map_or_else(apart, Self::OnThread))
        })
    }

    pub(crate) fn end(self) {
        match self {
            Self::OnThread(scope) => scope.end(),
            Self::Apart(range) => range.end(),
        }
    }
}

/// Whether the process has a trace. It may be paused.
#[inline]
pub(crate) fn is_traced() -> bool {
    with_markers(|markers| markers.is_some())
}

/// Whether a mark would be recorded now.
#[inline]
pub(crate) fn is_recording() -> bool {
    with_markers(|markers| markers.is_some_and(|it| it.category().is_enabled()))
}

pub(crate) fn mark(name: &str, args: &[Arg<'_>]) {
    with_markers(|markers| markers.map(|it| it.category().slice(name).args(args).instant()));
}

pub(crate) fn counter(name: &str, unit: Unit, value: f64) {
    with_markers(|markers| markers.map(|it| it.category().counter(name, unit).set(value)));
}

/// As `roctxProfilerResume` and `roctxProfilerPause`.
pub(crate) fn set_recording(on: bool) {
    with_markers(|markers| markers.map(|it| roctx::ask_for_recording(it, on)));
}

/// What the user is told of it. `None` if the process has no trace.
pub(crate) fn snapshot(path: &Path) -> Option<Result<String, crate::Error>> {
    let report = process_tracer()?.snapshot(path);
    Some(report.map(|report| describe(path, &report)))
}
