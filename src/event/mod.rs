//! The corrected events that a trace consists of: what a [`Sink`] receives.
//!
//! Some of these types implement serde's traits, for the spool's checkpoints. What they serialise
//! to may gain fields in any release, so it is no format to store.

pub mod argument;
pub(crate) mod calls;
pub mod category;
mod flow_set;
pub(crate) mod frame;
pub(crate) mod name;
pub(crate) mod nvtx;
mod report;
mod slice;
mod track;
#[cfg(feature = "read")]
pub(crate) mod track_table;

use std::io;

pub(crate) use flow_set::FlowSet;
pub use report::{MissingWork, Report};
pub use slice::{Argument, FlowId, Slice, Value};
pub use track::{Process, Track, TrackId, TrackKind, Unit};

/// One element of a trace. Times are nanoseconds of `CLOCK_BOOTTIME`.
///
/// A track comes after its parent and before anything on it. Otherwise events are in no useful
/// order: a slice comes after the ones it encloses, and device work well after its launch.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Event<'a> {
    /// A new track, or a known one again, perhaps under a new name.
    Track(&'a Track),
    /// Nothing more will come on this track.
    TrackClosed(TrackId),
    /// Something that took time.
    Slice(&'a Slice<'a>),
    /// Something that happened at one moment. Its duration is zero.
    Instant(&'a Slice<'a>),
    /// A new value of a counter.
    Sample(Sample),
    /// The last event of the process that has this track. A trace without it was cut off.
    Finished(TrackId, &'a Report),
}

/// The value of a counter from one moment on.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Sample {
    /// A track of the kind [`TrackKind::Counter`].
    pub track: TrackId,
    /// When the counter took the value.
    pub time: u64,
    /// The value.
    pub value: f64,
}

/// Receives the events of a trace.
///
/// Any `FnMut(Event<'_>)` is a sink that cannot fail.
pub trait Sink {
    /// Takes one event.
    ///
    /// # Errors
    /// After an error the sink gets no more events, and the error reaches whoever feeds it.
    fn event(&mut self, event: Event<'_>) -> io::Result<()>;

    /// Makes the events so far visible or durable, if the sink buffers them.
    ///
    /// # Errors
    /// As for [`Sink::event`].
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl<F: FnMut(Event<'_>)> Sink for F {
    fn event(&mut self, event: Event<'_>) -> io::Result<()> {
        self(event);
        Ok(())
    }
}
