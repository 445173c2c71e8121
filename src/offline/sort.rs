//! Sorts more records than fit in memory: in runs on a temporary file, merged as they are read.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;

use rustc_hash::FxHashMap;
use tempfile::SpooledTempFile;

const RUN_BYTES: usize = 32 << 20;
/// A trace this small needs no file.
const IN_MEMORY_BYTES: usize = 8 << 20;
/// The read buffers of one merge, together.
const MERGE_BYTES: usize = 16 << 20;
const HEADER_BYTES: usize = 20;

/// Earliest first, then longest first, so that a slice comes before those inside it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Span {
    pub(super) start: u64,
    end: Reverse<u64>,
}

impl Span {
    pub(super) fn new(start: u64, end: u64) -> Self {
        let end = Reverse(end);
        Self { start, end }
    }

    pub(super) fn end(self) -> u64 {
        self.end.0
    }
}

struct Entry {
    group: usize,
    span: Span,
    bytes: Range<usize>,
}

/// Takes records in groups, and gives back any choice of groups in order. Ties keep their order.
pub(super) struct Sorter {
    run_bytes: usize,
    entries: Vec<Entry>,
    bytes: Vec<u8>,
    file: SpooledTempFile,
    written: u64,
    /// Where each run has the records of a group.
    parts: FxHashMap<usize, Vec<Range<u64>>>,
}

impl Default for Sorter {
    fn default() -> Self {
        Self::new(RUN_BYTES, IN_MEMORY_BYTES)
    }
}

impl Sorter {
    pub(super) fn new(run_bytes: usize, in_memory_bytes: usize) -> Self {
        Self {
            run_bytes,
            entries: Vec::new(),
            bytes: Vec::new(),
            file: SpooledTempFile::new(in_memory_bytes),
            written: 0,
            parts: FxHashMap::default(),
        }
    }

    pub(super) fn push(&mut self, group: usize, span: Span, record: &[u8]) -> io::Result<()> {
        let bytes = self.bytes.len()..self.bytes.len() + record.len();
        self.bytes.extend_from_slice(record);
        self.entries.push(Entry { group, span, bytes });
        if self.bytes.len() + self.entries.len() * size_of::<Entry>() >= self.run_bytes {
            self.end_run()?;
        }
        Ok(())
    }

    /// Comes after the last [`Sorter::push`], and before any [`Sorter::merge`].
    pub(super) fn end_run(&mut self) -> io::Result<()> {
        let (mut entries, bytes) = (
            std::mem::take(&mut self.entries),
            std::mem::take(&mut self.bytes),
        );
        entries.sort_unstable_by_key(|entry| {
            (entry.group, entry.span, entry.bytes.start, entry.bytes.end)
        });
        let mut out = BufWriter::with_capacity(64 << 10, &mut self.file);
        for part in entries.chunk_by(|a, b| a.group == b.group) {
            let start = self.written;
            for entry in part {
                let record = &bytes[entry.bytes.clone()];
                let pieces: [&[u8]; 4] = [
                    &entry.span.start.to_le_bytes(),
                    &entry.span.end().to_le_bytes(),
                    &(record.len() as u32).to_le_bytes(),
                    record,
                ];
                (pieces.iter().try_for_each(|piece| out.write_all(piece))).map_err(explain)?;
                self.written += (HEADER_BYTES + record.len()) as u64;
            }
            let parts = self.parts.entry(part[0].group).or_default();
            parts.push(start..self.written);
        }
        out.flush().map_err(explain)
    }

    pub(super) fn merge(
        &mut self,
        groups: &[usize],
        mut each: impl FnMut(Span, &[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        let parts = groups.iter().filter_map(|group| self.parts.remove(group));
        let parts: Vec<_> = parts.flatten().collect();
        let read_ahead = (MERGE_BYTES / parts.len().max(1)).min(64 << 10);
        let mut cursors: Vec<_> = (parts.into_iter())
            .map(|unread| Cursor {
                unread,
                read_ahead,
                buffer: Vec::new(),
                next: 0,
            })
            .collect();
        let file = &mut self.file;
        let mut heads = BinaryHeap::new();
        for (index, cursor) in cursors.iter_mut().enumerate() {
            let head = cursor.header(file)?;
            heads.extend(head.map(|(span, length)| Reverse((span, index, length))));
        }
        while let Some(Reverse((span, index, length))) = heads.pop() {
            each(span, cursors[index].take(length, file)?)?;
            let head = cursors[index].header(file)?;
            heads.extend(head.map(|(span, length)| Reverse((span, index, length))));
        }
        Ok(())
    }
}

struct Cursor {
    unread: Range<u64>,
    read_ahead: usize,
    buffer: Vec<u8>,
    next: usize,
}

impl Cursor {
    /// The span and length of the next record.
    fn header(&mut self, file: &mut SpooledTempFile) -> io::Result<Option<(Span, usize)>> {
        if self.unread.is_empty() && self.next == self.buffer.len() {
            self.buffer = Vec::new();
            return Ok(None);
        }
        let header = self.take(HEADER_BYTES, file)?;
        let number = |range: Range<usize>| {
            (header[range].iter()).rfold(0, |number, &byte| number << 8 | u64::from(byte))
        };
        let span = Span::new(number(0..8), number(8..16));
        Ok(Some((span, number(16..20) as usize)))
    }

    fn take(&mut self, length: usize, file: &mut SpooledTempFile) -> io::Result<&[u8]> {
        if self.buffer.len() - self.next < length {
            self.buffer = self.buffer.split_off(self.next);
            let have = self.buffer.len();
            let wanted = (length - have).max(self.read_ahead) as u64;
            let more = wanted.min(self.unread.end - self.unread.start);
            self.buffer.resize(have + more as usize, 0);
            (file.seek(SeekFrom::Start(self.unread.start)))
                .and_then(|_| file.read_exact(&mut self.buffer[have..]))
                .map_err(explain)?;
            self.unread.start += more;
            self.next = 0;
        }
        self.next += length;
        Ok(&self.buffer[self.next - length..self.next])
    }
}

fn explain(error: io::Error) -> io::Error {
    io::Error::other(format!(
        "cannot sort the events in {} (set TMPDIR to use another folder): {error}",
        std::env::temp_dir().display()
    ))
}
