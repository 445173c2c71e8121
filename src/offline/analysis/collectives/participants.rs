//! The GPUs that take part in collectives, each under the rank that its user knows it by.

use rustc_hash::FxHashMap;

use crate::event::track_table::TrackTable;
use crate::offline::collectives::{Member, Roster};

#[derive(Clone, Copy)]
pub(in crate::offline::analysis) struct Participant {
    pub rank: u32,
    pub process: usize,
    pub gpu: Option<u32>,
    /// An index into the trace's devices, if that GPU has a track.
    pub device: Option<usize>,
}

#[derive(Default)]
pub(in crate::offline::analysis) struct Participants {
    pub all: Vec<Participant>,
    /// By member: an index into those.
    indices: Vec<usize>,
}

impl Participants {
    /// A process with one GPU has its own rank. Any other GPU has that of its largest communicator.
    pub(super) fn new(roster: &Roster, table: &TrackTable) -> Self {
        let size = |member: &Member| {
            let communicator = &roster.communicators[member.communicator as usize];
            communicator
                .ranks
                .unwrap_or(communicator.members.len() as u32)
        };
        let mut largest: Vec<&Member> = Vec::new();
        let mut gpu_counts = vec![0; table.processes.len()];
        let mut by_gpu = FxHashMap::default();
        let mut indices = Vec::new();
        for member in &roster.members {
            let index = *by_gpu
                .entry((member.process, member.gpu))
                .or_insert(largest.len());
            if index == largest.len() {
                largest.push(member);
                gpu_counts[member.process] += 1;
            } else if size(member) > size(largest[index]) {
                largest[index] = member;
            }
            indices.push(index);
        }
        let devices = table.devices.iter().enumerate();
        let devices: FxHashMap<_, _> = devices
            .map(|(index, it)| ((it.process, Some(it.number)), index))
            .collect();
        let participant = |(index, member): (u32, &Member)| {
            let own = table.processes[member.process].details.rank;
            let rank = own
                .filter(|_| gpu_counts[member.process] == 1)
                .or(member.rank)
                .or(own);
            Participant {
                rank: rank.unwrap_or(index),
                process: member.process,
                gpu: member.gpu,
                device: devices.get(&(member.process, member.gpu)).copied(),
            }
        };
        Self {
            all: (0..).zip(largest).map(participant).collect(),
            indices,
        }
    }

    pub fn index(&self, member: u32) -> usize {
        self.indices[member as usize]
    }

    pub fn of(&self, member: u32) -> Participant {
        self.all[self.index(member)]
    }
}
