//! Trace files: appending to one, naming it, and telling the user of it.

mod format;
pub(crate) mod trace_file;
mod turn;

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

pub(crate) use format::FileFormat;
pub(crate) use trace_file::{Receipt, TraceFile, inode_at};

use crate::event::Report;
use crate::sys;

/// Writes a small file for another process, which then finds all of it or nothing.
pub(crate) fn write_whole(path: &Path, bytes: &[u8]) -> io::Result<()> {
    sys::check_file_size(bytes.len() as u64)?;
    let draft = path.with_extension("draft");
    fs::write(&draft, bytes)
        .and_then(|()| fs::rename(&draft, path))
        .inspect_err(|_| sys::discard_file(&draft))
}

/// `trace.perfetto-trace` becomes `trace.TAG.perfetto-trace`.
pub(crate) fn with_tag(path: &Path, tag: &str) -> PathBuf {
    let mut name = path.file_stem().unwrap_or_default().to_owned();
    for part in [tag.as_ref()].into_iter().chain(path.extension()) {
        name.push(".");
        name.push(part);
    }
    path.with_file_name(name)
}

/// What the user is told of a finished trace: one line, and the launches that lack their work.
pub(crate) fn describe(path: &Path, report: &Report) -> String {
    describe_as(&path.display().to_string(), report)
}

pub(crate) fn describe_as(files: &str, report: &Report) -> String {
    const MAX_LISTED: usize = 10;
    let mut text = format!("wrote {files}: {report}");
    for work in report.missing.iter().take(MAX_LISTED) {
        text += &format!("\n  no record: {work}");
    }
    if report.missing.len() > MAX_LISTED {
        text += "\n  `rocfetto summary` lists the rest";
    }
    text
}
