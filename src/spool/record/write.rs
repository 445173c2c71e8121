//! Turns a record into words. Everything here inlines, so that a call site with a known shape
//! becomes a few stores.

use super::text::{ArgValue, TextRepr};
use super::{
    Arg, Launches, Links, MAX_ARGS, MAX_TEXT_BYTES, Name, QueueKey, RecordKind, Subject,
    Synchronization, Text, Time, code,
};
use crate::event::Value;

/// The header, and at most seven words of times, ids and links.
const MAX_FIXED_WORDS: usize = 8;
/// A word for the argument, two for its key's length and padding, and one for the value.
const MAX_WORDS_PER_ARG: usize = 4;
/// No record is longer.
pub(crate) const MAX_WORDS: usize =
    MAX_FIXED_WORDS + 2 + MAX_ARGS * MAX_WORDS_PER_ARG + MAX_TEXT_BYTES / 8;
const _: () = assert!(MAX_WORDS as u64 <= code::MAX_LENGTH);
/// The length of an end that has no arguments.
pub(crate) const END_WORDS: usize = 2;

/// Where words go.
pub(crate) trait WordSink {
    fn put(&mut self, word: u64);
    /// How many words of this record have been put.
    fn count(&self) -> usize;
    /// Overwrites the record's first word.
    fn set_header(&mut self, word: u64);
}

/// What an event is called, and its details.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Label<'a> {
    pub(crate) category: Option<Name>,
    pub(crate) name: Text<'a>,
    pub(crate) args: &'a [Arg<'a>],
}

impl<'a> Label<'a> {
    pub(crate) const NONE: Self = Self {
        category: None,
        name: Text::EMPTY,
        args: &[],
    };

    #[inline(always)]
    pub(crate) fn named(name: impl Into<Text<'a>>) -> Self {
        Self {
            name: name.into(),
            ..Self::NONE
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Record<'a> {
    pub(crate) kind: RecordKind,
    pub(crate) label: Label<'a>,
}

impl Record<'_> {
    #[inline(always)]
    fn args(&self) -> &[Arg<'_>] {
        &self.label.args[..self.label.args.len().min(MAX_ARGS)]
    }

    /// [`Record::write`] puts no more words than this, which is at most [`MAX_WORDS`].
    #[inline(always)]
    pub(crate) fn max_words(&self) -> usize {
        let inline_bytes = |text: Text<'_>| match text.0 {
            TextRepr::Inline(text) => text.len().min(MAX_TEXT_BYTES),
            _ => 0,
        };
        let mut bytes = inline_bytes(self.label.name);
        for arg in self.args() {
            bytes += inline_bytes(arg.key);
            if let ArgValue::Plain(Value::Text(text)) = arg.value {
                bytes += inline_bytes(text.into());
            }
        }
        MAX_FIXED_WORDS + 2 + self.args().len() * MAX_WORDS_PER_ARG + bytes.min(MAX_TEXT_BYTES) / 8
    }

    /// `owner` is the tracer whose names the record may use.
    #[inline(always)]
    pub(crate) fn write(&self, owner: u32, out: &mut impl WordSink) {
        out.put(0);
        let mut header = write_kind(&self.kind, out);
        let mut writer = LabelWriter {
            out,
            owner,
            text_left: MAX_TEXT_BYTES,
        };
        if !matches!(self.kind, RecordKind::End { .. }) {
            let category = self
                .label
                .category
                .map_or(Name::EMPTY_ID.into(), |name| name.id_for(owner));
            header |= category << code::CATEGORY_SHIFT;
            header |= writer.id(self.label.name) << code::NAME_SHIFT;
            writer.text_if_inline(self.label.name);
        }
        for arg in self.args() {
            writer.arg(arg);
        }
        out.set_header(header | (out.count() as u64) << code::LENGTH_SHIFT);
    }
}

/// Puts the kind's fields, and returns its bits of the header.
#[inline(always)]
fn write_kind(kind: &RecordKind, out: &mut impl WordSink) -> u64 {
    match *kind {
        RecordKind::Begin { ticks, links } => {
            out.put(ticks);
            code::BEGIN | write_links(&links, out)
        }
        RecordKind::End { ticks, key } => {
            out.put(ticks);
            code::END | key.0 << code::CATEGORY_SHIFT
        }
        RecordKind::Complete { start, end, links } => {
            out.put(start);
            out.put(end);
            code::COMPLETE | write_links(&links, out)
        }
        RecordKind::CompleteOn {
            tid,
            start,
            end,
            links,
        } => {
            out.put(tid.into());
            out.put(start);
            out.put(end);
            code::COMPLETE | code::ON_OTHER_THREAD | write_links(&links, out)
        }
        RecordKind::Instant { time, links } => {
            code::INSTANT | write_time(time, out) | write_links(&links, out)
        }
        RecordKind::RangeStart { time, id, links } => {
            out.put(id);
            code::RANGE_START | write_time(time, out) | write_links(&links, out)
        }
        RecordKind::RangeEnd { time, id } => {
            out.put(id);
            code::RANGE_END | write_time(time, out)
        }
        RecordKind::Work(work) => {
            out.put(queue_word(work.queue));
            out.put(work.start);
            out.put(work.end);
            let replay = work.replay.map(|key| halves(key.graph, key.serial));
            code::WORK
                | optional(work.correlation, code::HAS_CORRELATION, out)
                | optional(work.reported_ticks, code::WAS_REPORTED, out)
                | optional(replay, code::IN_REPLAY, out)
                | if work.by_stream { code::BY_STREAM } else { 0 }
                | if work.needs_launch {
                    code::NEEDS_LAUNCH
                } else {
                    0
                }
        }
        RecordKind::ReplayPieces { serial, count } => {
            out.put(halves(serial, count));
            code::REPLAY_PIECES
        }
        RecordKind::Sample {
            time,
            counter,
            value,
        } => {
            let unit = counter.unit as u64;
            out.put(unit << 32 | counter.device.map_or(code::NO_DEVICE, u64::from));
            out.put(value.to_bits());
            code::SAMPLE | write_time(time, out)
        }
        RecordKind::Named(subject) => {
            let (kind, value) = match subject {
                Subject::Thread => (0, 0),
                Subject::Device(device) => (1, device.into()),
                Subject::Queue(queue) => (2, queue_word(queue)),
                Subject::Stream(stream) => (3, stream.0),
                Subject::Work(correlation) => (4, correlation),
                Subject::RcclThread => (5, 0),
                Subject::RcclStream(stream) => (6, stream.0),
                Subject::OtherThread(tid) => (7, tid.into()),
                Subject::Launch(slice, id) => (slice.0 << 8 | 8, id.unwrap_or(0)),
            };
            out.put(kind);
            out.put(value);
            code::NAMED
        }
        RecordKind::ClockPair(pair) => {
            [pair.device.into(), pair.ticks, pair.nanos, pair.hertz]
                .into_iter()
                .for_each(|word| out.put(word));
            code::CLOCK_PAIR
        }
        RecordKind::ThreadExit => code::THREAD_EXIT,
        RecordKind::Observation => code::OBSERVATION,
        RecordKind::HiddenRange => code::HIDDEN_RANGE,
        RecordKind::Pause { start, end } => {
            out.put(start);
            out.put(end);
            code::PAUSE
        }
    }
}

#[inline(always)]
fn queue_word(queue: QueueKey) -> u64 {
    halves(queue.device.into(), queue.queue)
}

#[inline(always)]
fn halves(high: u32, low: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

#[inline(always)]
fn optional(word: Option<u64>, flag: u64, out: &mut impl WordSink) -> u64 {
    word.map_or(0, |word| {
        out.put(word);
        flag
    })
}

#[inline(always)]
fn write_time(time: Time, out: &mut impl WordSink) -> u64 {
    let (word, flag) = match time {
        Time::Ticks(ticks) => (ticks, 0),
        Time::Nanos(nanos) => (nanos, code::IN_NANOS),
    };
    out.put(word);
    flag
}

#[inline(always)]
fn write_links(links: &Links, out: &mut impl WordSink) -> u64 {
    let mut flags = optional(links.correlation, code::HAS_CORRELATION, out)
        | optional(links.stream.map(|stream| stream.0), code::HAS_STREAM, out)
        | optional(links.external, code::HAS_EXTERNAL, out);
    if let Some(sync) = links.sync {
        let (kind, value) = match sync {
            Synchronization::WaitsForDevice(device) => (0, device.into()),
            Synchronization::WaitsForQueue(queue) => (1, queue_word(queue)),
            Synchronization::WaitsForStream => (2, 0),
            Synchronization::WaitsForOwnWork => (3, 0),
            Synchronization::WaitsForEvent(event) => (4, event),
            Synchronization::MarksEvent(event) => (5, event),
        };
        // An event is an address, so its top bits are free.
        out.put(value << 4 | kind);
        flags |= code::HAS_SYNC;
    }
    flags |= match links.launches {
        Launches::Nothing => 0,
        Launches::Perhaps => code::MAY_LAUNCH,
        Launches::Surely => code::WILL_LAUNCH,
        Launches::AtLeastOnce => code::WILL_LAUNCH | code::MAY_LAUNCH,
    };
    flags | if links.projected { code::PROJECTED } else { 0 }
}

struct LabelWriter<'a, S> {
    out: &'a mut S,
    owner: u32,
    text_left: usize,
}

impl<S: WordSink> LabelWriter<'_, S> {
    #[inline(always)]
    fn id(&self, text: Text<'_>) -> u64 {
        match text.0 {
            TextRepr::Empty => Name::EMPTY_ID.into(),
            TextRepr::Name(name) => name.id_for(self.owner),
            TextRepr::Inline(_) => 0,
        }
    }

    /// As much of the text as the record still has room for.
    #[inline(always)]
    fn cut<'t>(&mut self, text: &'t str) -> &'t [u8] {
        let kept = &text.as_bytes()[..text.floor_char_boundary(self.text_left)];
        self.text_left -= kept.len();
        kept
    }

    #[inline(always)]
    fn bytes(&mut self, bytes: &[u8]) {
        let (words, rest) = bytes.as_chunks();
        for word in words {
            self.out.put(u64::from_le_bytes(*word));
        }
        if !rest.is_empty() {
            self.out.put(
                rest.iter()
                    .rfold(0, |word, &byte| word << 8 | u64::from(byte)),
            );
        }
    }

    #[inline(always)]
    fn text_if_inline(&mut self, text: Text<'_>) {
        if let TextRepr::Inline(text) = text.0 {
            let kept = self.cut(text);
            self.out.put(kept.len() as u64);
            self.bytes(kept);
        }
    }

    #[inline(always)]
    fn arg(&mut self, arg: &Arg<'_>) {
        let mut text: &[u8] = &[];
        // The key is cut first, so that a long value cannot leave it empty.
        let key = match arg.key.0 {
            TextRepr::Inline(key) => Some(self.cut(key)),
            _ => None,
        };
        let (kind, small, wide) = match arg.value {
            ArgValue::Name(name) => (code::NAME, name.id_for(self.owner), None),
            ArgValue::Stack(stack) => (code::STACK, stack.0.get().into(), None),
            ArgValue::Plain(Value::Bool(value)) => (code::BOOL, value.into(), None),
            ArgValue::Plain(Value::Unsigned(value @ ..0x1_0000_0000)) => {
                (code::SMALL_UNSIGNED, value, None)
            }
            ArgValue::Plain(Value::Unsigned(value)) => (code::UNSIGNED, 0, Some(value)),
            ArgValue::Plain(Value::Signed(value)) => (code::SIGNED, 0, Some(value as u64)),
            ArgValue::Plain(Value::Float(value)) => (code::FLOAT, 0, Some(value.to_bits())),
            ArgValue::Plain(Value::Pointer(value)) => (code::POINTER, 0, Some(value)),
            ArgValue::Plain(Value::Text(value)) => {
                text = self.cut(value);
                (code::TEXT, text.len() as u64, None)
            }
        };
        self.out
            .put(kind | (arg.audience as u64) << 4 | self.id(arg.key) << 8 | small << 32);
        if let Some(key) = key {
            self.out.put(key.len() as u64);
            self.bytes(key);
        }
        match wide {
            Some(word) => self.out.put(word),
            None => self.bytes(text),
        }
    }
}

/// A record built on the heap. The vector holds that one record.
impl WordSink for Vec<u64> {
    fn put(&mut self, word: u64) {
        self.push(word);
    }

    fn count(&self) -> usize {
        self.len()
    }

    fn set_header(&mut self, word: u64) {
        self[0] = word;
    }
}
