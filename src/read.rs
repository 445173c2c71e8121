//! Reads a trace that rocfetto wrote back into [events](crate::event), in bounded memory.
//!
//! ```no_run
//! use rocfetto::event::{Event, category};
//!
//! let mut kernel_nanos = 0;
//! rocfetto::read::file("out.perfetto-trace", &mut |event: Event<'_>| match event {
//!     Event::Slice(slice) if slice.category == category::KERNEL_DISPATCH => {
//!         kernel_nanos += slice.duration;
//!     }
//!     _ => {}
//! })?;
//! # std::io::Result::Ok(())
//! ```

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use crate::event::Sink;
use crate::perfetto::decode;
pub use crate::perfetto::decode::ReadOutcome;

/// Feeds the events of a Perfetto file to `sink` in the file's order, and flushes it. A track comes
/// when it is new or has changed, and is never closed.
///
/// # Errors
/// If the file cannot be read or the sink fails, and `InvalidData` if it is no sound trace of
/// rocfetto's. The message starts with the path. A file that is only cut off is no error.
pub fn file(path: impl AsRef<Path>, sink: &mut dyn Sink) -> io::Result<ReadOutcome> {
    let path = path.as_ref();
    File::open(path)
        .and_then(|file| stream(file, sink))
        .map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", path.display())))
}

/// As [`file()`], for a trace in memory or in a pipe.
///
/// # Errors
/// As for [`file()`].
pub fn stream(mut input: impl Read, sink: &mut dyn Sink) -> io::Result<ReadOutcome> {
    decode::read(&mut input, sink)
}
