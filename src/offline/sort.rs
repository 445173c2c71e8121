//! Sorts more items than fit in memory: in runs on a temporary file, merged as they are read.

use std::cmp::Reverse;
use std::collections::binary_heap::PeekMut;
use std::collections::{BinaryHeap, VecDeque};
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::rc::Rc;
use std::thread::{self, JoinHandle};

/// The read buffers of all runs together, unless that leaves each less than the least.
const MERGE_BYTES: usize = 4 << 20;
const MIN_BUFFER_BYTES: usize = 4 << 10;
const MAX_BUFFER_BYTES: usize = 64 << 10;

pub(super) trait Sortable: Sized + Send + 'static {
    type Key: Ord;
    /// Whether, of two items with equal keys, the one that was pushed later comes first.
    const LATER_FIRST: bool = false;

    fn key(&self) -> Self::Key;
    fn write(&self, out: &mut impl Write) -> io::Result<()>;
    fn read(input: &mut impl Read) -> io::Result<Self>;

    /// What it takes in memory beyond its own size.
    fn heap_bytes(&self) -> usize {
        0
    }
}

pub(super) fn write_words<const N: usize>(words: [u64; N], out: &mut impl Write) -> io::Result<()> {
    out.write_all(bytemuck::cast_slice(&words))
}

pub(super) fn read_words<const N: usize>(input: &mut impl Read) -> io::Result<[u64; N]> {
    let mut words = [0; N];
    input.read_exact(bytemuck::cast_slice_mut(&mut words))?;
    Ok(words)
}

/// The sorted runs so far, one after the other.
struct RunFile {
    file: File,
    /// Each one's bytes, and its number of items.
    runs: Vec<(Range<u64>, usize)>,
}

impl RunFile {
    fn append<T: Sortable>(&mut self, items: &[T]) -> io::Result<()> {
        let start = self.file.metadata()?.len();
        let mut out = BufWriter::with_capacity(MAX_BUFFER_BYTES, &self.file);
        for item in items {
            item.write(&mut out)?;
        }
        out.flush()?;
        self.runs
            .push((start..self.file.metadata()?.len(), items.len()));
        Ok(())
    }
}

/// It holds at most two runs in memory: one that fills, and one that is being stored.
pub(super) struct Sorter<T> {
    run_bytes: usize,
    unsorted: Vec<T>,
    unsorted_bytes: usize,
    storing: Option<JoinHandle<io::Result<RunFile>>>,
    count: u64,
}

fn sort<T: Sortable>(items: &mut [T]) {
    if T::LATER_FIRST {
        items.reverse();
    }
    items.sort_by_key(T::key);
}

impl<T: Sortable> Sorter<T> {
    pub(super) fn new(run_bytes: usize) -> Self {
        Self {
            run_bytes,
            unsorted: Vec::new(),
            unsorted_bytes: 0,
            storing: None,
            count: 0,
        }
    }

    pub(super) fn len(&self) -> u64 {
        self.count
    }

    pub(super) fn push(&mut self, item: T) -> io::Result<()> {
        if self.unsorted_bytes >= self.run_bytes {
            self.store_run().map_err(explain)?;
        }
        self.unsorted_bytes += size_of::<T>() + item.heap_bytes();
        self.unsorted.push(item);
        self.count += 1;
        Ok(())
    }

    fn wait_for_file(&mut self) -> io::Result<Option<RunFile>> {
        let stored = self.storing.take().map(JoinHandle::join);
        let stored =
            stored.map(|stored| stored.unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        stored.transpose()
    }

    fn store_run(&mut self) -> io::Result<()> {
        let mut file = match self.wait_for_file()? {
            Some(file) => file,
            None => RunFile {
                file: tempfile::tempfile()?,
                runs: Vec::new(),
            },
        };
        let next = Vec::with_capacity(self.unsorted.len());
        let mut items = std::mem::replace(&mut self.unsorted, next);
        self.unsorted_bytes = 0;
        self.storing = Some(thread::Builder::new().spawn(move || {
            sort(&mut items);
            file.append(&items).map(|()| file)
        })?);
        Ok(())
    }

    pub(super) fn finish(mut self) -> io::Result<Sorted<T>> {
        sort(&mut self.unsorted);
        let mut runs = Vec::new();
        if let Some(RunFile { file, runs: stored }) = self.wait_for_file().map_err(explain)? {
            let file = Rc::new(file);
            let buffer = (MERGE_BYTES / stored.len()).clamp(MIN_BUFFER_BYTES, MAX_BUFFER_BYTES);
            for (unread, left) in stored {
                let file = Rc::clone(&file);
                let input = BufReader::with_capacity(buffer, FileRange { file, unread });
                runs.push(SortedRun {
                    ahead: VecDeque::new(),
                    stored: Some((input, left)),
                });
            }
        }
        runs.push(SortedRun {
            ahead: self.unsorted.into(),
            stored: None,
        });
        if T::LATER_FIRST {
            runs.reverse();
        }
        let mut order = BinaryHeap::new();
        for (index, run) in runs.iter_mut().enumerate() {
            order.extend(run.next_key()?.map(|key| Reverse((key, index))));
        }
        Ok(Sorted { runs, order })
    }
}

/// The items of a [`Sorter`], in order.
pub(super) struct Sorted<T: Sortable> {
    runs: Vec<SortedRun<T>>,
    /// The key of each run's next item, with the run's index.
    order: BinaryHeap<Reverse<(T::Key, usize)>>,
}

impl<T: Sortable> Sorted<T> {
    #[inline]
    pub(super) fn next(&mut self) -> io::Result<Option<T>> {
        let Some(mut first) = self.order.peek_mut() else {
            return Ok(None);
        };
        let Reverse((_, index)) = *first;
        let run = &mut self.runs[index];
        let item = run.ahead.pop_front();
        match run.next_key()? {
            Some(key) => *first = Reverse((key, index)),
            None => {
                PeekMut::pop(first);
            }
        }
        Ok(item)
    }

    /// The next item, if it has this key.
    pub(super) fn next_with_key(&mut self, key: &T::Key) -> io::Result<Option<T>> {
        match self.order.peek() {
            Some(Reverse((first, _))) if first == key => self.next(),
            _ => Ok(None),
        }
    }
}

struct SortedRun<T> {
    /// The next items. The last run is never stored, and has all of its items here.
    ahead: VecDeque<T>,
    /// The rest, and how many items that is.
    stored: Option<(BufReader<FileRange>, usize)>,
}

impl<T: Sortable> SortedRun<T> {
    #[inline]
    fn next_key(&mut self) -> io::Result<Option<T::Key>> {
        if self.ahead.is_empty() {
            self.read_ahead().map_err(explain)?;
        }
        Ok(self.ahead.front().map(T::key))
    }

    #[inline(never)]
    fn read_ahead(&mut self) -> io::Result<()> {
        let Some((input, left)) = &mut self.stored else {
            return Ok(());
        };
        let mut bytes = 0;
        while *left > 0 && bytes < MIN_BUFFER_BYTES {
            let item = T::read(input)?;
            bytes += size_of::<T>() + item.heap_bytes();
            *left -= 1;
            self.ahead.push_back(item);
        }
        Ok(())
    }
}

/// Reads part of a file that others read too.
struct FileRange {
    file: Rc<File>,
    unread: Range<u64>,
}

impl Read for FileRange {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = (self.unread.end - self.unread.start).min(buffer.len() as u64) as usize;
        let bytes = self
            .file
            .read_at(&mut buffer[..wanted], self.unread.start)?;
        self.unread.start += bytes as u64;
        Ok(bytes)
    }
}

/// Says which folder a temporary file's error is about.
pub(super) fn explain(error: io::Error) -> io::Error {
    io::Error::other(format!(
        "cannot keep a temporary file in {} (TMPDIR names another folder): {error}",
        std::env::temp_dir().display()
    ))
}
