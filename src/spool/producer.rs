//! One thread's way into one spool. This is the hot path: no lock, allocation or system call,
//! and no write to a cache line that another recording thread uses.

use std::cell::{Cell, RefCell};
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Relaxed, Release};

use super::Spool;
use super::layout::{BLOCK_WORDS, BLOCKS, Block};
use super::record::{
    Arg, END_WORDS, Label, Links, MAX_WORDS, Observation, Record, RecordKind, SliceKey, Subject,
    WordSink,
};

/// A thread can have this many slices open. Deeper ones are counted as lost.
pub(crate) const MAX_DEPTH: usize = 180;
const _: () = assert!(MAX_WORDS + MAX_DEPTH * END_WORDS <= BLOCK_WORDS);

/// A thread draws this many ids at a time.
const ID_BATCH: u64 = 1 << 12;

/// What to do when the pool is empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Urgency {
    /// Wait for the writer, up to a bound.
    CanWait,
    /// Use the reserve, then drop. For a runtime's own threads.
    CannotWait,
}

/// What a thread keeps about one spool. Every call writes it, so it shares no cache line with
/// whatever the allocator puts beside it.
#[repr(align(128))]
pub(super) struct ProducerState {
    tid: u32,
    /// Meaningful only while `used` is below the size of a block, or `holds_block` is set.
    block: Cell<NonNull<Block>>,
    holds_block: Cell<bool>,
    used: Cell<usize>,
    /// Room that is kept for the ends of the open slices, so that an end need not wait.
    kept: Cell<usize>,
    /// The part of `kept` that is for the outermost slices, as long as those are ranges.
    kept_for_ranges: Cell<usize>,
    /// Blocks are scarce, so this one goes back as soon as no slice but a range is open.
    short_lease: Cell<bool>,
    leases: Cell<u32>,
    next_id: Cell<u64>,
    ids_end: Cell<u64>,
    /// The last of `external_ids`.
    external_id: Cell<Option<u64>>,
    /// With their tickets, outermost first.
    external_ids: RefCell<Vec<(usize, u64)>>,
}

impl ProducerState {
    pub(super) fn new(tid: u32) -> Self {
        Self {
            tid,
            block: Cell::new(NonNull::dangling()),
            holds_block: Cell::new(false),
            used: Cell::new(BLOCK_WORDS),
            kept: Cell::new(0),
            kept_for_ranges: Cell::new(0),
            short_lease: Cell::new(false),
            leases: Cell::new(0),
            next_id: Cell::new(0),
            ids_end: Cell::new(0),
            external_id: Cell::new(None),
            external_ids: RefCell::default(),
        }
    }
}

/// The calling thread's state, together with the spool that it belongs to.
#[derive(Clone, Copy)]
pub(crate) struct Producer<'a> {
    pub(super) spool: &'a Spool,
    pub(super) state: &'a ProducerState,
}

/// The pool is larger than a core's cache, so a line is asked for well before it is written.
const PREFETCH_WORDS: usize = 96;

#[inline(always)]
fn prefetch(_address: *const u64) {
    // SAFETY: a prefetch never faults, whatever the address.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_address.cast());
    }
}

/// Writes into room that has been checked beforehand.
struct Unchecked {
    start: *mut u64,
    count: usize,
    /// How many words are left in the block.
    room: usize,
}

impl WordSink for Unchecked {
    #[inline(always)]
    fn put(&mut self, word: u64) {
        debug_assert!(self.count < self.room, "a record overruns its block");
        // SAFETY: whoever made this sink checked that the record fits.
        unsafe { self.start.add(self.count).write(word) };
        self.count += 1;
    }

    #[inline(always)]
    fn count(&self) -> usize {
        self.count
    }

    #[inline(always)]
    fn set_header(&mut self, word: u64) {
        // SAFETY: as in `put`; a record has at least one word.
        unsafe { self.start.write(word) };
    }
}

impl Producer<'_> {
    /// Records an event, or counts it as lost.
    #[inline(always)]
    pub(crate) fn event(self, record: &Record<'_>, urgency: Urgency) -> bool {
        let fits = self.record(record, urgency);
        if !fits {
            self.spool.count_loss();
        }
        fits
    }

    /// Records something that is no event of its own. False if there was no room.
    #[inline(always)]
    pub(crate) fn record(self, record: &Record<'_>, urgency: Urgency) -> bool {
        let fits = self.make_room(record.max_words(), urgency);
        if fits {
            // SAFETY: there is room for the record.
            unsafe { self.append(record) };
            self.end_short_lease();
        }
        fits
    }

    /// False if there was no room. It never waits.
    pub(crate) fn observe(self, observation: &Observation<'_>) -> bool {
        let words = observation.words();
        let fits = self.make_room(words.len(), Urgency::CannotWait);
        if fits {
            // SAFETY: there is room for the words.
            unsafe { self.append_with(|out| words.iter().for_each(|&word| out.put(word))) };
            self.end_short_lease();
        }
        fits
    }

    /// Opens a slice now. Give the key to [`Producer::end`], once and on this thread.
    #[inline(always)]
    pub(crate) fn begin(
        self,
        links: Links,
        label: Label<'_>,
        urgency: Urgency,
    ) -> Option<SliceKey> {
        self.begin_since(None, links, label, urgency)
    }

    /// As [`Producer::begin`], at an earlier reading of the clock if one is given.
    #[inline(always)]
    pub(crate) fn begin_since(
        self,
        since: Option<u64>,
        links: Links,
        label: Label<'_>,
        urgency: Urgency,
    ) -> Option<SliceKey> {
        let state = self.state;
        let mut record = Record {
            kind: RecordKind::Begin { ticks: 0, links },
            label,
        };
        if state.kept.get() >= MAX_DEPTH * END_WORDS
            || !self.make_room(record.max_words() + END_WORDS, urgency)
        {
            self.spool.count_loss();
            return None;
        }
        // Read only now, so that a wait for the writer is not charged to the call.
        let ticks = since.unwrap_or_else(|| self.spool.ticks());
        record.kind = RecordKind::Begin { ticks, links };
        // SAFETY: there is room for the record.
        unsafe { self.append(&record) };
        let kept = state.kept.replace(state.kept.get() + END_WORDS);
        // A range may stay open for the whole run, on each of thousands of threads.
        if links.projected && kept == state.kept_for_ranges.get() {
            state.kept_for_ranges.set(kept + END_WORDS);
            self.end_short_lease();
        }
        Some(SliceKey(SliceKey::of(ticks).0 | self.key_tag()))
    }

    /// Closes a slice now. If there is no room for the arguments, they are left out. Only the end of
    /// a range may have to wait, if its thread has given back its block.
    #[inline(always)]
    pub(crate) fn end(self, key: SliceKey, args: &[Arg<'_>]) {
        let Some(key) = self.own_key(key) else { return };
        let kind = RecordKind::End {
            ticks: self.spool.ticks(),
            key,
        };
        let state = self.state;
        let Some(kept) = state.kept.get().checked_sub(END_WORDS) else {
            return;
        };
        state
            .kept_for_ranges
            .set(state.kept_for_ranges.get().min(kept));
        if !state.holds_block.get() && !self.lease_for_end() {
            return state.kept.set(kept);
        }
        let with_args = Record {
            kind,
            label: Label {
                args,
                ..Label::NONE
            },
        };
        if !args.is_empty() && self.make_room(with_args.max_words(), Urgency::CannotWait) {
            // SAFETY: there is room for the record.
            unsafe { self.append(&with_args) };
        } else {
            // SAFETY: room was kept for an end without arguments.
            unsafe {
                self.append(&Record {
                    kind,
                    label: Label::NONE,
                })
            };
        }
        state.kept.set(kept);
        self.end_short_lease();
    }

    /// Says that an open slice of this thread launches the work with this id, or none.
    pub(crate) fn set_launch(self, key: SliceKey, id: Option<u64>) {
        if let Some(key) = self.own_key(key) {
            let record = Record {
                kind: RecordKind::Named(Subject::Launch(key, id)),
                label: Label::NONE,
            };
            self.event(&record, Urgency::CanWait);
        }
    }

    /// The key without its tag, or `None` if it is another tracer's.
    #[inline(always)]
    fn own_key(self, tagged: SliceKey) -> Option<SliceKey> {
        Some(SliceKey(tagged.0 ^ self.key_tag())).filter(|&key| key == SliceKey::of(key.0))
    }

    #[cold]
    fn lease_for_end(self) -> bool {
        let has_block =
            self.change_block(Urgency::CanWait) || self.change_block(Urgency::CannotWait);
        if !has_block {
            self.spool.count_loss();
        }
        has_block
    }

    /// Goes above a key's own 40 bits. The end of another tracer's slice must not use up the room
    /// that is kept for one of ours.
    #[inline(always)]
    fn key_tag(self) -> u64 {
        u64::from(self.spool.id & 0x7f_ffff) << 40
    }

    /// A number that no other call gives for this spool.
    #[inline(always)]
    pub(crate) fn fresh_id(self) -> u64 {
        let state = self.state;
        if state.next_id.get() == state.ids_end.get() {
            state
                .next_id
                .set(self.spool.next_ids.fetch_add(ID_BATCH, Relaxed));
            state.ids_end.set(state.next_id.get() + ID_BATCH);
        }
        state.next_id.replace(state.next_id.get() + 1)
    }

    /// The embedder's id for what this thread is doing.
    #[inline(always)]
    pub(crate) fn external_id(self) -> Option<u64> {
        self.state.external_id.get()
    }

    /// Returns the ticket for [`Producer::remove_external_id`].
    pub(crate) fn push_external_id(self, id: u64) -> usize {
        let mut ids = self.state.external_ids.borrow_mut();
        let ticket = ids.last().map_or(0, |(ticket, _)| ticket + 1);
        ids.push((ticket, id));
        self.state.external_id.set(Some(id));
        ticket
    }

    /// Ids may be removed in any order. The newest that is left is in force.
    pub(crate) fn remove_external_id(self, ticket: usize) {
        let mut ids = self.state.external_ids.borrow_mut();
        if let Some(index) = ids.iter().rposition(|(known, _)| *known == ticket) {
            ids.remove(index);
        }
        self.state.external_id.set(ids.last().map(|(_, id)| *id));
    }

    /// # Safety
    /// The thread's block must have room for the record.
    #[inline(always)]
    unsafe fn append(self, record: &Record<'_>) {
        // SAFETY: as the caller promises.
        unsafe {
            self.append_with(
                #[inline(always)]
                |out| record.write(self.spool.id, out),
            )
        }
    }

    /// # Safety
    /// The thread's block must have room for all that `write` puts.
    #[inline(always)]
    unsafe fn append_with(self, write: impl FnOnce(&mut Unchecked)) {
        let used = self.state.used.get();
        // SAFETY: with room, there is a block, and `self.spool` keeps it mapped.
        let block = unsafe { self.state.block.get().as_ref() };
        let mut out = Unchecked {
            start: block.words.after(used),
            count: 0,
            room: BLOCK_WORDS - used,
        };
        prefetch(out.start.wrapping_add(PREFETCH_WORDS));
        write(&mut out);
        self.state.used.set(used + out.count);
        block.state.store((used + out.count) as u32, Release);
    }

    #[inline(always)]
    fn make_room(self, words: usize, urgency: Urgency) -> bool {
        self.state.used.get() + self.state.kept.get() + words <= BLOCK_WORDS
            || self.change_block(urgency)
    }

    /// A new block has room for any record and all ends. Without one, the old block stays.
    #[cold]
    #[inline(never)]
    fn change_block(self, urgency: Urgency) -> bool {
        let pool = self.spool.pool();
        let state = self.state;
        if state.kept.get() == 0 {
            self.give_up_block();
        }
        let Some(block) = pool.lease(state.tid, urgency) else {
            return false;
        };
        self.give_up_block();
        state.block.set(block.into());
        state.holds_block.set(true);
        state.used.set(0);
        // When blocks are scarce, a thread gives its block back after each call, so that thousands
        // of idle threads cannot hold the whole pool. A thread that has leased many keeps its block
        // longer.
        state.leases.set(state.leases.get().saturating_add(1));
        let most_held = if state.leases.get() > 16 {
            BLOCKS * 5 / 8
        } else {
            BLOCKS / 2
        };
        state.short_lease.set(pool.held() > most_held);
        true
    }

    #[inline(always)]
    fn end_short_lease(self) {
        if self.state.short_lease.get() && self.state.kept.get() == self.state.kept_for_ranges.get()
        {
            self.give_up_block();
        }
    }

    #[cold]
    pub(super) fn give_up_block(self) {
        let state = self.state;
        let used = state.used.replace(BLOCK_WORDS);
        if state.holds_block.replace(false) {
            // SAFETY: the thread holds a block, and `self.spool` keeps it mapped.
            self.spool
                .pool()
                .seal(unsafe { state.block.get().as_ref() }, used);
        }
    }
}
