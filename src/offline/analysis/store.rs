//! A list of small records that moves to a temporary file as it grows.

use std::fs::File;
use std::io;
use std::iter::Peekable;
use std::marker::PhantomData;
use std::os::unix::fs::FileExt;

use crate::offline::sort::explain;

const RECORDS_IN_MEMORY: usize = if cfg!(test) { 64 } else { 1 << 15 };
const RECORDS_IN_BLOCK: u64 = if cfg!(test) { 16 } else { 1 << 10 };

/// What a [`Store`] keeps as `WORDS` words.
pub(super) trait Record<const WORDS: usize> {
    fn pack(&self) -> [u64; WORDS];
    fn unpack(words: [u64; WORDS]) -> Self;
}

/// Takes the records from the front for which `is_due` holds.
pub(super) fn take_due<R>(
    records: &mut Peekable<impl Iterator<Item = io::Result<R>>>,
    is_due: impl Fn(&R) -> bool,
    mut visit: impl FnMut(R),
) -> io::Result<()> {
    while let Some(record) = records.next_if(|it| it.as_ref().map_or(true, &is_due)) {
        visit(record?);
    }
    Ok(())
}

pub(super) struct Store<R, const WORDS: usize> {
    file: Option<File>,
    /// A whole number of blocks.
    in_file: u64,
    newest: Vec<[u64; WORDS]>,
    /// The part of the file that [`Store::get`] read last, and its first index.
    block: Vec<[u64; WORDS]>,
    block_start: u64,
    record: PhantomData<R>,
}

impl<R, const WORDS: usize> Default for Store<R, WORDS> {
    fn default() -> Self {
        Self {
            file: None,
            in_file: 0,
            newest: Vec::new(),
            block: Vec::new(),
            block_start: 0,
            record: PhantomData,
        }
    }
}

impl<R: Record<WORDS>, const WORDS: usize> Store<R, WORDS> {
    const RECORD_BYTES: u64 = size_of::<[u64; WORDS]>() as u64;

    pub fn len(&self) -> u64 {
        self.in_file + self.newest.len() as u64
    }

    /// Returns the index of the record.
    #[inline]
    pub fn push(&mut self, record: &R) -> io::Result<u64> {
        if self.newest.len() == RECORDS_IN_MEMORY {
            self.move_to_file()?;
        }
        self.newest.push(record.pack());
        Ok(self.len() - 1)
    }

    #[cold]
    fn move_to_file(&mut self) -> io::Result<()> {
        if self.file.is_none() {
            self.file = Some(tempfile::tempfile().map_err(explain)?);
        }
        self.write(self.in_file, &self.newest)?;
        self.in_file = self.len();
        self.newest.clear();
        Ok(())
    }

    fn write(&self, index: u64, records: &[[u64; WORDS]]) -> io::Result<()> {
        let bytes = bytemuck::cast_slice(records.as_flattened());
        self.file.as_ref().map_or(Ok(()), |file| {
            (file.write_all_at(bytes, index * Self::RECORD_BYTES)).map_err(explain)
        })
    }

    pub fn set(&mut self, index: u64, record: &R) -> io::Result<()> {
        self.block.clear();
        match index.checked_sub(self.in_file) {
            Some(at) => self.newest[at as usize] = record.pack(),
            None => self.write(index, &[record.pack()])?,
        }
        Ok(())
    }

    /// Cheap if the index is near the last one.
    pub fn get(&mut self, index: u64) -> io::Result<R> {
        if let Some(at) = index.checked_sub(self.in_file) {
            return Ok(R::unpack(self.newest[at as usize]));
        }
        if index.wrapping_sub(self.block_start) >= self.block.len() as u64 {
            self.block_start = index - index % RECORDS_IN_BLOCK;
            let mut block = std::mem::take(&mut self.block);
            self.read_block(self.block_start, &mut block)?;
            self.block = block;
        }
        Ok(R::unpack(self.block[(index - self.block_start) as usize]))
    }

    /// Visits the records in the order in which they were pushed.
    pub fn scan(&self, mut visit: impl FnMut(R)) -> io::Result<()> {
        let mut block = Vec::new();
        for start in (0..self.in_file).step_by(RECORDS_IN_BLOCK as usize) {
            self.read_block(start, &mut block)?;
            block.iter().for_each(|&words| visit(R::unpack(words)));
        }
        (self.newest.iter()).for_each(|&words| visit(R::unpack(words)));
        Ok(())
    }

    /// As [`Store::scan`], for two stores that are read side by side.
    pub fn iter(&self) -> impl Iterator<Item = io::Result<R>> {
        let mut block = Vec::new();
        (0..self.len()).map(move |index| {
            if let Some(at) = index.checked_sub(self.in_file) {
                return Ok(R::unpack(self.newest[at as usize]));
            }
            if index % RECORDS_IN_BLOCK == 0 {
                self.read_block(index, &mut block)?;
            }
            Ok(R::unpack(block[(index % RECORDS_IN_BLOCK) as usize]))
        })
    }

    fn read_block(&self, start: u64, block: &mut Vec<[u64; WORDS]>) -> io::Result<()> {
        block.resize(RECORDS_IN_BLOCK as usize, [0; WORDS]);
        let bytes = bytemuck::cast_slice_mut(block.as_flattened_mut());
        self.file.as_ref().map_or(Ok(()), |file| {
            (file.read_exact_at(bytes, start * Self::RECORD_BYTES)).map_err(explain)
        })
    }
}
