//! The launches whose device work may still come, by correlation id.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::projection::RangeSet;
use crate::event::{FlowId, MissingWork};
use crate::record::{Launches, Links, Names, RawLabel, StoredLabel, StreamKey};

/// How many launches may wait for their work. Past that the oldest are given up.
const MAX_WAITING: usize = 24 << 10;
/// The heap that the waiting launches' own text may take.
const MAX_WAITING_TEXT_BYTES: usize = 1 << 20;
const SWEEP_EVERY: usize = 4096;
/// A launch that has had work is kept this many launches longer, since a graph may bring more.
const GRACE_LAUNCHES: u64 = 2048;
/// A call that only perhaps launches is kept this long.
const PERHAPS_NANOS: u64 = 60_000_000_000;
/// Further names are summed in one entry.
const MAX_MISSING_NAMES: usize = 100;

#[derive(Serialize, Deserialize)]
pub(super) struct Launch {
    correlation: u64,
    serial: u64,
    /// The table's serial when the launch was last of use.
    touched: u64,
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
    has_work: bool,
    /// Pieces of its work that have come but are not yet emitted.
    held: u32,
}

#[derive(Serialize, Deserialize)]
pub(super) struct LaunchTable {
    /// Oldest first.
    launches: Vec<Launch>,
    #[serde(skip)]
    index: FxHashMap<u64, u32>,
    first_flow: u64,
    serial: u64,
    sweep_at: usize,
    given_up: Vec<MissingWork>,
}

impl LaunchTable {
    pub(super) fn new(first_flow: u64) -> Self {
        Self {
            launches: Vec::new(),
            index: FxHashMap::default(),
            first_flow,
            serial: 0,
            sweep_at: SWEEP_EVERY,
            given_up: Vec::new(),
        }
    }

    /// Adds a launch, and returns the flow that its slice must start.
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
        if self.launches.len() >= self.sweep_at {
            self.sweep(began, MAX_WAITING, names);
        }
        self.restore_index();
        self.serial += 1;
        self.index.insert(correlation, self.launches.len() as u32);
        self.launches.push(Launch {
            correlation,
            serial: self.serial,
            touched: self.serial,
            began,
            returned: None,
            stream: links.stream.zip(stream_number),
            external: links.external,
            waits_for_own_work: links.sync == Some(crate::record::Sync::WaitsForOwnWork),
            bequest: label.bequest(names),
            ranges,
            promises_work: links.launches == Launches::Surely,
            in_trace: true,
            has_work: false,
            held: 0,
        });
        Some(self.serial)
    }

    pub(super) fn flow(&self, serial: u64) -> FlowId {
        FlowId(self.first_flow.wrapping_add(serial))
    }

    fn restore_index(&mut self) {
        if self.index.is_empty() {
            self.index.extend(
                self.launches
                    .iter()
                    .map(|launch| launch.correlation)
                    .zip(0..),
            );
        }
    }

    fn position(&self, serial: u64) -> Option<usize> {
        // Serials are dense at the young end, where nearly every look-up falls.
        let guess = self
            .launches
            .len()
            .wrapping_sub(1 + (self.serial - serial) as usize);
        if self
            .launches
            .get(guess)
            .is_some_and(|launch| launch.serial == serial)
        {
            return Some(guess);
        }
        self.launches
            .binary_search_by_key(&serial, |launch| launch.serial)
            .ok()
    }

    pub(super) fn get(&self, serial: u64) -> Option<&Launch> {
        self.launches.get(self.position(serial)?)
    }

    pub(super) fn returned(&mut self, serial: u64, time: u64) {
        if let Some(position) = self.position(serial) {
            self.launches[position].returned = Some(time);
        }
    }

    /// Claims the launch for a piece of work, until [`LaunchTable::release`]. Gives its serial,
    /// and whether this is its first work.
    pub(super) fn claim(&mut self, correlation: u64) -> Option<(u64, &Launch, bool)> {
        self.restore_index();
        let launch = self
            .launches
            .get_mut(*self.index.get(&correlation)? as usize)?;
        launch.held += 1;
        let first = !std::mem::replace(&mut launch.has_work, true);
        Some((launch.serial, launch, first))
    }

    /// Ends a claim. Gives the launch, and the flow if an arrow can be drawn from it.
    pub(super) fn release(&mut self, serial: u64) -> Option<(&Launch, Option<FlowId>)> {
        let (position, flow) = (self.position(serial)?, self.flow(serial));
        let launch = &mut self.launches[position];
        launch.held = launch.held.saturating_sub(1);
        launch.touched = self.serial;
        Some((launch, launch.in_trace.then_some(flow)))
    }

    pub(super) fn forget_emitted(&mut self) {
        for launch in &mut self.launches {
            launch.in_trace &= launch.returned.is_none();
        }
    }

    pub(super) fn shed(&mut self, names: &impl Names) {
        self.sweep(0, self.launches.len() / 4, names);
    }

    /// Drops the launches that are done with, then the least needed until `room` are left.
    fn sweep(&mut self, now: u64, room: usize, names: &impl Names) {
        let serial = self.serial;
        self.launches.retain(|launch| {
            let young = if launch.has_work {
                serial - launch.touched < GRACE_LAUNCHES
            } else {
                launch.promises_work || now.saturating_sub(launch.began) < PERHAPS_NANOS
            };
            young || launch.held > 0 || launch.returned.is_none()
        });
        let mut count = self.launches.len();
        let mut text: usize = self
            .launches
            .iter()
            .map(|launch| launch.bequest.heap_bytes())
            .sum();
        for spare_the_needed in [true, false] {
            self.launches.retain(|launch| {
                let needed = launch.held > 0
                    || (launch.promises_work && !launch.has_work)
                    || serial - launch.touched < GRACE_LAUNCHES;
                if (count <= room && text <= MAX_WAITING_TEXT_BYTES) || (spare_the_needed && needed)
                {
                    return true;
                }
                count -= 1;
                text -= launch.bequest.heap_bytes();
                note_if_missing(&mut self.given_up, launch, names);
                false
            });
        }
        self.index.clear();
        self.sweep_at = self.launches.len() + SWEEP_EVERY;
        self.launches.reserve_exact(SWEEP_EVERY);
    }

    /// Ends the table, and lists the launches whose promised work never came.
    pub(super) fn take_missing(&mut self, names: &impl Names) -> Vec<MissingWork> {
        self.index.clear();
        for launch in self.launches.drain(..) {
            note_if_missing(&mut self.given_up, &launch, names);
        }
        std::mem::take(&mut self.given_up)
    }
}

fn note_if_missing(list: &mut Vec<MissingWork>, launch: &Launch, names: &impl Names) {
    if launch.has_work || !launch.promises_work {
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
