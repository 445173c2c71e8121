//! Where commits go.

use std::io::{self, Write};
use std::num::NonZeroU32;

use super::file::{Receipt, TraceFile};
use super::retention::plan::{MIN_BYTES, Retention};
use super::retention::{Series, SeriesKind};

pub(crate) enum Destination {
    /// It can be shared between processes, and finished after a death.
    File(TraceFile),
    Series(Series),
    /// With the bytes written. After an error it may end in half a chunk, so it gets no more.
    Stream(Option<Box<dyn Write + Send>>, u64),
}

impl Destination {
    /// Turns a file into a series of parts, if the retention needs one.
    pub(super) fn for_retention(self, retention: Retention, max_files: Option<NonZeroU32>) -> Self {
        let (file, layout, bytes) = match (self, retention) {
            (Self::File(file), Retention::Newest(bytes)) => (file, SeriesKind::Ring, bytes),
            (Self::File(file), Retention::Rotate(bytes)) => (file, SeriesKind::Rotation, bytes),
            (plain, _) => return plain,
        };
        Self::Series(Series::new(file, layout, bytes.max(MIN_BYTES), max_files))
    }

    /// The file that the trace is named after.
    pub(crate) fn file(&mut self) -> Option<&mut TraceFile> {
        match self {
            Self::File(file) | Self::Series(Series { anchor: file, .. }) => Some(file),
            Self::Stream(..) => None,
        }
    }

    /// Whether the commit with this receipt was written.
    pub(crate) fn holds(&mut self, receipt: &Receipt) -> io::Result<bool> {
        match self {
            Self::File(file) => file.holds(receipt),
            Self::Series(series) => series.holds(receipt),
            Self::Stream(..) => Ok(false),
        }
    }

    /// Writes a commit whole or not at all. `announce` learns where, before any of it is written.
    pub(crate) fn commit(
        &mut self,
        bytes: &[u8],
        announce: impl FnOnce(&Receipt) -> io::Result<()>,
    ) -> io::Result<()> {
        match self {
            Self::File(file) => file.append(bytes, announce),
            Self::Series(series) => series.append(bytes, announce),
            Self::Stream(slot, written) => {
                announce(&Receipt {
                    part: 0,
                    offset: *written,
                    sequence: 0,
                })?;
                *written += bytes.len() as u64;
                let mut stream = slot
                    .take()
                    .ok_or_else(|| io::Error::other("an earlier write failed"))?;
                stream.write_all(bytes)?;
                stream.flush()?;
                *slot = Some(stream);
                Ok(())
            }
        }
    }
}
