//! What the launcher does with a finished trace. Nothing here may change the exit status.

use std::fs;
use std::io::{self, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use anyhow::anyhow;

use super::collect::RunOutcome;
use crate::capture::options::{OutputPath, RunOptions};
use crate::cli::{convert, summary};
use crate::sys;

/// Signals are still blocked, so past `ulimit -f` a write fails and does not kill.
pub(super) fn deliver(place: &OutputPath, collected: &RunOutcome, options: &RunOptions) {
    let is_blank = (collected.report.as_ref()).is_some_and(|report| report.events() == 0);
    if is_blank && options.keep.has_windows() {
        sys::say("nothing was recorded: no window opened, or nothing happened in it");
    }
    let kept = &collected.kept;
    let perfetto = place.perfetto_path();
    let files = kept.files(&perfetto);
    if options.output.stats && !files.is_empty() {
        if files.len() > 1 {
            sys::say("these statistics are of the newest file alone");
        }
        attempt("cannot sum up the trace", || print_summary(&perfetto));
    }
    let is_converted = place.is_json()
        && !files.is_empty()
        && attempt("cannot make JSON, so the trace stays as it is", || {
            convert::convert(&perfetto, &place.path, true).map(drop)
        });
    if is_converted && collected.is_complete {
        let _ = fs::remove_file(&perfetto);
    }
    if let Some(report) = &collected.report {
        let path = if is_converted { &place.path } else { &perfetto };
        sys::say(&kept.describe(path, report));
    }
}

/// In one piece, as other ranks may be printing theirs.
fn print_summary(path: &Path) -> anyhow::Result<()> {
    Ok(io::stderr().write_all(&summary::text(path)?)?)
}

/// Whether the step succeeded. If not, the user is told.
fn attempt(failure: &str, step: impl FnOnce() -> anyhow::Result<()>) -> bool {
    let outcome = catch_unwind(AssertUnwindSafe(step));
    (outcome.unwrap_or_else(|_| Err(anyhow!("a bug in rocfetto"))))
        .inspect_err(|error| sys::say(&format!("{failure}: {error:#}")))
        .is_ok()
}
