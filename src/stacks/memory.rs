//! Ways to read a process's memory.

use std::cell::RefCell;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use bytemuck::Pod;
use rustc_hash::FxHashMap;

pub(crate) trait Memory {
    /// `None` unless it could read all.
    fn copy(&self, address: u64, to: &mut [u8]) -> Option<()>;

    #[inline(always)]
    fn read<T: Pod>(&self, address: u64) -> Option<T> {
        let mut value = T::zeroed();
        self.copy(address, bytemuck::bytes_of_mut(&mut value))?;
        Some(value)
    }

    fn bytes(&self, address: u64, length: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.copy(address, &mut bytes)?;
        Some(bytes)
    }
}

/// This process's, with no check.
pub(crate) struct Unchecked(());

impl Unchecked {
    /// # Safety
    /// Every address that is read through it must be valid.
    pub(crate) unsafe fn new() -> Self {
        Self(())
    }
}

impl Memory for Unchecked {
    #[inline(always)]
    fn copy(&self, address: u64, to: &mut [u8]) -> Option<()> {
        // SAFETY: whoever made this has vouched for the address.
        unsafe { (address as *const u8).copy_to_nonoverlapping(to.as_mut_ptr(), to.len()) };
        Some(())
    }
}

/// Any process's, through the kernel. A bad address is only an error.
pub(crate) struct Checked(File);

impl Checked {
    /// `folder` is the process's, under `/proc`.
    pub(crate) fn open(folder: &str) -> io::Result<Self> {
        File::open(format!("{folder}/mem")).map(Self)
    }

    /// As many of these bytes as are mapped.
    pub(crate) fn up_to(&self, address: u64, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        let count = self.0.read_at(&mut bytes, address).unwrap_or(0);
        bytes.truncate(count);
        bytes
    }
}

impl Memory for Checked {
    fn copy(&self, address: u64, to: &mut [u8]) -> Option<()> {
        self.0.read_exact_at(to, address).ok()
    }
}

/// A copy of the top of a thread's stack.
pub(crate) struct StackCopy<'a> {
    pub(crate) start: u64,
    pub(crate) bytes: &'a [u8],
}

impl Memory for StackCopy<'_> {
    fn copy(&self, address: u64, to: &mut [u8]) -> Option<()> {
        let offset = address.checked_sub(self.start)? as usize;
        to.copy_from_slice(self.bytes.get(offset..)?.get(..to.len())?);
        Some(())
    }
}

const PIECE_BYTES: u64 = 2048;

/// Reads each piece of a process once, for one look at it. Neighbours so come from one moment.
pub(crate) struct Snapshot<'a> {
    memory: &'a Checked,
    pieces: RefCell<FxHashMap<u64, Vec<u8>>>,
}

impl<'a> Snapshot<'a> {
    pub(crate) fn of(memory: &'a Checked) -> Self {
        Self {
            memory,
            pieces: RefCell::default(),
        }
    }

    /// Starts another look.
    pub(crate) fn forget(&self) {
        self.pieces.borrow_mut().clear();
    }
}

impl Memory for Snapshot<'_> {
    fn copy(&self, address: u64, to: &mut [u8]) -> Option<()> {
        let start = address - address % PIECE_BYTES;
        if address - start + to.len() as u64 > PIECE_BYTES {
            return self.memory.copy(address, to);
        }
        let mut pieces = self.pieces.borrow_mut();
        let read = || self.memory.up_to(start, PIECE_BYTES as usize);
        let bytes = pieces.entry(start).or_insert_with(read);
        StackCopy { start, bytes }.copy(address, to)
    }
}
