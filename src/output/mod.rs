//! Where commits go.

mod file;

use std::io::{self, Write};

pub(crate) use file::{Receipt, TraceFile};

pub(crate) enum Destination {
    /// It can be shared between processes, and finished after a death.
    File(TraceFile),
    /// After an error it may end in half a chunk, so it gets no more.
    Stream(Option<Box<dyn Write + Send>>),
}

impl Destination {
    /// Writes a commit whole or not at all. `announce` learns where, before any of it is written.
    pub(crate) fn commit(
        &mut self,
        bytes: &[u8],
        announce: impl FnOnce(&Receipt) -> io::Result<()>,
    ) -> io::Result<()> {
        match self {
            Self::File(file) => file.append(bytes, announce),
            Self::Stream(slot) => {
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
