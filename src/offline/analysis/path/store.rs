//! A list of small records that moves to a temporary file as it grows.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use crate::offline::sort::explain;

const RECORD_BYTES: usize = 40;
const RECORDS_IN_MEMORY: usize = if cfg!(test) { 64 } else { 1 << 17 };
const RECORDS_IN_BLOCK: u64 = if cfg!(test) { 16 } else { 1 << 10 };

pub(super) type PackedNode = [u8; RECORD_BYTES];

pub(super) fn pack(words: [u64; 5]) -> PackedNode {
    let mut record = [0; RECORD_BYTES];
    record.copy_from_slice(words.map(u64::to_ne_bytes).as_flattened());
    record
}

pub(super) fn unpack(record: &PackedNode) -> [u64; 5] {
    let (words, _) = record.as_chunks();
    std::array::from_fn(|at| u64::from_ne_bytes(words[at]))
}

#[derive(Default)]
pub(super) struct Store {
    file: Option<File>,
    in_file: u64,
    newest: Vec<PackedNode>,
    /// The part of the file that [`Store::get`] read last, and its first index.
    block: Vec<PackedNode>,
    block_start: u64,
}

impl Store {
    pub fn len(&self) -> u64 {
        self.in_file + self.newest.len() as u64
    }

    /// Returns the index of the record.
    pub fn push(&mut self, record: PackedNode) -> io::Result<u64> {
        if self.newest.len() == RECORDS_IN_MEMORY {
            if self.file.is_none() {
                self.file = Some(tempfile::tempfile().map_err(explain)?);
            }
            self.write(self.in_file, &self.newest)?;
            self.in_file = self.len();
            self.newest.clear();
        }
        self.newest.push(record);
        Ok(self.len() - 1)
    }

    fn write(&self, index: u64, records: &[PackedNode]) -> io::Result<()> {
        let offset = index * RECORD_BYTES as u64;
        self.file.as_ref().map_or(Ok(()), |file| {
            file.write_all_at(records.as_flattened(), offset)
                .map_err(explain)
        })
    }

    pub fn set(&mut self, index: u64, record: PackedNode) -> io::Result<()> {
        self.block.clear();
        match index.checked_sub(self.in_file) {
            Some(at) => self.newest[at as usize] = record,
            None => self.write(index, &[record])?,
        }
        Ok(())
    }

    /// Cheap if the index is near the last one.
    pub fn get(&mut self, index: u64) -> io::Result<PackedNode> {
        if let Some(at) = index.checked_sub(self.in_file) {
            return Ok(self.newest[at as usize]);
        }
        if index.wrapping_sub(self.block_start) >= self.block.len() as u64 {
            let start = index - index % RECORDS_IN_BLOCK;
            let mut block = std::mem::take(&mut self.block);
            self.read(start..start + RECORDS_IN_BLOCK, &mut block)?;
            self.block = block;
            self.block_start = start;
        }
        Ok(self.block[(index - self.block_start) as usize])
    }

    /// Replaces the content of `records`.
    fn read(&self, range: Range<u64>, records: &mut Vec<PackedNode>) -> io::Result<()> {
        let from_file = range.end.min(self.in_file).saturating_sub(range.start);
        records.resize(from_file as usize, [0; RECORD_BYTES]);
        if let Some(file) = &self.file {
            let offset = range.start * RECORD_BYTES as u64;
            file.read_exact_at(records.as_flattened_mut(), offset)
                .map_err(explain)?;
        }
        let in_memory = |index: u64| index.saturating_sub(self.in_file) as usize;
        records.extend_from_slice(&self.newest[in_memory(range.start)..in_memory(range.end)]);
        Ok(())
    }
}
