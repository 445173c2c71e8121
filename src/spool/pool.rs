//! The pool of blocks: threads lease them, and the writer drains and returns them.
//!
//! A thread writes no more to a block once it has drawn its next ticket. The writer reads blocks in the order
//! of their tickets, and only those drawn before it began. So it sees each thread's records in
//! order. A block goes back only after a checkpoint covers it, and its place in the ring is reused
//! only after a checkpoint has passed its ticket. So a recovery finds all that it needs.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::layout::{BLOCK_WORDS, BLOCKS, Block, PoolState};
use super::{Spool, Urgency};

/// Blocks that only records which cannot wait may take.
const RESERVE: u64 = BLOCKS as u64 * 15 / 100;
/// A thread waits this long for the writer to free a block. Then every thread drops its events,
/// until the writer has freed one.
const MAX_WAIT: Duration = Duration::from_secs(1);
/// The writer then has most of the pool still to read, so a long sleep slows nothing down.
const POLL: Duration = Duration::from_millis(2);
const MAX_POLL: Duration = Duration::from_millis(100);

/// What the threads of one process share about their leases.
#[derive(Default)]
pub(super) struct Leases {
    held: AtomicUsize,
    stalled: AtomicBool,
}

#[derive(Clone, Copy)]
pub(super) struct Pool<'a> {
    state: &'a PoolState,
    blocks: &'a [Block; BLOCKS],
    spool: &'a Spool,
}

impl Spool {
    pub(super) fn pool(&self) -> Pool<'_> {
        Pool {
            state: &self.layout().pool,
            blocks: &self.layout().blocks,
            spool: self,
        }
    }
}

impl<'a> Pool<'a> {
    pub(super) fn fill(self) {
        (0..BLOCKS as u32).for_each(|index| self.put(index));
    }

    fn put(self, index: u32) {
        let tail = self.state.tail.load(Relaxed);
        self.state.ring[tail as usize % BLOCKS].store(index, Relaxed);
        self.state.tail.store(tail + 1, Release);
    }

    fn block_of(self, ticket: u64) -> u32 {
        self.state.ring[ticket as usize % BLOCKS].load(Relaxed) % BLOCKS as u32
    }

    fn free(self) -> u64 {
        self.state
            .tail
            .load(Acquire)
            .saturating_sub(self.state.head.load(Relaxed))
    }

    /// Whether any thread has ever recorded.
    pub(super) fn was_used(self) -> bool {
        self.state.head.load(Relaxed) > 0
    }

    /// How many blocks threads hold.
    pub(super) fn held(self) -> usize {
        self.spool.leases.held.load(Relaxed)
    }

    fn try_lease(self, leave: u64) -> Option<&'a Block> {
        let mut head = self.state.head.load(Relaxed);
        while head + leave < self.state.tail.load(Acquire) {
            // Read first: once the ticket is drawn, the writer may reuse its place.
            let index = self.block_of(head);
            match self
                .state
                .head
                .compare_exchange_weak(head, head + 1, AcqRel, Relaxed)
            {
                Ok(_) => return Some(&self.blocks[index as usize]),
                Err(newer) => head = newer,
            }
        }
        None
    }

    /// Leases a block to a thread that will write no more to its last one.
    pub(super) fn lease(self, tid: u32, urgency: Urgency) -> Option<&'a Block> {
        let leases = &self.spool.leases;
        // The pool's tail as we last saw it, and since when.
        let mut seen = None;
        let mut pause = POLL;
        while self.spool.is_accepting() {
            if let Some(block) = self.try_lease(if urgency == Urgency::CannotWait {
                0
            } else {
                RESERVE
            }) {
                block.tid.store(tid, Relaxed);
                leases.held.fetch_add(1, Relaxed);
                return Some(block);
            }
            if urgency == Urgency::CannotWait || leases.stalled.load(Relaxed) {
                break;
            }
            let tail = self.state.tail.load(Relaxed);
            seen.take_if(|(old_tail, _)| *old_tail != tail);
            if seen.get_or_insert((tail, Instant::now())).1.elapsed() > MAX_WAIT {
                leases.stalled.store(true, Relaxed);
            }
            std::thread::sleep(pause);
            // Thousands of threads that poll quickly would starve the writer.
            pause = (pause * 2).min(MAX_POLL);
        }
        None
    }

    pub(super) fn seal(self, block: &Block, words: usize) {
        block.state.store(words as u32 | Block::SEALED, Release);
        self.spool.leases.held.fetch_sub(1, Relaxed);
    }
}

/// How far the writer has read. It is part of the checkpoint.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct DrainCursor {
    next_ticket: u64,
    /// Blocks that are not yet read to their seal, in the order of their tickets, each with the
    /// number of words read.
    reading: Vec<(u32, u32)>,
}

/// The writer's side of the pool.
#[derive(Default)]
pub(crate) struct Drain {
    pub(crate) cursor: DrainCursor,
    /// Read to the end, but not yet covered by a checkpoint.
    spent: Vec<u32>,
    prefaulted: usize,
}

impl Drain {
    pub(crate) fn resume(cursor: DrainCursor) -> Self {
        Self {
            cursor,
            ..Self::default()
        }
    }

    /// Passes the new records of each block to `take`, with their thread. Returns true if it
    /// stopped early, because `take` said false or so that the spent blocks can go back first.
    pub(crate) fn read(
        &mut self,
        spool: &Spool,
        mut take: impl FnMut(u32, &[u64]) -> bool,
    ) -> bool {
        let pool = spool.pool();
        let Self {
            cursor:
                DrainCursor {
                    next_ticket,
                    reading,
                },
            spent,
            ..
        } = self;
        let head = pool
            .state
            .head
            .load(Acquire)
            .clamp(*next_ticket, next_ticket.saturating_add(BLOCKS as u64));
        reading.extend((*next_ticket..head).map(|ticket| (pool.block_of(ticket), 0)));
        *next_ticket = head;

        let mut stopped = false;
        reading.retain_mut(|(index, read)| {
            stopped |= spent.len() >= BLOCKS / 4;
            if stopped {
                return true;
            }
            let block = &pool.blocks[*index as usize % BLOCKS];
            let state = block.state.load(Acquire);
            let published = (state & !Block::SEALED).min(BLOCK_WORDS as u32);
            if published > *read {
                // SAFETY: the range is inside the block, and published words never change.
                let words = unsafe { block.words.first(published as usize) };
                stopped = !take(block.tid.load(Relaxed), &words[*read as usize..]);
                *read = published;
            }
            if state & Block::SEALED != 0 {
                spent.push(*index);
            }
            state & Block::SEALED == 0
        });
        stopped
    }

    /// Whether threads will soon need the spent blocks.
    pub(crate) fn should_return_blocks(&self, spool: &Spool) -> bool {
        self.spent.len() >= BLOCKS / 4
            || (!self.spent.is_empty() && spool.pool().free() <= RESERVE + 32)
    }

    /// Call this only once a checkpoint has the cursor.
    pub(crate) fn return_blocks(&mut self, spool: &Spool) {
        let pool = spool.pool();
        for index in self.spent.drain(..) {
            pool.blocks[index as usize % BLOCKS].state.store(0, Relaxed);
            pool.put(index);
        }
        spool.leases.stalled.store(false, Relaxed);
    }

    /// For a spool whose threads are gone.
    pub(crate) fn forget_blocks(&mut self) {
        self.spent.clear();
    }

    /// Maps the pages of the blocks that will be leased next. A short run never touches the rest.
    pub(crate) fn prefault(&mut self, spool: &Spool) {
        let leased = spool.pool().state.head.load(Relaxed);
        let wanted = (leased.saturating_mul(8).saturating_add(32)).min(BLOCKS as u64) as usize;
        if wanted > self.prefaulted {
            spool.mapping.prefault_blocks(self.prefaulted..wanted);
            self.prefaulted = wanted;
        }
    }
}
