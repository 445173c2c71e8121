//! Opens a trace in whichever format it has.

use std::cell::Cell;
use std::fs::File;
use std::io::{Read, Seek};
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::Context;

use super::progress::Progress;
use crate::event::{Sink, TrackKind};
use crate::offline::edit::Rereadable;
use crate::offline::formats::{self, Omissions};
use crate::perfetto::TraceWriter;
use crate::perfetto::decode::starts_a_trace;
use crate::sys;

/// Feeds the events of a trace to `sink` and flushes it. Warns if the trace is not whole.
pub(super) fn read(path: &Path, sink: &mut dyn Sink) -> anyhow::Result<Omissions> {
    let file = open(path)?;
    let omissions = decode(&file, size(&file), path, sink)?;
    warn(path, &omissions);
    Ok(omissions)
}

/// An input for several passes, each of which gives the same events with the same ids.
pub(super) struct RereadableFile<'a> {
    path: &'a Path,
    /// JSON, gzip and pipes are read once, into a file that has no name.
    copy: Option<File>,
    /// The trace may still be growing.
    bytes: u64,
    warned: Cell<bool>,
}

impl<'a> RereadableFile<'a> {
    pub(super) fn open(path: &'a Path) -> anyhow::Result<Self> {
        let file = open(path)?;
        let mut start = [0; 16];
        let ours = file.read_exact_at(&mut start, 0).is_ok() && starts_a_trace(&start);
        let (copy, bytes) = match size(&file) {
            Some(bytes) if ours => (None, bytes),
            bytes => {
                let copy = tempfile::tempfile().context("cannot make a temporary file")?;
                let omissions = decode(&file, bytes, path, &mut TraceWriter::new(&copy)?)?;
                warn(path, &omissions);
                let bytes = copy.metadata()?.len();
                (Some(copy), bytes)
            }
        };
        Ok(Self {
            path,
            warned: Cell::new(copy.is_some()),
            copy,
            bytes,
        })
    }
}

impl Rereadable for RereadableFile<'_> {
    fn feed(&self, sink: &mut dyn Sink) -> anyhow::Result<()> {
        // A merge may have more inputs than a process may have open files.
        let mut file = match &self.copy {
            Some(copy) => copy,
            None => &open(self.path)?,
        };
        file.rewind()?;
        let omissions = decode(file, Some(self.bytes), self.path, sink)?;
        if !self.warned.replace(true) {
            warn(self.path, &omissions);
        }
        Ok(())
    }
}

fn open(path: &Path) -> anyhow::Result<File> {
    File::open(path).with_context(|| format!("cannot open {}", path.display()))
}

/// A pipe has none.
fn size(file: &File) -> Option<u64> {
    let metadata = file.metadata().ok()?;
    metadata.is_file().then_some(metadata.len())
}

fn decode(
    file: &File,
    bytes: Option<u64>,
    path: &Path,
    sink: &mut dyn Sink,
) -> anyhow::Result<Omissions> {
    let mut input = Progress::new(file.take(bytes.unwrap_or(u64::MAX)), path, bytes);
    formats::read(&mut input, sink).with_context(|| path.display().to_string())
}

fn warn(path: &Path, omissions: &Omissions) {
    let path = path.display();
    if omissions.cut_off {
        sys::say(&format!(
            "warning: {path} is cut off; using what comes before the cut"
        ));
    } else if let [first, others @ ..] = &omissions.unfinished[..]
        && let TrackKind::Process(process) = &first.kind
    {
        let others = match others.len() {
            0 => String::new(),
            count => format!(" and {count} more"),
        };
        sys::say(&format!(
            "warning: {path} lacks the end of process {}{others}: it is still being \
             written, or was cut off (see `rocfetto recover`)",
            process.pid
        ));
    }
    if let Some(line) = &omissions.left_out {
        sys::say(&format!("warning: {path}: {line}"));
    }
}
