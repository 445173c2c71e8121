//! The line between `rocfetto attach` and the thread that serves it in a process.
//!
//! The thread sends an [`Answer`] to say whether it is ready, gets [`Variables`], and answers
//! whether it has started. It records until the line closes, and then sends its notes.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;

use serde::Serialize;
use serde::de::DeserializeOwned;

/// The library's variable that has the address of its entry, once it is ready for that to be called
/// with the path of a socket. A change to what is said here needs another name.
pub(crate) const ENTRY_SYMBOL: &str = "rocfetto_attach_entry_1";
const MAX_MESSAGE_BYTES: u32 = 1 << 20;

pub(crate) type Answer = Result<(), String>;
/// The `ROCFETTO_*` variables that a launcher would have set.
pub(crate) type Variables = std::collections::BTreeMap<OsString, OsString>;

pub(crate) struct Line(pub(crate) UnixStream);

impl Line {
    pub(crate) fn send(&self, message: &impl Serialize) -> io::Result<()> {
        let bytes = postcard::to_stdvec(message).map_err(io::Error::other)?;
        (&self.0).write_all(&[&(bytes.len() as u32).to_le_bytes(), &bytes[..]].concat())
    }

    pub(crate) fn receive<T: DeserializeOwned>(&self) -> io::Result<T> {
        let mut length = [0; 4];
        (&self.0).read_exact(&mut length)?;
        let mut bytes = vec![0; u32::from_le_bytes(length).min(MAX_MESSAGE_BYTES) as usize];
        (&self.0).read_exact(&mut bytes)?;
        postcard::from_bytes(&bytes).map_err(io::Error::other)
    }
}
