//! Answers whose track this is, for whatever takes the events of a whole trace.

use std::io;

use rustc_hash::FxHashMap;

use super::{Event, Process, Report, Track, TrackId, TrackKind};

pub(crate) struct KnownTrack {
    pub(crate) track: Track,
    /// Indices into [`TrackTable::tracks`].
    pub(crate) children: Vec<u32>,
    /// An index into [`TrackTable::processes`].
    pub(crate) process: usize,
    /// An index into [`TrackTable::devices`], for a device and what is on it.
    pub(crate) device: Option<usize>,
}

impl KnownTrack {
    pub(crate) fn thread_id(&self) -> Option<u32> {
        match self.track.kind {
            TrackKind::Thread(tid) => Some(tid),
            _ => None,
        }
    }

    /// Whether its slices are kernels, copies and barriers.
    pub(crate) fn holds_work(&self) -> bool {
        matches!(self.track.kind, TrackKind::Stream(_) | TrackKind::Queue(_))
    }
}

pub(crate) struct KnownProcess {
    pub(crate) track: TrackId,
    pub(crate) name: String,
    pub(crate) details: Process,
    /// `None` until its end.
    pub(crate) report: Option<Report>,
}

pub(crate) struct KnownDevice {
    /// An index into [`TrackTable::processes`].
    pub(crate) process: usize,
    pub(crate) number: u32,
}

/// Each list is in order of appearance, so a parent comes before its children.
#[derive(Default)]
pub(crate) struct TrackTable {
    indices: FxHashMap<TrackId, u32>,
    pub(crate) tracks: Vec<KnownTrack>,
    pub(crate) processes: Vec<KnownProcess>,
    pub(crate) devices: Vec<KnownDevice>,
}

impl TrackTable {
    #[inline]
    pub(crate) fn index(&self, track: TrackId) -> io::Result<u32> {
        let unknown = || io::Error::other(format!("an event is on the unknown track {}", track.0));
        self.indices.get(&track).copied().ok_or_else(unknown)
    }

    #[inline]
    pub(crate) fn get(&self, index: u32) -> &KnownTrack {
        &self.tracks[index as usize]
    }

    pub(crate) fn find(&self, track: TrackId) -> io::Result<&KnownTrack> {
        Ok(self.get(self.index(track)?))
    }

    /// Takes new tracks, new names and reports, and ignores other events.
    pub(crate) fn note(&mut self, event: Event<'_>) -> io::Result<()> {
        match event {
            Event::Track(track) => self.describe(track)?,
            Event::Finished(track, report) => {
                let process = self.find(track)?.process;
                self.processes[process].report = Some(report.clone());
            }
            _ => {}
        }
        Ok(())
    }

    fn describe(&mut self, track: &Track) -> io::Result<()> {
        let index = match self.indices.get(&track.id) {
            Some(&index) => index,
            None => self.add(track)?,
        };
        let known = &mut self.tracks[index as usize];
        known.track.clone_from(track);
        if let TrackKind::Process(details) = &track.kind {
            let process = &mut self.processes[known.process];
            process.name.clone_from(&track.name);
            process.details.clone_from(details);
        }
        Ok(())
    }

    fn add(&mut self, track: &Track) -> io::Result<u32> {
        let index = self.tracks.len() as u32;
        let mut known = KnownTrack {
            track: track.clone(),
            children: Vec::new(),
            process: self.processes.len(),
            device: None,
        };
        if let Some(parent) = track.parent {
            let parent = self.index(parent)?;
            let parent = &mut self.tracks[parent as usize];
            parent.children.push(index);
            known.process = parent.process;
            known.device = parent.device;
        } else {
            self.processes.push(KnownProcess {
                track: track.id,
                name: String::new(),
                details: Process::default(),
                report: None,
            });
        }
        let new_device = match track.kind {
            TrackKind::Device(number) => Some(number),
            // Work is always on some device, even if the file names none.
            _ if known.holds_work() && known.device.is_none() => Some(0),
            _ => None,
        };
        if let Some(number) = new_device {
            known.device = Some(self.devices.len());
            self.devices.push(KnownDevice {
                process: known.process,
                number,
            });
        }
        self.tracks.push(known);
        self.indices.insert(track.id, index);
        Ok(index)
    }
}
