//! What a file may ask of the reader. docs/format.md lists these for users.

use super::{Fault, Result};

/// A track's description or a process's report. A command line has at most 2 MiB.
pub(super) const DESCRIPTION_BYTES: usize = 4 << 20;
pub(super) const ARGUMENTS: usize = 1 << 16;
/// Tracks within tracks. A stream on a device in a process is 3 deep.
pub(super) const TRACK_DEPTH: u32 = 16;
/// Tracks, and the strings of each sequence's current group.
const RETAINED_BYTES: usize = 512 << 20;

#[cold]
pub(super) fn exceeded(what: &str, bytes: usize) -> Fault {
    Fault::refusal(format!(
        "{what} is larger than the limit of {} MiB",
        bytes >> 20
    ))
}

/// Counts the memory that outlives a chunk.
#[derive(Default)]
pub(super) struct Budget {
    retained: usize,
}

impl Budget {
    pub(super) fn take(&mut self, bytes: usize) -> Result<()> {
        self.retained += bytes;
        if self.retained > RETAINED_BYTES {
            return Err(exceeded("the table of names and tracks", RETAINED_BYTES));
        }
        Ok(())
    }

    pub(super) fn give_back(&mut self, bytes: usize) {
        self.retained -= bytes;
    }
}
