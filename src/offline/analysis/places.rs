//! Tracks, reduced to what the analyses ask: whose is it, and is it a thread or a device?

use std::fmt;

use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::event::{Report, Track, TrackId, TrackKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Process,
    Thread(u32),
    Device,
    Stream(u32),
    Queue(u32),
    Other,
}

pub(super) struct Place {
    pub name: String,
    pub role: Role,
    /// An index into [`Places::processes`].
    pub process: usize,
    /// An index into [`Places::devices`], for a device and what is on it.
    pub device: Option<usize>,
}

/// How the output names a process.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub(crate) struct ProcessName {
    pub name: String,
    pub host: String,
    pub pid: u32,
    pub rank: Option<u32>,
}

impl fmt::Display for ProcessName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.rank {
            Some(rank) => write!(f, "rank {rank}"),
            None => write!(f, "pid {}", self.pid),
        }
    }
}

pub(super) struct Process {
    pub track: TrackId,
    pub name: ProcessName,
    pub report: Option<Report>,
}

pub(super) struct Device {
    pub process: usize,
    pub number: u32,
}

#[derive(Default)]
pub(super) struct Places {
    indices: FxHashMap<TrackId, u32>,
    pub tracks: Vec<Place>,
    pub processes: Vec<Process>,
    pub devices: Vec<Device>,
}

impl Places {
    pub fn index(&self, track: TrackId) -> Option<u32> {
        self.indices.get(&track).copied()
    }

    pub fn get(&self, index: u32) -> &Place {
        &self.tracks[index as usize]
    }

    /// Takes a new track, or the new name of a known one.
    pub fn describe(&mut self, track: &Track) {
        let index = self.index(track.id).unwrap_or_else(|| self.add(track));
        let place = &mut self.tracks[index as usize];
        place.name.clone_from(&track.name);
        if let TrackKind::Process(process) = &track.kind {
            self.processes[place.process].name = ProcessName {
                name: track.name.clone(),
                host: process.host.clone(),
                pid: process.pid,
                rank: process.rank,
            };
        }
    }

    fn add(&mut self, track: &Track) -> u32 {
        let parent = track.parent.and_then(|parent| self.index(parent));
        let (process, mut device) = match parent.map(|parent| self.get(parent)) {
            Some(parent) => (parent.process, parent.device),
            None => {
                self.processes.push(Process {
                    track: track.id,
                    name: ProcessName::default(),
                    report: None,
                });
                (self.processes.len() - 1, None)
            }
        };
        let mut add_device = |number| {
            self.devices.push(Device { process, number });
            Some(self.devices.len() - 1)
        };
        let role = match track.kind {
            TrackKind::Process(_) => Role::Process,
            TrackKind::Thread(tid) => Role::Thread(tid),
            TrackKind::Device(number) => {
                device = add_device(number);
                Role::Device
            }
            TrackKind::Stream(number) => Role::Stream(number),
            TrackKind::Queue(number) => Role::Queue(number),
            _ => Role::Other,
        };
        if matches!(role, Role::Stream(_) | Role::Queue(_)) && device.is_none() {
            device = add_device(0);
        }
        let index = self.tracks.len() as u32;
        self.tracks.push(Place {
            name: String::new(),
            role,
            process,
            device,
        });
        self.indices.insert(track.id, index);
        index
    }
}
