//! What a JSON file may ask of the reader. docs/chrome-json.md lists these for users.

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

#[cold]
pub(super) fn refusal(cause: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.into())
}

/// The start of a text that is kept for the whole run.
pub(super) fn short(text: &str) -> String {
    text[..text.floor_char_boundary(TRACK_NAME_BYTES)].into()
}
