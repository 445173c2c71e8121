//! Writes out what a flight recorder holds, while its run goes on.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::run::{LiveProcess, Run, command};
use crate::event::Report;
use crate::spool::{Order, Spool};
use crate::sys;
use crate::sys::clock;
use crate::writer::file::{TraceFile, with_tag};
use crate::writer::retention::plan::Retention;
use crate::writer::retention::{Parts, SeriesKind, Tail, assemble};

pub(crate) struct Snapshot {
    pub(crate) path: PathBuf,
    pub(crate) report: Report,
    /// The processes that did not answer, and so lack their last moments and open calls.
    pub(crate) silent: Vec<u32>,
}

/// Why a run takes a snapshot by itself.
#[derive(Clone, Copy)]
pub(crate) enum SnapshotCause {
    SlowRange,
    Death,
}

impl SnapshotCause {
    /// Has the spool's writer take a snapshot, if the rate allows. It does not wait.
    pub(crate) fn report_to(self, spool: &Spool) {
        spool.give_order(Order::Snapshot, clock::boottime() << 1 | self as u64);
    }

    pub(crate) fn text_of(order: u64) -> &'static str {
        if order & 1 == Self::Death as u64 {
            "a process died"
        } else {
            "a range was slow"
        }
    }
}

/// With no `path`, it takes the first free name beside the trace. `unlisted` is this process's
/// spool if that has no file.
pub(crate) fn take(
    run: &Run,
    unlisted: Option<&Arc<Spool>>,
    path: Option<&Path>,
) -> io::Result<Snapshot> {
    let ring = Parts {
        trace: run.path.clone(),
        id: run.id,
        layout: SeriesKind::Ring,
    };
    let own = || unlisted.and_then(|spool| LiveProcess::new(Arc::clone(spool), None));
    let members = || run.members().chain(own());
    if members().any(|member| !matches!(member.manifest.retention, Retention::Newest(_))) {
        return Err(no_recorder());
    }
    let mut tails = Vec::new();
    let answers = command(members, Order::Tail, clock::boottime(), |member| {
        let owner = member.manifest.origin.first_id;
        tails.extend(Tail::load(&Tail::path(&ring, owner)));
    });

    let nothing = || io::Error::other("nothing has been recorded yet");
    if !ring.folder().exists() {
        return Err(nothing());
    }
    let (path, draft, file) = match path {
        Some(path) => claim(run, path)?,
        None => claim_free_name(&ring)?,
    };
    let report = assemble(&ring, &tails, &file, || {}).and_then(|report| {
        if report.events() == 0 {
            return Err(nothing());
        }
        fs::rename(&draft, &path).map(|()| report)
    });
    Ok(Snapshot {
        report: report.inspect_err(|_| crate::sys::discard_file(&draft))?,
        silent: answers.silent,
        path,
    })
}

pub(crate) fn no_recorder() -> io::Error {
    io::Error::new(
        io::ErrorKind::Unsupported,
        "the run has no flight recorder, so its events are in its trace already",
    )
}

/// The snapshot is written as a draft, so that a file with its name is always whole.
fn claim(run: &Run, path: &Path) -> io::Result<(PathBuf, PathBuf, File)> {
    let is_live = |path| path == run.path || TraceFile::peek(path).is_ok_and(|it| it.id == run.id);
    if is_live(&std::path::absolute(path)?) {
        return Err(io::Error::other("that is the run's own trace"));
    }
    if fs::metadata(path).is_ok_and(|old| !old.is_file()) {
        return Err(io::Error::other("it is not a regular file"));
    }
    let draft = path.with_added_extension("draft");
    File::create(&draft)
        .and_then(sys::above_standard_descriptors)
        .map(|file| (path.into(), draft, file))
}

/// Its draft is in the ring's folder, so that a death leaves nothing behind.
fn claim_free_name(ring: &Parts) -> io::Result<(PathBuf, PathBuf, File)> {
    for number in 1.. {
        let tag = format!("snapshot{number}");
        let path = with_tag(&ring.trace, &tag);
        let draft = ring.folder().join(&tag);
        if path.exists() {
            continue;
        }
        match File::create_new(&draft).and_then(sys::above_standard_descriptors) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            // Another draft has just taken the name.
            Ok(_) if path.exists() => fs::remove_file(draft)?,
            file => return Ok((path, draft, file?)),
        }
    }
    Err(io::ErrorKind::AlreadyExists.into())
}
