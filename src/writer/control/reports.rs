//! How the processes of a run tell their launcher what they wrote: a small file each, beside
//! the spools.

use std::fs;
use std::path::Path;
use std::time::Duration;

use crate::event::Report;
use crate::perfetto::chunk::TraceId;
use crate::spool::directory::SpoolFolders;
use crate::writer::Writer;
use crate::writer::file::write_whole;

const EXTENSION: &str = "report";
/// A report outlasts its run only if the launcher was killed.
const ABANDONED_AFTER: Duration = Duration::from_secs(30 * 24 * 3600);

/// Leaves the report for the launcher, if the trace has one. Returns whether it did.
pub(crate) fn hand_over(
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
    let leave = |folder: &Path| write_whole(&folder.join(stem).with_extension(EXTENSION), &bytes);
    file.has_launcher() && folders.in_any(leave).is_ok()
}

/// Takes the reports that the trace's processes have left.
pub(crate) fn collect(folders: &SpoolFolders, trace: TraceId) -> Vec<Report> {
    let entries = folders.list_of(trace, EXTENSION).into_iter();
    let reports = entries.filter_map(|entry| {
        let bytes = fs::read(&entry.path).ok()?;
        fs::remove_file(&entry.path).ok()?;
        postcard::from_bytes(&bytes).ok()
    });
    reports.collect()
}

pub(crate) fn sweep(folders: &SpoolFolders) {
    for entry in folders.list(EXTENSION) {
        if entry.age() > ABANDONED_AFTER {
            let _ = fs::remove_file(entry.path);
        }
    }
}
