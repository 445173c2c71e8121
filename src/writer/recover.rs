//! Finishes the traces of dead processes from their spools. It runs the same writer from the last
//! checkpoint and makes new ones, so it can itself be interrupted and repeated.

use std::fs::{self, File};
use std::io;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use super::control::run::{self, Run};
use super::control::snapshot::SnapshotCause;
use super::control::{conclude, reports};
use super::destination::Destination;
use super::file::{Receipt, TraceFile};
use super::retention::plan::Retention;
use super::{Ending, Kept, Manifest, Outputs, Writer};
use crate::perfetto::chunk::TraceId;
use crate::spool::Spool;
use crate::spool::directory::{Claim, SPOOL_EXTENSION, SpoolFile, SpoolFolders};
use crate::sys;

/// Spools whose trace has left its path are kept for `rocfetto recover NEW_PATH`: this many, for
/// this long.
const MAX_ORPHANS: usize = 8;
const ORPHAN_LIFE: Duration = Duration::from_secs(24 * 3600);

/// What became of one process's spool.
pub(crate) enum Recovery {
    Finished(Ending),
    /// Its process lives, or someone else is recovering it.
    InUse,
    /// It stays for another try.
    Failed(io::Error),
}

/// Finishes the part of each dead process of this trace. Gives the process ids with the outcomes.
pub(crate) fn recover(trace: &TraceFile, folders: &SpoolFolders) -> Vec<(u32, Recovery)> {
    let entries = folders.list_of(trace.id(), SPOOL_EXTENSION).into_iter();
    let outcomes = entries.filter_map(|entry| {
        let outcome = match entry.claim() {
            Ok(Claim::Gone) => return None,
            Ok(Claim::InUse) => return Some((entry.pid, Recovery::InUse)),
            Ok(Claim::Ours(file)) => finish(&entry, &file, Some(trace), folders).transpose()?,
            Err(error) => Err(error),
        };
        let explain = |error: io::Error| {
            io::Error::new(error.kind(), format!("{}: {error}", entry.path.display()))
        };
        Some((
            entry.pid,
            outcome.map_or_else(|error| Recovery::Failed(explain(error)), Recovery::Finished),
        ))
    });
    outcomes.collect()
}

/// Finishes a claimed spool into `trace`, or else the file that it names, and removes it.
fn finish(
    entry: &SpoolFile,
    file: &File,
    trace: Option<&TraceFile>,
    folders: &SpoolFolders,
) -> io::Result<Option<Ending>> {
    let Some(spool) = Spool::open(file)?.map(Arc::new) else {
        return fs::remove_file(&entry.path).map(|()| None);
    };
    let manifest: Manifest = spool.manifest()?;
    let is_sweep = trace.is_none();
    let trace = match trace {
        Some(trace) => trace.share()?,
        None => TraceFile::join(manifest.output.as_ref())?,
    };
    if trace.id() != entry.trace {
        return Err(io::Error::new(
            io::ErrorKind::AlreadyExists,
            "its trace was overwritten",
        ));
    }
    let mut outputs = Outputs::new(Some(Destination::File(trace)), &manifest, Vec::new(), None);
    if let Some((slot, receipt)) = spool.pending_checkpoint::<Receipt>()?
        && outputs.holds(&receipt)?
    {
        slot.make_current();
    }
    let checkpoint = spool.current_checkpoint()?.unwrap_or_default();
    let mut writer = Writer::resume(Arc::clone(&spool), &manifest, checkpoint, outputs);
    if manifest.boot_id == sys::boot_id() {
        // The process may have died before its second pair, and one pair gives no rate.
        let (ticks, nanos) = manifest.clock.pair();
        writer.timeline.host_clock_pair(ticks, nanos);
    }
    writer.announce();
    let outcome = writer.finish(spool.heartbeat());
    if let Some(error) = outcome.error {
        return Err(error);
    }
    let stem = entry.path.file_stem().unwrap_or_default().to_string_lossy();
    let launcher_knows = reports::hand_over(&mut writer, folders, &stem, &outcome.report);
    fs::remove_file(&entry.path)?;
    if matches!(manifest.retention, Retention::Newest(_)) && !spool.left_on_purpose() {
        // The rest of the run may go on until the ring has lost this process's end.
        let run = Run {
            path: manifest.output.into(),
            id: entry.trace,
            folders: folders.clone(),
        };
        if let Some(survivor) = run.members().find(|member| member.spool.is_accepting()) {
            SnapshotCause::Death.report_to(&survivor.spool);
        }
    }
    // If the caller gave the trace, the caller concludes it once all its spools are finished.
    let file = writer.outputs.file().filter(|_| is_sweep);
    Ok(Some(Ending {
        kept: file.map_or(Kept::Whole, |file| conclude::conclude(file, folders)),
        report: outcome.report,
        launcher_knows,
    }))
}

/// Keeps spools from piling up: finishes those of other runs' dead processes, and removes those
/// that no longer have a trace.
///
/// Another run's file may be slow, so those get a thread, which is returned. The spools of `own`
/// trace are finished here, as a file's lock does not keep two threads of one process apart.
pub(super) fn sweep(folders: &SpoolFolders, own: Option<TraceId>) -> Option<JoinHandle<()>> {
    let (ours, others): (Vec<_>, Vec<_>) =
        (folders.list(SPOOL_EXTENSION).into_iter()).partition(|entry| Some(entry.trace) == own);
    sweep_spools(ours, folders);
    reports::sweep(folders);
    run::sweep(folders);
    if others.is_empty() {
        return None;
    }
    let folders = folders.clone();
    sys::spawn_quiet_thread("rocfetto-sweep", move || sweep_spools(others, &folders)).ok()
}

fn sweep_spools(spools: Vec<SpoolFile>, folders: &SpoolFolders) {
    let mut orphans = Vec::new();
    for entry in spools {
        // A spool that is being made has no size yet, and for a moment no lock.
        let is_being_made = fs::metadata(&entry.path).is_ok_and(|spool| spool.len() == 0)
            && entry.age().as_secs() < 60;
        if !is_being_made
            && let Ok(Claim::Ours(file)) = entry.claim()
            && let Err(error) = finish(&entry, &file, None, folders)
        {
            let age = if error.kind() == io::ErrorKind::AlreadyExists {
                Duration::MAX
            } else {
                entry.age()
            };
            orphans.push((age, entry.path));
        }
    }
    orphans.sort();
    for (rank, (age, path)) in orphans.into_iter().enumerate() {
        if rank >= MAX_ORPHANS || age > ORPHAN_LIFE {
            let _ = fs::remove_file(path);
        }
    }
}
