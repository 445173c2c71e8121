//! The spool: memory that threads record into, and that outlives its process.
//!
//! It is a file mapped shared, so the kernel keeps its pages through any death of the process.
//! Besides the blocks of records it holds the interned names and the writer's checkpoint: all
//! that another process needs to finish the trace.

mod backlog;
mod checkpoint;
#[cfg(not(loom))]
pub(crate) mod directory;
mod layout;
#[cfg_attr(loom, path = "loom/mapping.rs")]
mod mapping;
mod names;
mod orders;
mod pool;
mod producer;
pub(crate) mod record;
#[cfg(not(loom))]
pub(crate) mod stacks;
#[cfg_attr(loom, path = "loom/sync.rs")]
mod sync;
#[cfg(test)]
mod testing;
#[cfg(test)]
#[cfg_attr(loom, path = "loom/tests.rs")]
mod tests;
mod thread_local;
#[cfg(not(loom))]
pub(crate) mod watch;

use std::fs::File;
use std::io;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Mutex, OnceLock};

use crossbeam_utils::CachePadded;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) use backlog::Backlog;
pub(crate) use checkpoint::CheckpointSlot;
use layout::{Header, MAGIC, SpoolLayout, VERSION};
use mapping::Mapping;
pub(crate) use names::NameCache;
pub(crate) use orders::{Gate, Order};
pub(crate) use pool::{Drain, DrainCursor};
pub(crate) use producer::{MAX_DEPTH, Producer, Urgency};

use crate::sys::clock::FastClock;

/// The size of a spool's file.
const FILE_BYTES: u64 = size_of::<SpoolLayout>() as u64;
/// The room that it takes while it holds no stacks.
pub(crate) const SPOOL_BYTES: u64 = FILE_BYTES.saturating_sub(8 * layout::STACK_WORDS as u64);

pub(crate) struct Spool {
    mapping: Mapping,
    /// Unique in this process: it tells a thread's producers apart, and whose a name is.
    id: u32,
    clock: FastClock,
    on_window: OnceLock<fn()>,
    // Every call reads the fields above, so those that are written keep off their cache line.
    interner: CachePadded<names::NameInterner>,
    backlogs: CachePadded<Mutex<backlog::Backlogs>>,
    leases: CachePadded<pool::Leases>,
    next_ids: CachePadded<AtomicU64>,
}

impl Spool {
    /// Maps a new spool: a file of zeros of the right size, or else memory that dies with us.
    pub(crate) fn create(
        file: Option<&File>,
        clock: FastClock,
        manifest: &impl Serialize,
    ) -> io::Result<Self> {
        let spool = Self::over(Mapping::new(file)?, clock);
        spool
            .layout()
            .manifest
            .store(manifest)
            .map_err(|_| io::Error::other("the output's path is too long"))?;
        spool.pool().fill();
        spool.intern_built_ins();
        let header = spool.header();
        header.version.store(VERSION, Relaxed);
        header.accepting.store(1, Relaxed);
        header.recording.store(orders::ALL_GATES, Relaxed);
        header.magic.store(MAGIC, Release);
        Ok(spool)
    }

    /// Maps another process's spool. `None` if it died before the spool was ready.
    pub(crate) fn open(file: &File) -> io::Result<Option<Self>> {
        use std::os::unix::fs::FileExt;
        let mut start = [0; 12];
        let is_long_enough = file.read_exact_at(&mut start, 0).is_ok();
        if !is_long_enough || start[..8] != MAGIC.to_ne_bytes() {
            return Ok(None);
        }
        let version = u32::from_ne_bytes([start[8], start[9], start[10], start[11]]);
        if version != VERSION {
            return Err(io::Error::other(format!(
                "it has version {version} and this rocfetto reads version {VERSION}: use the rocfetto that wrote it"
            )));
        }
        if file.metadata()?.len() != FILE_BYTES {
            return Err(io::Error::other("it was cut short"));
        }
        Ok(Some(Self::over(
            Mapping::new(Some(file))?,
            FastClock::Boottime,
        )))
    }

    fn over(mapping: Mapping, clock: FastClock) -> Self {
        static SPOOLS: AtomicU32 = AtomicU32::new(1);
        Self {
            mapping,
            id: SPOOLS.fetch_add(1, Relaxed),
            clock,
            on_window: OnceLock::new(),
            interner: CachePadded::default(),
            backlogs: CachePadded::default(),
            leases: CachePadded::default(),
            next_ids: AtomicU64::new(1).into(),
        }
    }

    #[inline(always)]
    fn layout(&self) -> &SpoolLayout {
        self.mapping.layout()
    }

    #[inline(always)]
    fn header(&self) -> &Header {
        &self.layout().header
    }

    /// No other spool of this process has it.
    #[inline(always)]
    pub(crate) fn id(&self) -> u32 {
        self.id
    }

    /// What its creator said of the trace.
    pub(crate) fn manifest<T: DeserializeOwned>(&self) -> io::Result<T> {
        self.layout().manifest.load()
    }

    #[inline(always)]
    pub(crate) fn ticks(&self) -> u64 {
        self.clock.ticks()
    }

    /// False after the end, and in a forked child.
    pub(crate) fn is_accepting(&self) -> bool {
        self.header().accepting.load(Acquire) != 0
    }

    pub(crate) fn stop_accepting(&self) {
        self.header().accepting.store(0, Release);
        self.close_gate(Gate::Life);
    }

    /// Says that the process ends without finishing its trace, yet has not crashed. It is safe in
    /// a signal handler.
    pub(crate) fn leave_on_purpose(&self) {
        self.header().left_on_purpose.store(1, Relaxed);
    }

    pub(crate) fn left_on_purpose(&self) -> bool {
        self.header().left_on_purpose.load(Relaxed) != 0 || !self.is_accepting()
    }

    /// Events that found no room.
    pub(crate) fn lost(&self) -> u64 {
        self.header().lost.load(Relaxed)
    }

    #[cold]
    pub(crate) fn count_loss(&self) {
        if self.is_accepting() {
            self.header().lost.fetch_add(1, Relaxed);
        }
    }

    /// When the writer last ran. After a death, that is when the open calls end.
    pub(crate) fn heartbeat(&self) -> u64 {
        self.header().heartbeat.load(Relaxed)
    }

    pub(crate) fn set_heartbeat(&self, now: u64) {
        self.header().heartbeat.store(now, Relaxed);
    }
}
