//! Opens a trace in whichever format it has.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::Context;

use super::progress::Progress;
use crate::event::{Sink, TrackKind};
pub(super) use crate::read::Outcome;

/// Enough to see past the white space before a JSON document.
const SNIFFED_BYTES: u64 = 4096;

/// Feeds the events of a trace to `sink` and flushes it. Warns if the trace is not whole.
pub(super) fn read(path: &Path, sink: &mut dyn Sink) -> anyhow::Result<Outcome> {
    let outcome = read_quietly(path, sink)?;
    warn_if_incomplete(path, &outcome);
    Ok(outcome)
}

/// As [`read`] with no warning, for all passes but one of a command that makes several.
pub(super) fn read_quietly(path: &Path, sink: &mut dyn Sink) -> anyhow::Result<Outcome> {
    let file = File::open(path).with_context(|| format!("cannot open {}", path.display()))?;
    read_file(file, path, sink).with_context(|| path.display().to_string())
}

fn read_file(file: File, path: &Path, sink: &mut dyn Sink) -> io::Result<Outcome> {
    let metadata = file.metadata()?;
    let mut rest = Progress::new(file, path, metadata.is_file().then_some(metadata.len()));
    let mut start = Vec::new();
    rest.by_ref().take(SNIFFED_BYTES).read_to_end(&mut start)?;
    let mut input = start.as_slice().chain(rest);
    if !crate::read::starts_a_trace(&start) && may_be_json(&start) {
        return Err(io::Error::other("Chrome JSON cannot be read yet"));
    }
    crate::read::read(&mut input, sink)
}

/// Gzip, a byte-order mark, or the start of an array or object.
fn may_be_json(start: &[u8]) -> bool {
    let marks: [&[u8]; 4] = [b"\x1f\x8b", b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff"];
    marks.iter().any(|mark| start.starts_with(mark))
        || matches!(start.trim_ascii_start().first(), Some(b'[' | b'{'))
}

fn warn_if_incomplete(path: &Path, outcome: &Outcome) {
    let path = path.display();
    if outcome.cut_off {
        eprintln!("rocfetto: warning: {path} is cut off; using what comes before the cut");
    } else if let [first, others @ ..] = &outcome.unfinished[..]
        && let TrackKind::Process(process) = &first.kind
    {
        let others = match others.len() {
            0 => String::new(),
            count => format!(" and {count} more"),
        };
        eprintln!(
            "rocfetto: warning: {path} lacks the end of process {}{others}: it is still being \
             written, or was cut off (see `rocfetto recover`)",
            process.pid
        );
    }
}
