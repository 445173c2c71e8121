//! What another tool's file may ask of its reader. docs/formats.md lists these for users.

use std::io;

/// Lists and objects within one argument or member.
pub(super) const DEPTH: u32 = 128;
/// A longer name, text or list is cut, and counted under [`TEXTS_CUT`].
pub(super) const TEXT_BYTES: usize = 64 << 10;
pub(super) const TEXTS_CUT: &str = "ends of very long texts";
/// Further arguments of one event are counted under [`ARGUMENTS_DROPPED`].
pub(super) const ARGUMENTS: usize = 32;
pub(super) const ARGUMENTS_DROPPED: &str = "arguments past an event's 32nd";
/// Each of: pids, tracks, and names for them.
pub(super) const TRACKS: usize = 1 << 15;
pub(super) const TRACK_NAME_BYTES: usize = 256;
/// The `B` events that wait for their `E`, and likewise the descriptions of processes.
pub(super) const PENDING_BYTES: usize = 16 << 20;
/// A line of CSV, a packet of Perfetto's, or a value in a database.
pub(super) const RECORD_BYTES: usize = 4 << 20;
/// Each table of names that records refer to.
const NAME_TABLE_BYTES: usize = 64 << 20;
/// Further words of a process's command line are dropped.
pub(super) const COMMAND_BYTES: usize = 4096;
/// Further allocations get slices, but the counters leave them out.
pub(super) const LIVE_ALLOCATIONS: usize = 450_000;

#[cold]
pub(super) fn refusal(cause: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.into())
}

/// Refuses a file that has this many of `what` already, and wants another.
pub(super) fn check_room(count: usize, what: &str) -> io::Result<()> {
    if count < TRACKS {
        return Ok(());
    }
    let cause = format!("the trace is past the limit of {TRACKS} {what}");
    Err(refusal(cause))
}

pub(super) fn check_name_table(bytes: usize) -> io::Result<()> {
    if bytes <= NAME_TABLE_BYTES {
        return Ok(());
    }
    let limit = NAME_TABLE_BYTES >> 20;
    let cause = format!("the file's table of names is past the limit of {limit} MiB");
    Err(refusal(cause))
}

/// The start of a text that is kept for the whole run.
pub(super) fn short(text: &str) -> String {
    text[..text.floor_char_boundary(TRACK_NAME_BYTES)].into()
}
