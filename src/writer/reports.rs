//! How the processes of a run tell their launcher what they wrote: a small file each, beside
//! the spools.

use std::fs;
use std::time::Duration;

use super::Writer;
use crate::event::Report;
use crate::perfetto::chunk::TraceId;
use crate::spool::directory::SpoolFolders;

const EXTENSION: &str = "report";
/// A report outlasts its run only if the launcher was killed.
const ABANDONED_AFTER: Duration = Duration::from_secs(30 * 24 * 3600);

/// Leaves the report for the launcher, if the trace has one. Returns whether it did.
pub(super) fn hand_over(
    writer: &mut Writer,
    folders: &SpoolFolders,
    stem: &str,
    report: &Report,
) -> bool {
    let Some(file) = writer.outputs.file() else {
        return false;
    };
    let Ok(bytes) = postcard::to_stdvec(report) else {
        return false;
    };
    file.has_launcher()
        && folders
            .in_any(|folder| {
                let draft = folder.join(stem).with_extension("draft");
                fs::write(&draft, &bytes).inspect_err(|_| drop(fs::remove_file(&draft)))?;
                fs::rename(&draft, draft.with_extension(EXTENSION))
            })
            .is_ok()
}

/// Takes the reports that the trace's processes have left.
pub(crate) fn collect(folders: &SpoolFolders, trace: TraceId) -> Vec<Report> {
    let entries = folders
        .list(EXTENSION)
        .into_iter()
        .filter(|entry| entry.trace == trace);
    let reports = entries.filter_map(|entry| {
        let bytes = fs::read(&entry.path).ok()?;
        fs::remove_file(&entry.path).ok()?;
        postcard::from_bytes(&bytes).ok()
    });
    reports.collect()
}

pub(super) fn sweep(folders: &SpoolFolders) {
    for entry in folders.list(EXTENSION) {
        if super::recover::age(&entry.path) > ABANDONED_AFTER {
            let _ = fs::remove_file(entry.path);
        }
    }
}
