//! The end of a run whose trace was written in parts: the trace's own file gets its content.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::run;
use crate::event::Report;
use crate::spool::directory::{SPOOL_EXTENSION, SpoolFolders};
use crate::sys;
use crate::writer::file::{TraceFile, describe, describe_as};
use crate::writer::retention::{Parts, SeriesKind, assemble};

/// What a run has left on disk.
#[derive(Clone, Debug, Default)]
pub(crate) enum Kept {
    /// All is in the trace's own file.
    #[default]
    Whole,
    /// The trace's own file has the newest events, and these the ones before.
    Rotated {
        earlier: Vec<PathBuf>,
        deleted: u32,
    },
    /// A flight recorder wrote this much of the run.
    Newest(Box<Report>),
    /// The parts are in this folder, until the run's last process ends or is recovered.
    Pending(PathBuf),
    Failed(String),
}

impl Kept {
    /// The finished Perfetto files of the trace at `path`, oldest first.
    pub(crate) fn files(&self, path: &Path) -> Vec<PathBuf> {
        match self {
            Self::Whole | Self::Newest(_) => vec![path.into()],
            Self::Rotated { earlier, .. } => [&earlier[..], &[path.into()]].concat(),
            Self::Pending(_) | Self::Failed(_) => Vec::new(),
        }
    }

    /// What the user is told. `report` is of the whole run.
    pub(crate) fn describe(&self, path: &Path, report: &Report) -> String {
        let shown = path.display();
        match self {
            Self::Whole if !path.exists() => {
                format!("{shown} was moved or deleted during the run; it had {report}")
            }
            Self::Whole => describe(path, report),
            Self::Newest(newest) if newest.events() >= report.events() => describe(path, newest),
            Self::Newest(newest) => {
                let kept = newest.events();
                let all = report.events();
                let name = format!("{shown}, the newest {kept} of {all} events");
                describe_as(&name, newest)
            }
            Self::Rotated { earlier, deleted } => {
                let name =
                    |part: &PathBuf| path.with_file_name(part.file_name().unwrap_or_default());
                let mut names = match &earlier[..] {
                    [] => shown.to_string(),
                    [only] => format!("{} and {shown}", name(only).display()),
                    [first, .., last] => {
                        let first = name(first);
                        let last = name(last);
                        format!("{} to {} and {shown}", first.display(), last.display())
                    }
                };
                match deleted {
                    0 => {}
                    1 => names += " (1 older file is gone); in all",
                    _ => names += &format!(" ({deleted} older files are gone); in all"),
                }
                describe_as(&names, report)
            }
            Self::Pending(folder) => format!(
                "{shown} is written when the run's last process ends; until then its parts are in {}",
                folder.display()
            ),
            Self::Failed(error) => {
                format!("cannot write {shown}: {error}; try `rocfetto recover {shown}`")
            }
        }
    }
}

/// Call it after finishing a process's part of the trace. Whoever is last does the work. It can be
/// interrupted and repeated.
pub(crate) fn conclude(trace: &mut TraceFile, folders: &SpoolFolders) -> Kept {
    conclude_with(trace, folders, || {})
}

/// `alive` is called often while it works.
pub(crate) fn conclude_with(
    trace: &mut TraceFile,
    folders: &SpoolFolders,
    alive: impl FnMut(),
) -> Kept {
    let id = trace.id();
    let goes_on = trace.has_other_launcher() || !folders.list_of(id, SPOOL_EXTENSION).is_empty();
    if !goes_on {
        run::withdraw(folders, id);
    }
    if !trace.is_empty().unwrap_or(false) {
        return Kept::Whole;
    }
    let layouts = [SeriesKind::Ring, SeriesKind::Rotation].map(|layout| Parts::of(trace, layout));
    let Some(parts) = layouts.iter().find(|parts| !parts.existing().is_empty()) else {
        return Kept::Whole;
    };
    if goes_on {
        return Kept::Pending(parts.folder());
    }
    let is_done = trace.watch_path();
    let outcome = trace.while_locked(|| {
        if is_done() {
            return Ok(Kept::Whole);
        }
        match parts.layout {
            SeriesKind::Ring => unroll(parts, alive),
            SeriesKind::Rotation => promote_newest(parts),
        }
    });
    outcome.unwrap_or_else(|error| Kept::Failed(error.to_string()))
}

fn unroll(ring: &Parts, alive: impl FnMut()) -> io::Result<Kept> {
    let draft = ring.folder().join("draft");
    let report = assemble(
        ring,
        &[],
        &File::create(&draft).and_then(sys::above_standard_descriptors)?,
        alive,
    )
    .inspect_err(|_| crate::sys::discard_file(&draft))?;
    fs::rename(draft, &ring.trace)?;
    let _ = fs::remove_dir_all(ring.folder());
    Ok(Kept::Newest(report.into()))
}

fn promote_newest(parts: &Parts) -> io::Result<Kept> {
    let mut numbers = parts.existing();
    let newest = numbers.pop().ok_or(io::ErrorKind::NotFound)?;
    parts.open(newest)?.repair()?;
    fs::rename(parts.path(newest), &parts.trace)?;
    Ok(Kept::Rotated {
        deleted: newest.saturating_sub(numbers.len() as u32 + 1),
        earlier: numbers.iter().map(|&number| parts.path(number)).collect(),
    })
}
