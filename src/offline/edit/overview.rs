//! What one pass over a trace tells of its tracks and its length.

use std::io;

use crate::event::track_table::TrackTable;
use crate::event::{Event, Process};

/// The smallest span that holds all that were added. Both ends belong to it.
#[derive(Clone, Copy, Default)]
pub(super) struct Hull(pub(super) Option<(u64, u64)>);

impl Hull {
    pub(super) fn add(&mut self, start: u64, end: u64) {
        let (first, last) = self.0.unwrap_or((start, end));
        self.0 = Some((first.min(start), last.max(end)));
    }
}

#[derive(Default)]
pub(super) struct Overview {
    pub(super) table: TrackTable,
    pub(super) extent: Hull,
}

impl Overview {
    /// In order of appearance.
    pub(super) fn processes(&self) -> impl Iterator<Item = &Process> {
        self.table.processes.iter().map(|process| &process.details)
    }

    pub(super) fn note(&mut self, event: Event<'_>) -> io::Result<()> {
        match event {
            Event::Slice(slice) | Event::Instant(slice) => {
                self.extent.add(slice.start, slice.end())
            }
            Event::Sample(sample) => self.extent.add(sample.time, sample.time),
            _ => self.table.note(event)?,
        }
        Ok(())
    }
}
