//! A span as a format's reader gives it, and as it is stored while it is sorted.

use std::io::{self, Read, Write};

use serde::{Deserialize, Serialize};

use crate::event::Value;
use crate::offline::decimal;
use crate::offline::sort::{Sortable, read_words, write_words};

/// An event, less its times.
#[derive(Serialize, Deserialize)]
pub(crate) struct InputSpan {
    /// An index into [`super::Layout::tracks`].
    pub(crate) track: usize,
    pub(crate) shape: Shape,
    pub(crate) category: String,
    pub(crate) name: String,
    pub(crate) args: SpanArgs,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Shape {
    Slice,
    Instant,
    /// A kernel, copy or barrier, on a stream or a queue.
    Work,
    /// A value, on a counter's track.
    Sample(f64),
}

/// The value of an argument.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Scalar {
    Bool(bool),
    Unsigned(u64),
    Signed(i64),
    Float(f64),
    Pointer(u64),
    Text(String),
}

impl Scalar {
    pub(crate) fn value(&self) -> Value<'_> {
        match *self {
            Self::Bool(value) => value.into(),
            Self::Unsigned(value) => value.into(),
            Self::Signed(value) => value.into(),
            Self::Float(value) => value.into(),
            Self::Pointer(value) => Value::Pointer(value),
            Self::Text(ref text) => text.into(),
        }
    }

    /// The whole number that this is or spells.
    pub(crate) fn whole<T: TryFrom<i128>>(&self) -> Option<T> {
        match self {
            Self::Unsigned(value) => i128::from(*value).try_into().ok(),
            other => decimal::whole(&other.value().to_string()),
        }
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct SpanArgs(pub(crate) Vec<(String, Scalar)>);

impl SpanArgs {
    pub(crate) fn push_number(&mut self, key: &str, number: Option<u64>) {
        let argument = number.map(|number| (key.into(), Scalar::Unsigned(number)));
        self.0.extend(argument);
    }

    pub(crate) fn push_pointer(&mut self, key: &str, address: Option<u64>) {
        let argument = address.map(|address| (key.into(), Scalar::Pointer(address)));
        self.0.extend(argument);
    }

    pub(crate) fn push_text(&mut self, key: &str, text: impl Into<String>) {
        self.0.push((key.into(), Scalar::Text(text.into())));
    }

    pub(crate) fn has(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    /// Takes an argument away, and gives it if it is a whole number.
    pub(crate) fn take_whole(&mut self, key: &str) -> Option<u64> {
        let index = self.0.iter().position(|arg| arg.0 == key)?;
        self.0.remove(index).1.whole()
    }

    fn get(&self, key: &str) -> Option<&Scalar> {
        self.0.iter().find(|arg| arg.0 == key).map(|arg| &arg.1)
    }

    pub(crate) fn whole<T: TryFrom<i128>>(&self, key: &str) -> Option<T> {
        self.get(key)?.whole()
    }

    pub(crate) fn text(&self, key: &str) -> Option<String> {
        Some(self.get(key)?.value().to_string())
    }
}

/// Where a span is among all others.
#[derive(Clone, Copy)]
pub(super) struct SpanPosition {
    pub(super) start: u64,
    pub(super) end: u64,
    pub(super) is_work: bool,
    /// How many spans were added before it.
    pub(super) serial: u64,
}

pub(super) type SpanOrder = (u64, u64, u64);

impl SpanPosition {
    /// Of slices that start together the longest comes first, as it encloses the others. Work does
    /// not nest, and there the shortest does, so that work of no length needs no lane of its own.
    pub(super) fn order(self) -> SpanOrder {
        let by_end = if self.is_work {
            self.end
        } else {
            u64::MAX - self.end
        };
        (self.start, by_end, self.serial)
    }

    pub(super) fn write(self, out: &mut impl Write) -> io::Result<()> {
        write_words(
            [
                self.start,
                self.end,
                self.serial << 1 | u64::from(self.is_work),
            ],
            out,
        )
    }

    pub(super) fn read(input: &mut impl Read) -> io::Result<Self> {
        let [start, end, rest] = read_words(input)?;
        Ok(Self {
            start,
            end,
            is_work: rest & 1 == 1,
            serial: rest >> 1,
        })
    }
}

pub(super) struct StoredSpan {
    pub(super) position: SpanPosition,
    pub(super) bytes: Box<[u8]>,
}

impl StoredSpan {
    pub(super) fn new(position: SpanPosition, span: &InputSpan) -> io::Result<Self> {
        let bytes = postcard::to_stdvec(span).map_err(io::Error::other)?.into();
        Ok(Self { position, bytes })
    }

    pub(super) fn span(&self) -> io::Result<InputSpan> {
        postcard::from_bytes(&self.bytes).map_err(io::Error::other)
    }
}

impl Sortable for StoredSpan {
    type Key = SpanOrder;

    fn key(&self) -> SpanOrder {
        self.position.order()
    }

    fn write(&self, out: &mut impl Write) -> io::Result<()> {
        self.position.write(out)?;
        write_words([self.bytes.len() as u64], out)?;
        out.write_all(&self.bytes)
    }

    fn read(input: &mut impl Read) -> io::Result<Self> {
        let position = SpanPosition::read(input)?;
        let [length] = read_words(input)?;
        let mut bytes = vec![0; length as usize].into_boxed_slice();
        input.read_exact(&mut bytes)?;
        Ok(Self { position, bytes })
    }

    fn heap_bytes(&self) -> usize {
        self.bytes.len()
    }
}
