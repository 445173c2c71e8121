//! Where commits go.

mod file;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

pub(crate) use file::{Receipt, TraceFile};

use crate::event::Report;

pub(crate) enum Destination {
    /// It can be shared between processes, and finished after a death.
    File(TraceFile),
    /// After an error it may end in half a chunk, so it gets no more.
    Stream(Option<Box<dyn Write + Send>>),
}

impl Destination {
    /// Writes a commit whole or not at all. `announce` learns where, before any of it is written.
    pub(crate) fn commit(
        &mut self,
        bytes: &[u8],
        announce: impl FnOnce(&Receipt) -> io::Result<()>,
    ) -> io::Result<()> {
        match self {
            Self::File(file) => file.append(bytes, announce),
            Self::Stream(slot) => {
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
    const MAX_LISTED: usize = 10;
    let mut text = format!("wrote {}: {report}", path.display());
    for work in report.missing.iter().take(MAX_LISTED) {
        text += &format!("\n  no record: {work}");
    }
    if report.missing.len() > MAX_LISTED {
        text += "\n  `rocfetto summary` lists the rest";
    }
    text
}
