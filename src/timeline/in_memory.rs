//! Drives a timeline directly, with no spool and no thread, for tests.

use std::io;

use rustc_hash::FxHashMap;

use super::{Emit, EventOutput, Origin, Timeline};
use crate::event::{Event, Report, Sink};
use crate::spool::record::{Label, NAME_LIMIT, Name, Names, Record, RecordKind};

/// Text past this much is no longer interned, and so is cut to a record's limit.
const MAX_NAME_BYTES: usize = 32 << 20;
const OWNER: u32 = 0;

struct HeapNames {
    texts: Vec<Box<str>>,
    ids: FxHashMap<Box<str>, u32>,
    bytes: usize,
}

impl Names for HeapNames {
    fn text(&self, id: u32) -> Option<&str> {
        self.texts
            .get((id as usize).checked_sub(1)?)
            .map(|text| &**text)
    }
}

/// Passes events on until the sink fails.
struct Checked<'a> {
    sink: &'a mut dyn Sink,
    outcome: io::Result<()>,
}

impl Emit for Checked<'_> {
    fn emit(&mut self, event: Event<'_>) {
        if self.outcome.is_ok() {
            self.outcome = self.sink.event(event);
        }
    }
}

/// The timeline of one process. Its ticks are nanoseconds.
pub(crate) struct MemoryTimeline {
    timeline: Timeline,
    names: HeapNames,
    words: Vec<u64>,
}

impl MemoryTimeline {
    pub(crate) fn new(origin: Origin, sink: &mut dyn Sink) -> io::Result<Self> {
        let texts = Name::BUILT_IN.map(Box::from).into();
        let names = HeapNames {
            texts,
            ids: FxHashMap::default(),
            bytes: 0,
        };
        let mut script = Self {
            timeline: Timeline::new(origin),
            names,
            words: Vec::new(),
        };
        script.with(sink, |timeline, out| timeline.announce(out.sink))?;
        Ok(script)
    }

    fn with<T>(
        &mut self,
        sink: &mut dyn Sink,
        step: impl FnOnce(&mut Timeline, &mut EventOutput<'_, HeapNames, Checked<'_>>) -> T,
    ) -> io::Result<T> {
        let mut sink = Checked {
            sink,
            outcome: Ok(()),
        };
        let result = step(
            &mut self.timeline,
            &mut EventOutput {
                names: &self.names,
                sink: &mut sink,
            },
        );
        sink.outcome.map(|()| result)
    }

    /// Interns the text, unless the table is full.
    pub(crate) fn name(&mut self, text: &str) -> Option<Name> {
        let names = &mut self.names;
        if !names.ids.contains_key(text) {
            if names.bytes + text.len() > MAX_NAME_BYTES
                || names.texts.len() as u32 + 1 == NAME_LIMIT
            {
                return None;
            }
            names.bytes += text.len() + 32;
            names.texts.push(text.into());
            names.ids.insert(text.into(), names.texts.len() as u32);
        }
        Some(Name {
            id: names.ids[text],
            owner: OWNER,
        })
    }

    pub(crate) fn record(
        &mut self,
        tid: u32,
        kind: RecordKind,
        label: Label<'_>,
        sink: &mut dyn Sink,
    ) -> io::Result<()> {
        let mut words = std::mem::take(&mut self.words);
        words.clear();
        Record { kind, label }.write(OWNER, &mut words);
        let outcome = self.feed(tid, &words, sink);
        self.words = words;
        outcome
    }

    pub(super) fn feed(&mut self, tid: u32, words: &[u64], sink: &mut dyn Sink) -> io::Result<()> {
        self.with(sink, |timeline, out| timeline.feed(tid, words, out))
    }

    /// As [`Timeline::advance`], for a writer that has read all there is.
    pub(super) fn advance(&mut self, now: u64, sink: &mut dyn Sink) -> io::Result<()> {
        self.timeline.end_pass(true);
        self.timeline.end_pass(true);
        self.advance_while_behind(now, sink)
    }

    pub(super) fn advance_while_behind(&mut self, now: u64, sink: &mut dyn Sink) -> io::Result<()> {
        self.timeline.end_pass(false);
        self.with(sink, |timeline, out| timeline.advance(now, out))
    }

    /// Ends the process's trace at `now`.
    pub(crate) fn finish(mut self, now: u64, sink: &mut dyn Sink) -> io::Result<Report> {
        self.with(sink, |timeline, out| {
            timeline.finish(now, out);
            let report = timeline.take_report();
            timeline.emit_end_marker(now, &report, out.sink);
            report
        })
    }

    /// Goes through a checkpoint, as a recovery does. Returns its size.
    #[cfg(test)]
    pub(super) fn save_and_restore(&mut self) -> usize {
        let bytes = postcard::to_stdvec(&self.timeline).unwrap();
        self.timeline = postcard::from_bytes(&bytes).unwrap();
        bytes.len()
    }
}
