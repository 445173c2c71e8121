//! The launches whose device work may still come, by correlation id.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasher, BuildHasherDefault, Hasher};

use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};

use super::projection::RangeSet;
use crate::event::{FlowId, MissingWork};
use crate::record::{Launches, Links, Names, RawLabel, StoredLabel, StreamKey, Sync};

/// Every launch is kept this many launches long, and as long again after its last work, since a
/// graph may bring more.
const RECENT: usize = 8192;
/// Of older ones, this many may wait for work that they promised, and this many for other work.
const OVERDUE: [usize; 2] = [12 << 10, 8 << 10];
/// The heap that the launches' own text may take. Past it, they leave their work nothing.
const MAX_TEXT_BYTES: usize = 1 << 20;
/// Further names are summed in one entry.
const MAX_MISSING_NAMES: usize = 100;

#[derive(Serialize, Deserialize)]
pub(super) struct Launch {
    correlation: u64,
    serial: u64,
    /// The table's serial when the launch last had work.
    last_work: Option<u64>,
    pub(super) began: u64,
    pub(super) returned: Option<u64>,
    pub(super) stream: Option<(StreamKey, u32)>,
    pub(super) external: Option<u64>,
    pub(super) waits_for_own_work: bool,
    /// The work's title, and the arguments that it inherits.
    pub(super) bequest: StoredLabel,
    pub(super) ranges: RangeSet,
    pub(super) promises_work: bool,
    /// False once the launch's own slice is known to be absent from the trace.
    in_trace: bool,
    /// Pieces of its work that have come but are not yet emitted.
    held: u32,
}

impl Launch {
    fn is_done_with(&self, serial: u64) -> bool {
        let grace = if self.promises_work { 0 } else { RECENT as u64 };
        self.held == 0
            && self.returned.is_some()
            && self.last_work.is_some_and(|then| serial - then >= grace)
    }
}

/// Keeps each eight consecutive ids side by side in the table, which saves most cache misses.
#[derive(Default)]
struct NeighbourHasher(u64);

impl Hasher for NeighbourHasher {
    fn write(&mut self, bytes: &[u8]) {
        self.write_u64(FxBuildHasher.hash_one(bytes));
    }

    fn write_u64(&mut self, id: u64) {
        // The table takes the place from the low bits, and a tag from the top seven.
        self.0 = (FxBuildHasher.hash_one(id >> 3) << 3 | id & 7) ^ id << 61;
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct LaunchTable {
    /// The last launches, with no gap in their serials.
    recent: VecDeque<Launch>,
    /// Older ones that may still be needed, by serial; see [`OVERDUE`].
    overdue: [VecDeque<Launch>; 2],
    /// From correlation id to serial. Empty after a restore.
    #[serde(skip)]
    index: HashMap<u64, u64, BuildHasherDefault<NeighbourHasher>>,
    first_flow: u64,
    serial: u64,
    text_bytes: usize,
    given_up: Vec<MissingWork>,
}

impl LaunchTable {
    pub(super) fn new(first_flow: u64) -> Self {
        Self {
            first_flow,
            ..Self::default()
        }
    }

    /// Adds a launch, and returns its serial.
    pub(super) fn add(
        &mut self,
        began: u64,
        links: &Links,
        label: RawLabel<'_>,
        stream_number: Option<u32>,
        ranges: RangeSet,
        names: &impl Names,
    ) -> Option<u64> {
        let correlation = links.correlation?;
        self.restore_index();
        if self.recent.len() == RECENT {
            self.age_oldest(names);
        }
        let bequest = if self.text_bytes < MAX_TEXT_BYTES {
            label
        } else {
            RawLabel::EMPTY
        }
        .bequest(names);
        self.text_bytes += bequest.heap_bytes();
        self.serial += 1;
        self.index.insert(correlation, self.serial);
        self.recent.push_back(Launch {
            correlation,
            serial: self.serial,
            last_work: None,
            began,
            returned: None,
            stream: links.stream.zip(stream_number),
            external: links.external,
            waits_for_own_work: links.sync == Some(Sync::WaitsForOwnWork),
            bequest,
            ranges,
            promises_work: links.launches == Launches::Surely,
            in_trace: true,
            held: 0,
        });
        Some(self.serial)
    }

    pub(super) fn flow(&self, serial: u64) -> FlowId {
        FlowId(self.first_flow.wrapping_add(serial))
    }

    fn restore_index(&mut self) {
        if self.index.is_empty() {
            let mut all: Vec<_> = self.overdue.iter().flatten().chain(&self.recent).collect();
            all.sort_by_key(|launch| launch.serial);
            self.index = all
                .iter()
                .map(|launch| (launch.correlation, launch.serial))
                .collect();
        }
    }

    #[inline]
    pub(super) fn get(&mut self, serial: u64) -> Option<&mut Launch> {
        match self
            .recent
            .len()
            .checked_sub(1 + (self.serial - serial) as usize)
        {
            Some(position) => self.recent.get_mut(position),
            None => self.overdue.iter_mut().find_map(|queue| {
                let position = queue
                    .binary_search_by_key(&serial, |launch| launch.serial)
                    .ok()?;
                queue.get_mut(position)
            }),
        }
    }

    pub(super) fn returned(&mut self, serial: u64, time: u64) {
        if let Some(launch) = self.get(serial) {
            launch.returned = Some(time);
        }
    }

    /// Claims the launch for a piece of work, until [`LaunchTable::release`]. Gives its serial,
    /// and whether this is its first work.
    pub(super) fn claim(&mut self, correlation: u64) -> Option<(u64, &Launch, bool)> {
        self.restore_index();
        let (serial, now) = (*self.index.get(&correlation)?, self.serial);
        let launch = self.get(serial)?;
        launch.held += 1;
        let first = launch.last_work.replace(now).is_none();
        Some((serial, launch, first))
    }

    /// Ends a claim. Gives the launch, and the flow if an arrow can be drawn from it.
    pub(super) fn release(&mut self, serial: u64) -> Option<(&Launch, Option<FlowId>)> {
        let flow = self.flow(serial);
        let launch = self.get(serial)?;
        launch.held = launch.held.saturating_sub(1);
        Some((launch, launch.in_trace.then_some(flow)))
    }

    pub(super) fn forget_emitted(&mut self) {
        for launch in self.overdue.iter_mut().flatten().chain(&mut self.recent) {
            launch.in_trace &= launch.returned.is_none();
        }
    }

    /// Gives up all but the recent launches.
    pub(super) fn shed(&mut self, names: &impl Names) {
        for launch in std::mem::take(&mut self.overdue).into_iter().flatten() {
            self.forget(&launch, names);
        }
    }

    /// Ends the table, and lists the launches whose promised work never came.
    pub(super) fn take_missing(&mut self, names: &impl Names) -> Vec<MissingWork> {
        self.shed(names);
        for launch in std::mem::take(&mut self.recent) {
            self.forget(&launch, names);
        }
        std::mem::take(&mut self.given_up)
    }

    fn age_oldest(&mut self, names: &impl Names) {
        let Some(launch) = self.recent.pop_front() else {
            return;
        };
        if launch.is_done_with(self.serial) {
            return self.forget(&launch, names);
        }
        let kind = usize::from(!launch.promises_work);
        if self.overdue[kind].len() == OVERDUE[kind] {
            self.make_room(kind, names);
        }
        self.overdue[kind].push_back(launch);
    }

    /// Drops the overdue launches that are done with. If they are few, the oldest go too, so that
    /// the next pass is far off.
    fn make_room(&mut self, kind: usize, names: &impl Names) {
        let (mut queue, serial) = (std::mem::take(&mut self.overdue[kind]), self.serial);
        let done = queue
            .iter()
            .filter(|launch| launch.is_done_with(serial))
            .count();
        let mut to_give_up = (queue.len() / 4).saturating_sub(done);
        if done == 0 {
            queue
                .drain(..to_give_up)
                .for_each(|launch| self.forget(&launch, names));
        } else {
            queue.retain(|launch| {
                let is_done = launch.is_done_with(serial);
                let stays = !is_done && (to_give_up == 0 || launch.held > 0);
                if !stays {
                    to_give_up -= usize::from(!is_done);
                    self.forget(launch, names);
                }
                stays
            });
        }
        self.overdue[kind] = queue;
    }

    fn forget(&mut self, launch: &Launch, names: &impl Names) {
        // A later launch may have the same id.
        if let Entry::Occupied(entry) = self.index.entry(launch.correlation)
            && *entry.get() == launch.serial
        {
            entry.remove();
        }
        self.text_bytes = self.text_bytes.saturating_sub(launch.bequest.heap_bytes());
        note_if_missing(&mut self.given_up, launch, names);
    }
}

fn note_if_missing(list: &mut Vec<MissingWork>, launch: &Launch, names: &impl Names) {
    if launch.last_work.is_some() || !launch.promises_work {
        return;
    }
    let own = (
        launch.bequest.raw().decode(names).1,
        launch.stream.map(|(_, number)| number),
    );
    let find = |list: &[MissingWork], (name, stream)| {
        list.iter()
            .position(|work: &MissingWork| work.name == name && work.stream == stream)
    };
    let is_listed = list.len() < MAX_MISSING_NAMES || find(list, own).is_some();
    let (name, stream) = if is_listed {
        own
    } else {
        ("other kernels", None)
    };
    match find(list, (name, stream)) {
        Some(known) => list[known].count += 1,
        None => list.push(MissingWork {
            name: name.into(),
            stream,
            count: 1,
        }),
    }
}
