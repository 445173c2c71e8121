//! Recorders that keep their own log, and a reader that is held against those logs.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::layout::BLOCKS;
use super::producer::ProducerState;
use super::record::{Arg, Label, Links, Record, RecordKind, Records, SliceKey, Text, Time};
use super::{Drain, DrainCursor, NameCache, Producer, Spool, Urgency};
use crate::sys::clock::FastClock;

pub(super) fn spool() -> Arc<Spool> {
    Arc::new(Spool::create(None, FastClock::Boottime, &()).unwrap())
}

pub(super) fn free_blocks(spool: &Spool) -> u64 {
    let pool = &spool.layout().pool;
    let head = pool.head.load(Relaxed);
    pool.tail.load(Relaxed).saturating_sub(head)
}

pub(super) fn assert_all_blocks_are_back(spool: &Spool) {
    let ring = spool.layout().pool.ring.iter();
    let mut free: Vec<_> = ring.map(|index| index.load(Relaxed) as usize).collect();
    free.sort_unstable();
    assert_eq!(free, Vec::from_iter(0..BLOCKS));
    assert_eq!(free_blocks(spool), BLOCKS as u64);
    assert_eq!(spool.pool().held(), 0);
}

#[derive(Debug, PartialEq)]
pub(super) enum Item {
    Instant(String),
    Begin(SliceKey),
    End(SliceKey),
}

/// What one thread was told that it had recorded, and how often it was refused.
#[derive(Default)]
pub(super) struct Log {
    pub(super) tid: u32,
    pub(super) items: Vec<Item>,
    pub(super) refused: u64,
}

pub(super) struct Recorder {
    spool: Arc<Spool>,
    /// `None` for the calling thread's own.
    state: Option<ProducerState>,
    urgency: Urgency,
    pub(super) open: Vec<SliceKey>,
    pub(super) log: Log,
}

// SAFETY: the state points only into the spool, which goes with it.
unsafe impl Send for Recorder {}

impl Recorder {
    /// It stands for a thread, and needs none.
    pub(super) fn new(spool: &Arc<Spool>, tid: u32, urgency: Urgency) -> Self {
        let mut recorder = Self::of_this_thread(spool, urgency);
        recorder.state = Some(ProducerState::new(tid));
        recorder.log.tid = tid;
        recorder
    }

    pub(super) fn of_this_thread(spool: &Arc<Spool>, urgency: Urgency) -> Self {
        Self {
            spool: Arc::clone(spool),
            state: None,
            urgency,
            open: Vec::new(),
            log: Log {
                tid: crate::sys::thread_id(),
                ..Log::default()
            },
        }
    }

    fn producer(&self) -> Producer<'_> {
        match &self.state {
            Some(state) => Producer {
                spool: &self.spool,
                state,
            },
            None => self.spool.producer(),
        }
    }

    fn note(&mut self, item: Option<Item>) {
        self.log.refused += u64::from(item.is_none());
        self.log.items.extend(item);
    }

    /// A text that no other record has, padded to this many bytes.
    fn text(&self, bytes: usize) -> String {
        let text = format!("{}/{}", self.log.tid, self.log.items.len());
        ".".repeat(bytes.saturating_sub(text.len())) + &text
    }

    fn record_instant(&self, name: Text<'_>) -> bool {
        let record = Record {
            kind: RecordKind::Instant {
                time: Time::Nanos(0),
                links: Links::default(),
            },
            label: Label::named(name),
        };
        self.producer().event(&record, self.urgency)
    }

    pub(super) fn instant(&mut self, bytes: usize) {
        let text = self.text(bytes);
        let fits = self.record_instant((&text).into());
        self.note(fits.then_some(Item::Instant(text)));
    }

    pub(super) fn interned_instant(&mut self) {
        let text = self.text(0);
        let fits = self.record_instant(self.spool.intern(&text).into());
        self.note(fits.then_some(Item::Instant(text)));
    }

    pub(super) fn begin(&mut self) {
        let producer = self.producer();
        let key = producer.begin(Links::default(), Label::NONE, self.urgency);
        self.open.extend(key);
        self.note(key.map(|key| Item::Begin(SliceKey::of(key.0))));
    }

    /// Ends the innermost slice, if there is one, with an argument of this many bytes.
    pub(super) fn end(&mut self, bytes: usize) {
        let Some(key) = self.open.pop() else { return };
        let text = self.text(bytes);
        let args = [Arg::new("", text.as_str())];
        self.producer().end(key, &args[..bytes.min(1)]);
        self.note(Some(Item::End(SliceKey::of(key.0))));
    }

    pub(super) fn exit(&mut self) {
        self.producer().give_up_block();
    }
}

/// Reads as the writer does: what it has not committed dies with it.
pub(super) struct Reader {
    spool: Arc<Spool>,
    drain: Drain,
    names: NameCache,
    /// The records of each thread that are no items: its name, and its exit.
    pub(super) others: Vec<(u32, RecordKind)>,
    items: Vec<(u32, Item)>,
}

impl Reader {
    pub(super) fn new(spool: &Arc<Spool>) -> Self {
        Self {
            spool: Arc::clone(spool),
            drain: Drain::default(),
            names: NameCache::default(),
            others: Vec::new(),
            items: Vec::new(),
        }
    }

    /// True if there is more, which waits for a commit.
    pub(super) fn read(&mut self) -> bool {
        self.drain.read(&self.spool, |tid, words| {
            self.names.refresh(&self.spool);
            let mut records = Records::new(words);
            for entry in &mut records {
                let item = match entry.kind {
                    RecordKind::Instant { .. } => {
                        Item::Instant(entry.label.decode(&self.names).1.into())
                    }
                    RecordKind::Begin { ticks, .. } => Item::Begin(SliceKey::of(ticks)),
                    RecordKind::End { key, .. } => Item::End(key),
                    other => {
                        self.others.push((tid, other));
                        continue;
                    }
                };
                self.items.push((tid, item));
            }
            assert!(records.is_empty(), "a record of thread {tid} is torn");
            true
        })
    }

    pub(super) fn commit(&mut self) {
        let state = (&self.drain.cursor, self.items.len(), self.others.len());
        let slot = self.spool.prepare_checkpoint(&state).unwrap();
        slot.make_current();
        self.drain.return_blocks(&self.spool);
    }

    pub(super) fn read_all(&mut self) {
        while self.read() {
            self.commit();
        }
        self.commit();
    }

    pub(super) fn die_and_recover(&mut self) {
        let checkpoint = self.spool.current_checkpoint().unwrap();
        let (cursor, items, others): (DrainCursor, _, _) = checkpoint.unwrap_or_default();
        self.drain = Drain::resume(cursor);
        self.names = NameCache::default();
        self.items.truncate(items);
        self.others.truncate(others);
    }

    /// It has read just what is in the logs, each in order, and the spool has counted the rest.
    pub(super) fn assert_has<'a>(&self, logs: impl IntoIterator<Item = &'a Log>) {
        let mut by_thread = BTreeMap::<_, Vec<_>>::new();
        for (tid, item) in &self.items {
            by_thread.entry(tid).or_default().push(item);
        }
        let mut refused = 0;
        for log in logs {
            let read = by_thread.remove(&log.tid).unwrap_or_default();
            for (index, (read, recorded)) in read.iter().zip(&log.items).enumerate() {
                assert_eq!(*read, recorded, "record {index} of thread {}", log.tid);
            }
            assert_eq!(read.len(), log.items.len(), "records of thread {}", log.tid);
            refused += log.refused;
        }
        assert_eq!(by_thread.keys().next(), None, "records of no known thread");
        assert_eq!(self.spool.lost(), refused, "losses");
    }
}
