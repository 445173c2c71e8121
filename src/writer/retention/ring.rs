//! Makes one trace file of a flight recorder's parts, also while they are being written.

use std::fs::{self, File};
use std::io::{self, BufWriter};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Parts, SeriesPosition};
use crate::event::{Report, TrackId};
use crate::perfetto::MAX_CHUNK_BYTES;
use crate::perfetto::chunk::{ChunkHead, TraceId};
use crate::perfetto::excerpt::Excerpt;
use crate::sys;
use crate::writer::file::trace_file::head_at;
use crate::writer::file::write_whole;

/// What a live process would still write if it ended now: its open calls, and its report.
#[derive(Serialize, Deserialize)]
pub(crate) struct Tail {
    pub(crate) process: TrackId,
    /// It takes the place of what the process has committed from here on.
    pub(crate) from: SeriesPosition,
    pub(crate) chunks: Vec<u8>,
}

impl Tail {
    /// `owner` is the first id of the process's timeline.
    pub(crate) fn path(ring: &Parts, owner: u64) -> PathBuf {
        ring.folder().join(format!("tail-{owner:x}"))
    }

    pub(crate) fn store(&self, path: &Path) -> io::Result<()> {
        write_whole(path, &postcard::to_stdvec(self).map_err(io::Error::other)?)
    }

    pub(crate) fn load(path: &Path) -> Option<Self> {
        postcard::from_bytes(&fs::read(path).ok()?).ok()
    }

    fn chunks(&self) -> impl Iterator<Item = &[u8]> {
        let mut rest = &self.chunks[..];
        std::iter::from_fn(move || rest.split_off(..ChunkHead::parse(rest)?.bytes as usize))
    }
}

/// Writes the ring and the tails to `out`. `alive` is called for each chunk.
pub(crate) fn assemble(
    ring: &Parts,
    tails: &[Tail],
    out: &File,
    mut alive: impl FnMut(),
) -> io::Result<Report> {
    // An open part stays readable when a writer drops it.
    let numbers = ring.existing().into_iter();
    let open = |number| Some((number, File::open(ring.path(number)).ok()?));
    let parts: Vec<_> = numbers.filter_map(open).collect();
    let tail_chunks = || tails.iter().flat_map(Tail::chunks);
    let mut excerpt = Excerpt::new(BufWriter::new(out))?;

    let mut wanted = Vec::new();
    let mut chunk = Vec::new();
    let mut total: u64 = tail_chunks().map(|chunk| chunk.len() as u64).sum();
    for (part, file) in &parts {
        let mut offset = TraceId::HEADER_BYTES as u64;
        let length = file.metadata()?.len();
        while let Some(head) = head_at(file, offset)?
            && head.bytes <= (MAX_CHUNK_BYTES as u64).min(length.saturating_sub(offset))
        {
            alive();
            chunk.resize(head.bytes as usize, 0);
            file.read_exact_at(&mut chunk, offset)?;
            let part = *part;
            let at = offset;
            let replaces = |tail: &Tail, process| {
                tail.process == process && tail.from <= SeriesPosition { part, offset: at }
            };
            let admits = |process| !tails.iter().any(|tail| replaces(tail, process));
            match excerpt.survey(&chunk, admits) {
                Ok(verdict) => wanted.extend(verdict.map(|it| (file, at, chunk.len(), it))),
                // A machine that went down can leave the end of a part unwritten.
                Err(_) if chunk.ends_with(&[0]) => break,
                Err(error) => return Err(error),
            }
            offset += head.bytes;
        }
        total += offset;
    }
    sys::check_file_size(total + total / 8)?;
    let tail_verdicts = tail_chunks().map(|chunk| excerpt.survey(chunk, |_| true));
    let tail_verdicts = tail_verdicts.collect::<io::Result<Vec<_>>>()?;

    for (file, offset, bytes, verdict) in wanted {
        alive();
        chunk.resize(bytes, 0);
        file.read_exact_at(&mut chunk, offset)?;
        excerpt.copy(&chunk, verdict)?;
    }
    for (chunk, verdict) in tail_chunks().zip(tail_verdicts) {
        verdict.map_or(Ok(()), |verdict| excerpt.copy(chunk, verdict))?;
    }
    excerpt.finish()
}
