//! Turns words back into records. A dying process may have scribbled on them, so nothing here
//! trusts a length or panics.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::{
    Audience, ClockPair, CounterKey, Frame, Launches, Links, NAME_LIMIT, Name, Observation,
    QueueKey, RecordKind, ReplayKey, SliceKey, StackId, StreamKey, Subject, Synchronization, Time,
    Work, code,
};
use crate::event::{Argument, Unit, Value};

const DAMAGED: &str = "(damaged)";
const UNRESOLVED: &str = "(not resolved)";

/// The text of the names and stacks that records refer to.
pub(crate) trait Names {
    fn text(&self, id: u32) -> Option<&str>;

    fn stack(&self, _: StackId) -> Option<&str> {
        None
    }

    /// The text of a sample's stack.
    fn frames(&self, _: &[Frame]) -> Option<String> {
        None
    }
}

#[inline(always)]
fn name_text(names: &impl Names, id: u32) -> &str {
    names.text(id).unwrap_or(DAMAGED)
}

#[derive(Clone, Copy)]
struct Words<'a>(&'a [u64]);

impl<'a> Words<'a> {
    #[inline(always)]
    fn next(&mut self) -> Option<u64> {
        self.0.split_off_first().copied()
    }

    #[inline(always)]
    fn next_if(&mut self, header: u64, flag: u64) -> Option<Option<u64>> {
        if header & flag == 0 {
            Some(None)
        } else {
            self.next().map(Some)
        }
    }

    #[inline(always)]
    fn text(&mut self, length: u64) -> Option<&'a str> {
        let length = usize::try_from(length).ok()?;
        let words = self.0.split_off(..length.div_ceil(8))?;
        str::from_utf8(&bytemuck::cast_slice(words)[..length]).ok()
    }

    /// The name with this id, or the text that stands here in its place.
    #[inline(always)]
    fn name(&mut self, id: u32, names: &'a impl Names) -> Option<&'a str> {
        if id != 0 {
            return Some(name_text(names, id));
        }
        let length = self.next()?;
        self.text(length)
    }
}

/// A label, not yet decoded.
#[derive(Clone, Copy)]
pub(crate) struct RawLabel<'a> {
    category: u32,
    name: u32,
    words: &'a [u64],
}

impl<'a> RawLabel<'a> {
    pub(crate) const EMPTY: Self = Self {
        category: Name::EMPTY_ID,
        name: Name::EMPTY_ID,
        words: &[],
    };

    #[inline(always)]
    fn of(header: u64, Words(words): Words<'a>) -> Self {
        Self {
            category: (header >> code::CATEGORY_SHIFT) as u32 % NAME_LIMIT,
            name: (header >> code::NAME_SHIFT) as u32,
            words,
        }
    }

    /// The category, the name and the arguments.
    #[inline(always)]
    pub(crate) fn decode<N: Names>(self, names: &'a N) -> (&'a str, &'a str, Args<'a, N>) {
        let mut words = Words(self.words);
        let name = words.name(self.name, names).unwrap_or(DAMAGED);
        (name_text(names, self.category), name, Args { words, names })
    }

    pub(crate) fn category(self, names: &impl Names) -> &str {
        name_text(names, self.category)
    }

    #[inline]
    pub(crate) fn store(self) -> StoredLabel {
        StoredLabel {
            category: self.category,
            name: self.name,
            words: SmallVec::from_slice(self.words),
        }
    }

    /// For a record of that kind.
    pub(crate) fn observation(self) -> Option<Observation<'a>> {
        Observation::read(self.words)
    }

    /// `None` if the name is spelled out.
    pub(crate) fn name_id(self) -> Option<u32> {
        Some(self.name).filter(|&id| id != 0)
    }

    /// Appends the arguments that the launch's work inherits. Returns the launch's
    /// title, for [`RawLabel::of_inherited_args`].
    #[inline(always)]
    pub(crate) fn append_inherited_args(self, out: &mut Vec<u64>) -> u64 {
        // A value may look like an audience too, which only costs the walk below.
        if self.name != 0 && self.words.iter().all(|word| word & 0xf0 == 0) {
            return self.name.into();
        }
        let (_, _, mut args) = self.decode(&Nameless);
        let name_words = self.words.len() - args.words.0.len();
        self.words[..name_words]
            .iter()
            .for_each(|&word| out.push(word));
        let mut title = self.name.into();
        loop {
            let rest = args.words.0;
            let Some((audience, _)) = args.next() else {
                return title;
            };
            let words = &rest[..rest.len() - args.words.0.len()];
            match audience {
                Audience::Work => words.iter().for_each(|&word| out.push(word)),
                Audience::Title if name_words == 0 && words[0] & 0xf == code::NAME => {
                    title = words[0] >> 32;
                }
                _ => {}
            }
        }
    }

    pub(crate) fn of_inherited_args(title: u64, words: &'a [u64]) -> Self {
        Self {
            name: title as u32,
            words,
            ..Self::EMPTY
        }
    }
}

/// For walking over arguments without looking up their names.
pub(crate) struct Nameless;

impl Names for Nameless {
    fn text(&self, _: u32) -> Option<&str> {
        None
    }
}

/// A label that outlives its block.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct StoredLabel {
    category: u32,
    name: u32,
    words: SmallVec<[u64; 4]>,
}

impl StoredLabel {
    #[inline]
    pub(crate) fn raw(&self) -> RawLabel<'_> {
        RawLabel {
            category: self.category,
            name: self.name,
            words: &self.words,
        }
    }

    /// What it takes on the heap, beyond its own size.
    pub(crate) fn heap_bytes(&self) -> usize {
        if self.words.spilled() {
            self.words.capacity() * 8
        } else {
            0
        }
    }
}

/// The arguments of a label.
pub(crate) struct Args<'a, N> {
    words: Words<'a>,
    names: &'a N,
}

impl<'a, N: Names> Iterator for Args<'a, N> {
    type Item = (Audience, Argument<'a>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let word = self.words.next()?;
        let key = self.words.name(word as u32 >> 8, self.names)?;
        let small = word >> 32;
        let value = match word & 0xf {
            code::BOOL => Value::Bool(small != 0),
            code::SMALL_UNSIGNED => Value::Unsigned(small),
            code::UNSIGNED => Value::Unsigned(self.words.next()?),
            code::SIGNED => Value::Signed(self.words.next()? as i64),
            code::FLOAT => Value::Float(f64::from_bits(self.words.next()?)),
            code::POINTER => Value::Pointer(self.words.next()?),
            code::TEXT => Value::Text(self.words.text(small)?),
            code::NAME => Value::Text(name_text(self.names, small as u32)),
            code::STACK => {
                let stack = StackId(NonZeroU32::new(small as u32)?);
                Value::Text(self.names.stack(stack).unwrap_or(UNRESOLVED))
            }
            _ => return None,
        };
        let audience = match word >> 4 & 0xf {
            1 => Audience::Work,
            2 => Audience::Title,
            3 => Audience::Layers,
            _ => Audience::Own,
        };
        Some((audience, Argument { key, value }))
    }
}

/// A record as it was read.
#[derive(Clone, Copy)]
pub(crate) struct RawRecord<'a> {
    pub(crate) kind: RecordKind,
    pub(crate) label: RawLabel<'a>,
}

/// The records in a run of words. It stops at damage, which [`Records::is_empty`] then shows.
#[derive(Clone)]
pub(crate) struct Records<'a>(&'a [u64]);

impl<'a> Records<'a> {
    pub(crate) fn new(words: &'a [u64]) -> Self {
        Self(words)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Takes the next record if it is device work.
    #[inline(always)]
    pub(crate) fn take_work(&mut self) -> Option<(Work, RawLabel<'a>)> {
        let header = *self
            .0
            .first()
            .filter(|&header| header & 0xf == code::WORK)?;
        let (record, rest) = self.0.split_at_checked(length_of(header))?;
        let mut words = Words(record.get(1..)?);
        let work = read_work(header, &mut words)?;
        self.0 = rest;
        Some((work, RawLabel::of(header, words)))
    }

    /// Takes the next two records if they are a [`Leaf`].
    #[inline(always)]
    pub(crate) fn take_leaf(&mut self) -> Option<Leaf<'a>> {
        let header = *self.0.first()?;
        if header & (0xf | code::HAS_SYNC | code::PROJECTED) != code::BEGIN {
            return None;
        }
        let (&[_, began, ref words @ ..], &[end_header, ended, ref rest @ ..]) =
            self.0.split_at_checked(length_of(header))?
        else {
            return None;
        };
        let key = SliceKey::of(began).0;
        if end_header != code::END | 2 << code::LENGTH_SHIFT | key << code::CATEGORY_SHIFT {
            return None;
        }
        let mut words = Words(words);
        // The mask changes nothing, but lets the compiler leave out those links.
        let links = read_links(header & !(code::HAS_SYNC | code::PROJECTED), &mut words)?;
        self.0 = rest;
        Some(Leaf {
            began,
            ended,
            links,
            label: RawLabel::of(header, words),
        })
    }
}

/// A slice with nothing inside it, no wait and no arguments at its end. Most calls are one.
pub(crate) struct Leaf<'a> {
    pub(crate) began: u64,
    pub(crate) ended: u64,
    pub(crate) links: Links,
    pub(crate) label: RawLabel<'a>,
}

#[inline(always)]
fn length_of(header: u64) -> usize {
    (header >> code::LENGTH_SHIFT & code::MAX_LENGTH) as usize
}

impl<'a> Iterator for Records<'a> {
    type Item = RawRecord<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<RawRecord<'a>> {
        let header = *self.0.first()?;
        let (record, rest) = self.0.split_at_checked(length_of(header))?;
        let mut words = Words(record.get(1..)?);
        let kind = read_kind(header, &mut words)?;
        self.0 = rest;
        let label = match kind {
            RecordKind::End { .. } => RawLabel {
                words: words.0,
                ..RawLabel::EMPTY
            },
            _ => RawLabel::of(header, words),
        };
        Some(RawRecord { kind, label })
    }
}

#[inline(always)]
fn read_kind(header: u64, words: &mut Words<'_>) -> Option<RecordKind> {
    let time = |word| {
        if header & code::IN_NANOS == 0 {
            Time::Ticks(word)
        } else {
            Time::Nanos(word)
        }
    };
    Some(match header & 0xf {
        code::BEGIN => RecordKind::Begin {
            ticks: words.next()?,
            links: read_links(header, words)?,
        },
        code::END => RecordKind::End {
            ticks: words.next()?,
            key: SliceKey(header >> code::CATEGORY_SHIFT),
        },
        code::COMPLETE if header & code::ON_OTHER_THREAD != 0 => RecordKind::CompleteOn {
            tid: words.next()? as u32,
            start: words.next()?,
            end: words.next()?,
            links: read_links(header, words)?,
        },
        code::COMPLETE => RecordKind::Complete {
            start: words.next()?,
            end: words.next()?,
            links: read_links(header, words)?,
        },
        code::INSTANT => RecordKind::Instant {
            time: time(words.next()?),
            links: read_links(header, words)?,
        },
        code::RANGE_START => RecordKind::RangeStart {
            id: words.next()?,
            time: time(words.next()?),
            links: read_links(header, words)?,
        },
        code::RANGE_END => RecordKind::RangeEnd {
            id: words.next()?,
            time: time(words.next()?),
        },
        code::WORK => RecordKind::Work(read_work(header, words)?),
        code::REPLAY_PIECES => {
            let word = words.next()?;
            RecordKind::ReplayPieces {
                serial: (word >> 32) as u32,
                count: word as u32,
            }
        }
        code::SAMPLE => {
            let counter = words.next()?;
            let device = (counter & code::NO_DEVICE == 0).then_some(counter as u16);
            let unit = *Unit::ALL.get((counter >> 32) as usize)?;
            let value = f64::from_bits(words.next()?);
            RecordKind::Sample {
                time: time(words.next()?),
                counter: CounterKey { device, unit },
                value,
            }
        }
        code::NAMED => RecordKind::Named(match (words.next()?, words.next()?) {
            (0, _) => Subject::Thread,
            (1, device) => Subject::Device(device as u16),
            (2, queue) => Subject::Queue(queue_key(queue)),
            (3, stream) => Subject::Stream(StreamKey(stream)),
            (4, correlation) => Subject::Work(correlation),
            (5, _) => Subject::RcclThread,
            (6, stream) => Subject::RcclStream(StreamKey(stream)),
            (7, tid) => Subject::OtherThread(tid as u32),
            (slice, id) => Subject::Launch(SliceKey(slice >> 8), (id != 0).then_some(id)),
        }),
        code::CLOCK_PAIR => RecordKind::ClockPair(ClockPair {
            device: words.next()? as u16,
            ticks: words.next()?,
            nanos: words.next()?,
            hertz: words.next()?,
        }),
        code::THREAD_EXIT => RecordKind::ThreadExit,
        code::OBSERVATION => RecordKind::Observation,
        code::HIDDEN_RANGE => RecordKind::HiddenRange,
        code::PAUSE => RecordKind::Pause {
            start: words.next()?,
            end: words.next()?,
        },
        _ => return None,
    })
}

#[inline(always)]
fn read_work(header: u64, words: &mut Words<'_>) -> Option<Work> {
    Some(Work {
        queue: queue_key(words.next()?),
        by_stream: header & code::BY_STREAM != 0,
        needs_launch: header & code::NEEDS_LAUNCH != 0,
        start: words.next()?,
        end: words.next()?,
        correlation: words.next_if(header, code::HAS_CORRELATION)?,
        reported_ticks: words.next_if(header, code::WAS_REPORTED)?,
        replay: (words.next_if(header, code::IN_REPLAY)?).map(|word| ReplayKey {
            graph: (word >> 32) as u32,
            serial: word as u32,
        }),
    })
}

pub(super) fn queue_key(word: u64) -> QueueKey {
    QueueKey {
        device: (word >> 32) as u16,
        queue: word as u32,
    }
}

#[inline(always)]
fn read_links(header: u64, words: &mut Words<'_>) -> Option<Links> {
    Some(Links {
        correlation: words.next_if(header, code::HAS_CORRELATION)?,
        stream: words.next_if(header, code::HAS_STREAM)?.map(StreamKey),
        external: words.next_if(header, code::HAS_EXTERNAL)?,
        sync: words
            .next_if(header, code::HAS_SYNC)?
            .map(|word| match (word & 0xf, word >> 4) {
                (0, device) => Synchronization::WaitsForDevice(device as u16),
                (1, queue) => Synchronization::WaitsForQueue(queue_key(queue)),
                (2, _) => Synchronization::WaitsForStream,
                (3, _) => Synchronization::WaitsForOwnWork,
                (4, event) => Synchronization::WaitsForEvent(event),
                (_, event) => Synchronization::MarksEvent(event),
            }),
        launches: match header & (code::MAY_LAUNCH | code::WILL_LAUNCH) {
            0 => Launches::Nothing,
            code::MAY_LAUNCH => Launches::Perhaps,
            code::WILL_LAUNCH => Launches::Surely,
            _ => Launches::AtLeastOnce,
        },
        projected: header & code::PROJECTED != 0,
    })
}
