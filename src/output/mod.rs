//! Where commits go.

mod file;
mod format;
mod parts;
mod ring;
mod series;

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub(crate) use file::{Receipt, TraceFile, inode_at};
pub(crate) use format::FileFormat;
pub(crate) use parts::{Layout, Parts};
pub(crate) use ring::{Tail, assemble};
pub(crate) use series::Series;

use crate::event::Report;
use crate::os;

/// A place in a series of parts.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Position {
    part: u32,
    offset: u64,
}

pub(crate) enum Destination {
    /// It can be shared between processes, and finished after a death.
    File(TraceFile),
    Series(Series),
    /// With the bytes written. After an error it may end in half a chunk, so it gets no more.
    Stream(Option<Box<dyn Write + Send>>, u64),
}

impl Destination {
    /// The file that the trace is named after.
    pub(crate) fn file(&mut self) -> Option<&mut TraceFile> {
        match self {
            Self::File(file) | Self::Series(Series { anchor: file, .. }) => Some(file),
            Self::Stream(..) => None,
        }
    }

    /// Whether the commit with this receipt was written.
    pub(crate) fn holds(&mut self, receipt: &Receipt) -> io::Result<bool> {
        match self {
            Self::File(file) => file.holds(receipt),
            Self::Series(series) => series.holds(receipt),
            Self::Stream(..) => Ok(false),
        }
    }

    /// Writes a commit whole or not at all. `announce` learns where, before any of it is written.
    pub(crate) fn commit(
        &mut self,
        bytes: &[u8],
        announce: impl FnOnce(&Receipt) -> io::Result<()>,
    ) -> io::Result<()> {
        match self {
            Self::File(file) => file.append(bytes, announce),
            Self::Series(series) => series.append(bytes, announce),
            Self::Stream(slot, written) => {
                announce(&Receipt {
                    part: 0,
                    offset: *written,
                    sequence: 0,
                })?;
                *written += bytes.len() as u64;
                let mut stream = slot
                    .take()
                    .ok_or_else(|| io::Error::other("an earlier write failed"))?;
                stream.write_all(bytes)?;
                stream.flush()?;
                *slot = Some(stream);
                Ok(())
            }
        }
    }
}

/// Writes a small file for another process, which then finds all of it or nothing.
pub(crate) fn write_whole(path: &Path, bytes: &[u8]) -> io::Result<()> {
    os::check_file_size(bytes.len() as u64)?;
    let draft = path.with_extension("draft");
    fs::write(&draft, bytes)
        .and_then(|()| fs::rename(&draft, path))
        .inspect_err(|_| drop(fs::remove_file(&draft)))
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
