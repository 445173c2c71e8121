//! The bytes of a spool. All zeros is a valid spool that accepts nothing.

use std::cell::UnsafeCell;
use std::io;
use std::sync::atomic::Ordering::{Acquire, Release};

use crossbeam_utils::CachePadded;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::sync::{AppendOnly, AtomicU32, AtomicU64};

pub(super) const MAGIC: u64 = u64::from_le_bytes(*b"rocspool");
/// Covers this layout, the records, the manifest and the checkpoint.
pub(super) const VERSION: u32 = 6;

pub(super) const BLOCKS: usize = if cfg!(loom) { 4 } else { 1280 };
pub(super) const BLOCK_WORDS: usize = 1022;
pub(super) const NAME_BYTES: usize = if cfg!(loom) { 256 } else { 2 << 20 };

#[repr(C)]
pub(super) struct SpoolLayout {
    pub(super) header: Header,
    pub(super) pool: PoolState,
    pub(super) manifest: Area<{ 16 << 10 }>,
    pub(super) names: AppendOnly<u8, NAME_BYTES>,
    pub(super) checkpoints: [CheckpointArea; 2],
    pub(super) blocks: [Block; BLOCKS],
    #[cfg(not(loom))]
    pub(super) watch_list: WatchList,
    #[cfg(not(loom))]
    pub(super) stacks: StackArea,
}

pub(crate) const WATCHED_THREADS: usize = 64;
pub(crate) const MAX_GPUS: usize = 128;

/// The threads and GPUs that the launcher is to watch, and what it needs to read Python stacks.
#[repr(C)]
pub(super) struct WatchList {
    /// The minor version, or zero.
    pub(super) python_version: AtomicU64,
    pub(super) python_code_type: AtomicU64,
    pub(super) threads: [WatchSlot; WATCHED_THREADS],
    /// By number: the address of a GPU that is in use, or zero.
    pub(super) gpus: [AtomicU64; MAX_GPUS],
}

#[repr(C)]
pub(super) struct WatchSlot {
    /// Zero while the slot is free.
    pub(super) tid: AtomicU32,
    pub(super) stack: [AtomicU64; 2],
    pub(super) python_state: AtomicU64,
}

pub(super) const STACK_WORDS: usize = 1 << 20;

/// It comes last, as the file has a hole for its words until they are used.
#[repr(C)]
pub(super) struct StackArea {
    pub(super) used: AtomicU64,
    /// The words below this are in no hole.
    pub(super) backed: AtomicU64,
    pub(super) words: [AtomicU64; STACK_WORDS],
}

/// The magic number and the version keep their places in every version.
#[repr(C)]
#[cfg_attr(loom, derive(Default))]
pub(super) struct Header {
    pub(super) magic: AtomicU64,
    pub(super) version: AtomicU32,
    pub(super) accepting: AtomicU32,
    /// Every traced call reads this, so nothing on its cache line is written in a normal run.
    /// See `orders.rs` for its bits.
    pub(super) recording: AtomicU64,
    pub(super) was_paused: AtomicU32,
    pub(super) lost: CachePadded<AtomicU64>,
    pub(super) heartbeat: AtomicU64,
    pub(super) name_bytes: AtomicU32,
    /// Which checkpoint counts; see `checkpoint.rs`.
    pub(super) checkpoint_state: AtomicU32,
    pub(super) left_on_purpose: AtomicU32,
    /// For each kind of order; see `orders.rs`.
    pub(super) ordered: [AtomicU64; 3],
    pub(super) obeyed: [AtomicU64; 3],
}

/// A ring of free blocks. Its positions are tickets, which give the leases their order.
#[repr(C)]
#[cfg_attr(loom, derive(Default))]
pub(super) struct PoolState {
    /// The next ticket to be drawn.
    pub(super) head: CachePadded<AtomicU64>,
    /// The first ticket that has no block yet. Only the writer moves it.
    pub(super) tail: CachePadded<AtomicU64>,
    pub(super) ring: [AtomicU32; BLOCKS],
}

/// Records of one thread.
#[repr(C, align(128))]
#[cfg_attr(loom, derive(Default))]
pub(super) struct Block {
    /// How many words are published, plus [`Block::SEALED`]. The words below never change.
    pub(super) state: AtomicU32,
    pub(super) tid: AtomicU32,
    pub(super) words: AppendOnly<u64, BLOCK_WORDS>,
}

impl Block {
    /// Its thread has given it up.
    pub(super) const SEALED: u32 = 1 << 31;
}

#[repr(C)]
pub(super) struct CheckpointArea {
    /// Where the commit that goes with it was to be written.
    pub(super) receipt: Area<128>,
    pub(super) state: Area<{ 3 << 20 }>,
}

/// One serialised value. Only the spool's creator, then its writer, uses it.
#[repr(C)]
pub(super) struct Area<const BYTES: usize> {
    length: std::sync::atomic::AtomicU32,
    bytes: UnsafeCell<[u8; BYTES]>,
}

pub(crate) struct TooLarge;

impl<const BYTES: usize> Area<BYTES> {
    pub(super) fn store(&self, value: &impl Serialize) -> Result<(), TooLarge> {
        // SAFETY: one thread at a time uses an area, and no reference outlives a call.
        let bytes = unsafe { &mut *self.bytes.get() };
        let length = postcard::to_slice(value, bytes)
            .map_err(|_| TooLarge)?
            .len();
        self.length.store(length as u32, Release);
        Ok(())
    }

    pub(super) fn load<T: DeserializeOwned>(&self) -> io::Result<T> {
        let length = self.length.load(Acquire) as usize;
        // SAFETY: as in `store`.
        let bytes = unsafe { &*self.bytes.get() };
        let value = bytes
            .get(..length)
            .and_then(|bytes| postcard::from_bytes(bytes).ok());
        value.ok_or_else(|| io::Error::new(io::ErrorKind::InvalidData, "it is damaged"))
    }
}
