//! Opens a trace in whichever format it has.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::Context;
use flate2::read::MultiGzDecoder;

use super::progress::Progress;
use crate::event::{Sink, TrackKind};
use crate::offline::edit::Rereadable;
use crate::perfetto::TraceWriter;
use crate::perfetto::decode::{ReadOutcome, starts_a_trace};
use crate::sys;

/// Enough to see past the white space before a JSON document.
const SNIFFED_BYTES: u64 = 4096;

/// Feeds the events of a trace to `sink` and flushes it. Warns if the trace is not whole.
pub(super) fn read(path: &Path, sink: &mut dyn Sink) -> anyhow::Result<ReadOutcome> {
    let file = open(path)?;
    Ok(decode(&file, size(&file), path, sink)?.warn(path))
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
                decode(&file, bytes, path, &mut TraceWriter::new(&copy)?)?.warn(path);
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
        let findings = decode(file, Some(self.bytes), self.path, sink)?;
        if !self.warned.replace(true) {
            findings.warn(self.path);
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
) -> anyhow::Result<Findings> {
    let mut input = Progress::new(file.take(bytes.unwrap_or(u64::MAX)), path, bytes);
    sniff_and_decode(&mut input, sink).with_context(|| path.display().to_string())
}

fn sniff_and_decode(rest: &mut dyn Read, sink: &mut dyn Sink) -> io::Result<Findings> {
    let mut start = Vec::new();
    rest.take(SNIFFED_BYTES).read_to_end(&mut start)?;
    let mut input = start.as_slice().chain(rest);
    let (outcome, left_out) = if is_gzipped_trace(&start) {
        let mut input = MultiGzDecoder::new(input);
        (crate::perfetto::decode::read(&mut input, sink)?, None)
    } else if may_be_json(&start) {
        let imported = crate::offline::formats::chrome_json::read(&mut input, sink)?;
        let outcome = ReadOutcome {
            cut_off: imported.cut_off,
            unfinished: Vec::new(),
        };
        (outcome, imported.warning())
    } else {
        (crate::perfetto::decode::read(&mut input, sink)?, None)
    };
    Ok(Findings { outcome, left_out })
}

fn is_gzipped_trace(start: &[u8]) -> bool {
    let mut inner = [0; 16];
    MultiGzDecoder::new(start).read_exact(&mut inner).is_ok() && starts_a_trace(&inner)
}

/// Gzip, a byte-order mark, or the start of an array or object.
fn may_be_json(start: &[u8]) -> bool {
    let marks: [&[u8]; 4] = [b"\x1f\x8b", b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff"];
    marks.iter().any(|mark| start.starts_with(mark))
        || matches!(start.trim_ascii_start().first(), Some(b'[' | b'{'))
}

struct Findings {
    outcome: ReadOutcome,
    /// What JSON has that we do not carry over.
    left_out: Option<String>,
}

impl Findings {
    fn warn(self, path: &Path) -> ReadOutcome {
        warn_if_incomplete(path, &self.outcome);
        if let Some(line) = self.left_out {
            sys::say(&format!("warning: {}: {line}", path.display()));
        }
        self.outcome
    }
}

fn warn_if_incomplete(path: &Path, outcome: &ReadOutcome) {
    let path = path.display();
    if outcome.cut_off {
        sys::say(&format!(
            "warning: {path} is cut off; using what comes before the cut"
        ));
    } else if let [first, others @ ..] = &outcome.unfinished[..]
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
}
