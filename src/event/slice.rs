use std::fmt;

use super::TrackId;

/// A named span of time on a track.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Slice<'a> {
    /// Where the slice belongs.
    pub track: TrackId,
    /// The row within the track. Slices of one lane nest or are disjoint; others may overlap.
    pub lane: u32,
    /// What kind of thing this is, such as `hip_api` or `kernel_dispatch`.
    pub category: &'a str,
    /// The function, kernel or range.
    pub name: &'a str,
    /// When it began.
    pub start: u64,
    /// How long it took.
    pub duration: u64,
    /// Its details.
    pub args: &'a [Argument<'a>],
    /// Set on a launch: an arrow goes from here to every slice that has this as its `flow_in`.
    pub flow_out: Option<FlowId>,
    /// Set on device work whose launch is in the trace.
    pub flow_in: Option<FlowId>,
}

impl<'a> Slice<'a> {
    /// When the slice ended.
    pub fn end(&self) -> u64 {
        self.start.saturating_add(self.duration)
    }

    /// The value of the first argument with this key.
    pub fn arg(&self, key: &str) -> Option<Value<'a>> {
        self.args
            .iter()
            .find(|arg| arg.key == key)
            .map(|arg| arg.value)
    }
}

/// Joins a launch to its device work. Unique across processes and hosts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FlowId(pub(crate) u64);

impl FlowId {
    /// The id as it stands in the file.
    pub fn get(self) -> u64 {
        self.0
    }
}

/// One detail of a [`Slice`].
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Argument<'a> {
    /// What the detail is called.
    pub key: &'a str,
    /// Its value.
    pub value: Value<'a>,
}

impl<'a> Argument<'a> {
    pub(crate) fn new(key: &'a str, value: impl Into<Value<'a>>) -> Self {
        Self {
            key,
            value: value.into(),
        }
    }
}

/// The value of an argument.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value<'a> {
    /// Yes or no.
    Bool(bool),
    /// A count, size or id.
    Unsigned(u64),
    /// An integer that may be negative.
    Signed(i64),
    /// A measurement.
    Float(f64),
    /// An address or handle, shown in hexadecimal.
    Pointer(u64),
    /// Any text.
    Text(&'a str),
}

impl Value<'_> {
    /// The value, if it is an integer or pointer that is not negative.
    pub fn as_u64(self) -> Option<u64> {
        match self {
            Self::Unsigned(number) | Self::Pointer(number) => Some(number),
            Self::Signed(number) => number.try_into().ok(),
            _ => None,
        }
    }
}

impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(value) => value.fmt(f),
            Self::Unsigned(value) => value.fmt(f),
            Self::Signed(value) => value.fmt(f),
            Self::Float(value) => value.fmt(f),
            Self::Pointer(value) => write!(f, "{value:#x}"),
            Self::Text(value) => value.fmt(f),
        }
    }
}

macro_rules! value_from {
    ($variant:ident($wide:ty): $($narrow:ty),+) => {$(
        impl From<$narrow> for Value<'_> {
            #[inline]
            fn from(value: $narrow) -> Self {
                Self::$variant(value as $wide)
            }
        }
    )+};
}
value_from!(Bool(bool): bool);
value_from!(Unsigned(u64): u8, u16, u32, u64, usize);
value_from!(Signed(i64): i8, i16, i32, i64, isize);
value_from!(Float(f64): f32, f64);

impl<'a> From<&'a str> for Value<'a> {
    #[inline]
    fn from(text: &'a str) -> Self {
        Self::Text(text)
    }
}

impl<'a> From<&'a String> for Value<'a> {
    #[inline]
    fn from(text: &'a String) -> Self {
        Self::Text(text)
    }
}
