//! What one pass over a trace tells of its processes and tracks.

use std::io;

use rustc_hash::FxHashMap;

use crate::event::{Event, Process, TrackId, TrackKind};

/// What the slices of a track are.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Host,
    /// Kernels, copies and barriers.
    Work,
    /// Anything else on a device, such as ranges drawn over their work.
    Overlay,
}

#[derive(Clone, Copy)]
pub(super) struct Place {
    /// An index into [`Tree::processes`].
    pub(super) process: usize,
    pub(super) role: Role,
}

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
pub(super) struct Tree {
    /// In order of appearance.
    pub(super) processes: Vec<Process>,
    pub(super) extent: Hull,
    places: FxHashMap<TrackId, Place>,
}

impl Tree {
    pub(super) fn place(&self, track: TrackId) -> io::Result<Place> {
        let unknown = || io::Error::other("the file changed while it was being read");
        self.places.get(&track).copied().ok_or_else(unknown)
    }

    pub(super) fn note(&mut self, event: Event<'_>) -> io::Result<()> {
        match event {
            Event::Slice(slice) | Event::Instant(slice) => {
                self.extent.add(slice.start, slice.end());
            }
            Event::Sample(sample) => self.extent.add(sample.time, sample.time),
            Event::Track(track) if !self.places.contains_key(&track.id) => {
                let mut place = match track.parent {
                    Some(parent) => self.place(parent)?,
                    None => Place {
                        process: self.processes.len(),
                        role: Role::Host,
                    },
                };
                match &track.kind {
                    TrackKind::Process(process) => self.processes.push(process.clone()),
                    TrackKind::Device(_) => place.role = Role::Overlay,
                    TrackKind::Stream(_) | TrackKind::Queue(_) => place.role = Role::Work,
                    _ => {}
                }
                self.places.insert(track.id, place);
            }
            _ => {}
        }
        Ok(())
    }
}
