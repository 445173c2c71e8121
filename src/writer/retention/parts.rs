//! The numbered files that a trace is written to when it has a size: their names and their ids.

use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::perfetto::chunk::TraceId;
use crate::writer::file::{TraceFile, with_tag};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SeriesKind {
    /// `trace.part0001.perfetto-trace`, for the user.
    Rotation,
    /// `trace.perfetto-trace.rocfetto-ring/1`, from which snapshots and the trace are made.
    Ring,
}

/// The parts of one trace. They count from 1.
#[derive(Clone, Debug)]
pub(crate) struct Parts {
    pub(crate) trace: PathBuf,
    pub(crate) id: TraceId,
    pub(crate) layout: SeriesKind,
}

impl Parts {
    pub(crate) fn of(trace: &TraceFile, layout: SeriesKind) -> Self {
        Self {
            trace: trace.path().into(),
            id: trace.id(),
            layout,
        }
    }

    pub(crate) fn folder(&self) -> PathBuf {
        match self.layout {
            SeriesKind::Rotation => self.trace.with_file_name(""),
            SeriesKind::Ring => self.trace.with_added_extension("rocfetto-ring"),
        }
    }

    pub(crate) fn make_folder(&self) -> io::Result<()> {
        fs::create_dir_all(self.folder())
    }

    pub(crate) fn path(&self, number: u32) -> PathBuf {
        match self.layout {
            SeriesKind::Rotation => with_tag(&self.trace, &format!("part{number:04}")),
            SeriesKind::Ring => self.folder().join(number.to_string()),
        }
    }

    /// Tells a part from one that an earlier run left under the same name.
    pub(super) fn id(&self, number: u32) -> TraceId {
        TraceId(self.id.0 ^ u64::from(number))
    }

    pub(super) fn is_ours(&self, number: u32) -> bool {
        TraceFile::peek(&self.path(number)).is_ok_and(|found| found.id == self.id(number))
    }

    /// The files that are named like parts, oldest first.
    pub(super) fn named(&self) -> Vec<u32> {
        let entries = fs::read_dir(self.folder()).into_iter().flatten().flatten();
        let mut numbers: Vec<_> = entries
            .filter_map(|entry| self.number_of(&entry.path()))
            .collect();
        numbers.sort_unstable();
        numbers
    }

    fn number_of(&self, path: &Path) -> Option<u32> {
        let name = path.file_name()?;
        name.as_bytes()
            .split(|byte| !byte.is_ascii_digit())
            .filter_map(|digits| str::from_utf8(digits).ok()?.parse().ok())
            .find(|&number| self.path(number).file_name() == Some(name))
    }

    /// The parts that exist, oldest first.
    pub(crate) fn existing(&self) -> Vec<u32> {
        let mut numbers = self.named();
        numbers.retain(|&number| self.is_ours(number));
        numbers
    }

    pub(crate) fn open(&self, number: u32) -> io::Result<TraceFile> {
        let file = TraceFile::join(&self.path(number))?;
        if file.id() != self.id(number) {
            return Err(io::ErrorKind::NotFound.into());
        }
        Ok(file)
    }

    pub(super) fn bytes(&self, number: u32) -> u64 {
        fs::metadata(self.path(number)).map_or(0, |metadata| metadata.len())
    }
}
