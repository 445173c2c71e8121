//! Opens a trace in whichever format it has.

use std::cell::Cell;
use std::cmp::Reverse;
use std::fs::File;
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};

use anyhow::Context;

use super::progress::Progress;
use crate::event::{Sink, TrackKind};
use crate::offline::edit::Rereadable;
use crate::offline::edit::merge::{CheckedClock, ClockName, Merged, merge};
use crate::offline::formats::{self, CsvName, Omissions, Unpacked};
use crate::perfetto::TraceWriter;
use crate::perfetto::chunk::TraceId;
use crate::sys;

/// Feeds the events of a trace to `sink` and flushes it. Warns if the trace is not whole.
pub(super) fn read(path: &Path, sink: &mut dyn Sink) -> anyhow::Result<Omissions> {
    let file = open(path)?;
    let omissions = decode(&file, size(&file), path, sink)?;
    warn(path, &omissions);
    Ok(omissions)
}

/// As [`read`], for files that stand for one trace. They are joined as `rocfetto merge` joins them.
pub(super) fn read_all(paths: &[PathBuf], sink: &mut dyn Sink) -> anyhow::Result<()> {
    match &runs(paths)[..] {
        [run] => run.iter().try_for_each(|part| read(part, sink).map(drop)),
        _ => join(paths, sink).map(drop),
    }
}

/// Feeds the traces to `sink` on one timeline. Warns of those whose clock cannot be aligned.
pub(super) fn join(paths: &[PathBuf], sink: &mut dyn Sink) -> anyhow::Result<Merged> {
    let runs = runs(paths);
    let inputs = runs.iter().map(|run| RereadableFile::open_run(run));
    let merged = merge(&inputs.collect::<Result<Vec<_>, _>>()?, sink)?;
    for &index in &merged.unaligned {
        sys::say(&format!(
            "warning: {} has no wall-clock time, so it may not line up with the others",
            runs[index][0].display()
        ));
    }
    report_clocks(&merged.checked, &runs);
    Ok(merged)
}

/// Those that were moved furthest come first. One stands for all that agree.
fn report_clocks(checked: &[CheckedClock], runs: &[Vec<&Path>]) {
    const MAX_LINES: usize = 8;
    let name = |clock: &ClockName| match clock {
        ClockName::Host(host) => host.escape_debug().to_string(),
        ClockName::Input(index) => runs[*index][0].display().to_string(),
    };
    let milliseconds = |nanos: i64| format!("{:+.3} ms", nanos as f64 / 1e6);
    let mut checked: Vec<_> = checked.iter().collect();
    let agrees = |it: &CheckedClock| it.correction.nanos == 0 && it.correction.bounds.is_some();
    checked.sort_by_key(|it| (agrees(it), Reverse(it.correction.nanos.unsigned_abs())));
    let lines = MAX_LINES.min(checked.partition_point(|it| !agrees(it)) + 1);
    for CheckedClock {
        clock,
        against,
        correction,
    } in checked.iter().take(lines)
    {
        let (clock, against, count) = (name(clock), name(against), correction.collectives);
        let done = match correction.nanos {
            0 => format!("the clock of {clock} agrees with that of {against}"),
            nanos => format!(
                "moved {clock} by {} to agree with {against}",
                milliseconds(nanos)
            ),
        };
        sys::say(&match correction.bounds {
            Some((least, most)) => format!(
                "{done}; {count} collectives put the offset between {} and {}",
                milliseconds(least),
                milliseconds(most)
            ),
            None => format!(
                "warning: {done} on average, but no one offset fits all {count} collectives: the clocks drift"
            ),
        });
    }
    if let rest @ 1.. = checked.len().saturating_sub(lines) {
        sys::say(&format!(
            "{rest} more clocks were checked, and moved no further than these"
        ));
    }
}

/// Groups the parts of each rotated run, and lets one CSV file stand for the others of its run, which
/// its reader finds. Any other file is a run of its own, even if given twice.
fn runs(paths: &[PathBuf]) -> Vec<Vec<&Path>> {
    let mut runs: Vec<(Vec<TraceId>, Vec<&Path>)> = Vec::new();
    for path in without_siblings(paths) {
        let id = trace_id(path).map(|found| found.0);
        let continues = |ids: &[TraceId], id: TraceId| {
            ids.first().is_some_and(|first| first.has_run_of(id)) && !ids.contains(&id)
        };
        match id.and_then(|id| runs.iter_mut().find(|run| continues(&run.0, id))) {
            Some((ids, parts)) => {
                ids.extend(id);
                parts.push(path);
            }
            None => runs.push((Vec::from_iter(id), vec![path])),
        }
    }
    runs.into_iter().map(|run| run.1).collect()
}

fn without_siblings(paths: &[PathBuf]) -> impl Iterator<Item = &Path> {
    let names: Vec<_> = (paths.iter())
        .map(|path| CsvName::of(path).filter(|_| path.is_file()))
        .collect();
    let is_covered = move |index: usize| {
        let Some(own) = &names[index] else {
            return false;
        };
        let others = &names[..if own.is_trace() { index } else { names.len() }];
        others.iter().flatten().any(|other| other.covers(own))
    };
    let kept = (0..paths.len()).filter(move |&index| !is_covered(index));
    kept.map(|index| &*paths[index])
}

/// The id of a regular file with a trace of ours, and whether it is gzipped. A pipe is not opened.
fn trace_id(path: &Path) -> Option<(TraceId, bool)> {
    let file = path.is_file().then(|| File::open(path).ok())??;
    let content = Unpacked::new(file).ok()?;
    let id = TraceId::from_header(content.start.get(..TraceId::HEADER_BYTES)?)?;
    Some((id, content.is_gzipped))
}

/// A trace of ours with the events that `write` gives, in a file that has no name.
pub(super) fn temporary_trace(
    write: impl FnOnce(&mut dyn Sink) -> anyhow::Result<()>,
) -> anyhow::Result<File> {
    let file = tempfile::tempfile().context("cannot make a temporary file")?;
    write(&mut TraceWriter::new(&file)?)?;
    Ok(file)
}

/// An input for several passes, each of which gives the same events with the same ids.
pub(super) struct RereadableFile<'a>(Vec<Part<'a>>);

struct Part<'a> {
    path: &'a Path,
    /// Other formats, gzip and pipes are read once, into a file that has no name.
    copy: Option<File>,
    /// The trace may still be growing.
    bytes: u64,
    warned: Cell<bool>,
}

impl<'a> RereadableFile<'a> {
    /// Files that stand for one trace. See [`read_all`].
    pub(super) fn open_all(paths: &'a [PathBuf]) -> anyhow::Result<Self> {
        if let [run] = &runs(paths)[..] {
            return Self::open_run(run);
        }
        let first = paths.first().context("no trace was given")?;
        let joined = Part::copy(first, |copy| join(paths, copy).map(drop))?;
        Ok(Self(vec![joined]))
    }

    fn open_run(parts: &[&'a Path]) -> anyhow::Result<Self> {
        let parts = parts.iter().map(|path| Part::open(path));
        Ok(Self(parts.collect::<Result<_, _>>()?))
    }
}

impl Rereadable for RereadableFile<'_> {
    fn feed(&self, sink: &mut dyn Sink) -> anyhow::Result<()> {
        self.0.iter().try_for_each(|part| part.feed(sink))
    }
}

impl<'a> Part<'a> {
    fn open(path: &'a Path) -> anyhow::Result<Self> {
        if trace_id(path).is_none_or(|(_, is_gzipped)| is_gzipped) {
            return Self::copy(path, |copy| read(path, copy).map(drop));
        }
        Ok(Self {
            path,
            copy: None,
            bytes: open(path)?.metadata()?.len(),
            warned: Cell::new(false),
        })
    }

    /// `write` gives the warnings.
    fn copy(
        path: &'a Path,
        write: impl FnOnce(&mut dyn Sink) -> anyhow::Result<()>,
    ) -> anyhow::Result<Self> {
        let copy = temporary_trace(write)?;
        Ok(Self {
            path,
            bytes: copy.metadata()?.len(),
            copy: Some(copy),
            warned: Cell::new(true),
        })
    }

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
    formats::read(&mut input, bytes.map(|_| path), sink).with_context(|| path.display().to_string())
}

fn warn(path: &Path, omissions: &Omissions) {
    let path = path.display();
    if !omissions.siblings.is_empty() {
        let names = omissions.siblings.iter().filter_map(|it| it.file_name());
        let names: Vec<_> = names.map(|name| name.to_string_lossy()).collect();
        let names = names.join(", ");
        sys::say(&format!("read {path} with the rest of its run: {names}"));
    }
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
    for line in omissions.left_out.iter().chain(&omissions.doubt) {
        sys::say(&format!("warning: {path}: {line}"));
    }
}
