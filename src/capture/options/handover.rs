//! What `rocfetto run` tells the processes under it, beyond its options.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use super::Lookup;
use crate::sys;
use crate::writer::file::TraceFile;

/// The trace's id, the machine's boot id and the trace's path, with colons between.
pub(crate) const RUN_VARIABLE: &str = "ROCFETTO_RUN";
/// The text of `--config`, whose file may be a pipe, or change during the run.
pub(crate) const CONFIG_VARIABLE: &str = "ROCFETTO_RUN_CONFIG";
/// The warnings that the launcher has given, so that no process repeats them.
pub(crate) const WARNED_VARIABLE: &str = "ROCFETTO_RUN_WARNED";

/// The run that this process is part of.
#[derive(Clone, Debug)]
pub(crate) struct Handover {
    id: u64,
    boot_id: OsString,
    /// Absolute, with its keys expanded.
    pub(crate) path: PathBuf,
}

impl Handover {
    /// The value of [`RUN_VARIABLE`] for a launcher's trace.
    pub(crate) fn value(trace: &TraceFile) -> OsString {
        let mut value = OsString::from(format!("{:x}:{}:", trace.id().0, sys::boot_id()));
        value.push(trace.path());
        value
    }

    pub(crate) fn read(lookup: Lookup) -> Option<Self> {
        let value = lookup(RUN_VARIABLE)?;
        let mut parts = value
            .as_bytes()
            .splitn(3, |byte| *byte == b':')
            .map(OsStr::from_bytes);
        Some(Self {
            id: u64::from_str_radix(parts.next()?.to_str()?, 16).ok()?,
            boot_id: parts.next()?.into(),
            path: parts.next()?.into(),
        })
    }

    /// The launcher's file, unless it has been replaced. Another machine has another clock, so a
    /// process there cannot add to it either.
    pub(crate) fn join(&self) -> Option<TraceFile> {
        let file = (self.boot_id == *sys::boot_id()).then(|| TraceFile::join(&self.path))?;
        file.ok().filter(|file| file.id().0 == self.id)
    }
}
