//! A trace that is written as a series of parts, by many processes.
//!
//! The trace's own file stays empty until the end. It names the run, and its lock guards all parts.
//! A process enters the newest part with a commit, and leaves it when it finds it full.

use std::fs;
use std::io;
use std::num::NonZeroU32;
use std::time::Duration;

use super::SeriesPosition;
use super::parts::{Parts, SeriesKind};
use crate::writer::file::{Receipt, TraceFile};

/// A ring is kept as this many parts, so dropping the oldest loses little.
const RING_PARTS: u64 = 8;

pub(crate) struct Series {
    pub(crate) anchor: TraceFile,
    parts: Parts,
    /// Of a part in a rotation, and of the whole in a ring.
    bytes: u64,
    max_files: Option<NonZeroU32>,
    current: Option<(u32, TraceFile)>,
    /// Where this process's last commit ended.
    reached: SeriesPosition,
}

impl Series {
    pub(crate) fn new(
        anchor: TraceFile,
        layout: SeriesKind,
        bytes: u64,
        max_files: Option<NonZeroU32>,
    ) -> Self {
        Self {
            parts: Parts::of(&anchor, layout),
            anchor,
            bytes,
            max_files,
            current: None,
            reached: SeriesPosition::default(),
        }
    }

    pub(crate) fn parts(&self) -> &Parts {
        &self.parts
    }

    pub(crate) fn reached(&self) -> SeriesPosition {
        self.reached
    }

    /// The size at which a part is full. The rest of a file is room for what is on its way.
    fn full_at(&self) -> u64 {
        match self.parts.layout {
            SeriesKind::Rotation => self.bytes - self.bytes / 8,
            SeriesKind::Ring => self.bytes / RING_PARTS,
        }
    }

    /// Whether this process is in a part that it should leave.
    pub(crate) fn is_full(&mut self) -> bool {
        let full_at = self.full_at();
        let current = self.current.as_mut();
        current.is_some_and(|(_, part)| part.length().unwrap_or(u64::MAX) >= full_at)
    }

    pub(crate) fn is_in_part(&self) -> bool {
        self.current.is_some()
    }

    pub(crate) fn leave(&mut self) {
        self.current = None;
    }

    /// Goes on in the part that a dead process was in. False if it is gone.
    pub(crate) fn reenter(&mut self, number: u32) -> bool {
        self.current = self.parts.open(number).ok().map(|part| (number, part));
        self.current.is_some()
    }

    /// Enters the newest part, and gives its number. An end marker alone does not start a new part.
    pub(crate) fn enter(&mut self, has_events: bool) -> io::Result<u32> {
        let full_at = self.full_at();
        let Self { parts, reached, .. } = &*self;
        let parts = parts.clone();
        let last = reached.part;
        let bytes = self.bytes;
        let max_files = self.max_files;
        let (number, part) = self.anchor.while_locked(|| {
            let mut numbers = parts.named();
            while let Some(stale) = numbers.pop_if(|number| !parts.is_ours(*number)) {
                if TraceFile::peek(&parts.path(stale)).is_ok() {
                    fs::remove_file(parts.path(stale))?;
                }
            }
            // The user may have taken full parts away, and their numbers must not come again.
            if let Some(&newest) = numbers.last().filter(|&&newest| newest >= last)
                && (!has_events || parts.bytes(newest) < full_at)
            {
                return Ok((newest, parts.open(newest)?));
            }
            let number = last.max(numbers.last().copied().unwrap_or(0)) + 1;
            parts.make_folder()?;
            let part = TraceFile::create_part(&parts.path(number), parts.id(number))?;
            let to_keep = match parts.layout {
                SeriesKind::Rotation => {
                    max_files.map_or(usize::MAX, |files| files.get() as usize - 1)
                }
                SeriesKind::Ring => newest_within(&parts, &numbers, bytes - full_at).max(1),
            };
            let old = numbers.iter().rev().skip(to_keep);
            for &old in old.filter(|&&old| parts.is_ours(old)) {
                let _ = fs::remove_file(parts.path(old));
            }
            Ok((number, part))
        })?;
        self.current = Some((number, part));
        Ok(number)
    }

    pub(crate) fn append(
        &mut self,
        commit: &[u8],
        announce: impl FnOnce(&Receipt) -> io::Result<()>,
    ) -> io::Result<()> {
        let Some((number, part)) = &mut self.current else {
            return Err(io::Error::other("no part is open"));
        };
        let mut end = SeriesPosition {
            part: *number,
            offset: commit.len() as u64,
        };
        // A snapshot's thread closes parts, which would drop this process's locks on them.
        self.anchor.while_locked(|| {
            part.append(commit, |receipt| {
                end.offset += receipt.offset;
                announce(&Receipt {
                    part: *number,
                    ..*receipt
                })
            })
        })?;
        self.reached = end;
        Ok(())
    }

    pub(crate) fn holds(&mut self, receipt: &Receipt) -> io::Result<bool> {
        self.anchor
            .while_locked(|| match self.parts.open(receipt.part) {
                // It is too old to be kept, whether it was written or not.
                Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(true),
                part => part?.holds(receipt),
            })
    }

    /// Gives true to one process of the run in each `interval`.
    pub(crate) fn take_turn(&mut self, now: u64, interval: Duration) -> io::Result<bool> {
        let stamp = self
            .parts
            .folder()
            .join(format!("turn-{:x}", self.parts.id.0));
        self.anchor.while_locked(|| {
            let last = fs::read_to_string(&stamp).ok();
            let last = last.and_then(|text| text.parse().ok());
            if last.is_some_and(|last| Duration::from_nanos(now.abs_diff(last)) < interval) {
                return Ok(false);
            }
            self.parts.make_folder()?;
            fs::write(&stamp, now.to_string()).map(|()| true)
        })
    }
}

/// How many of the newest parts fit into `room`.
fn newest_within(parts: &Parts, numbers: &[u32], room: u64) -> usize {
    let mut total = 0;
    let fits = |number: &&u32| {
        total += parts.bytes(**number);
        total <= room
    };
    numbers.iter().rev().take_while(fits).count()
}
