//! From a correlation id to the serial of the last launch that had it.
//!
//! Launches are stored in order, and one thread's ids rise, so a lookup can search that list
//! directly. A hash table is brought
//! up to date only when that fails, as it does when threads take turns to launch.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::hash::{BuildHasher, BuildHasherDefault, Hasher};

use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};

use super::launch::Launch;
use super::queue::LaunchQueue;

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
pub(super) struct Index {
    last_id: u64,
    /// Of the ids before `rising_since`.
    highest_earlier_id: u64,
    /// From this serial on, each launch has a higher id than the one before.
    rising_since: u64,
    #[serde(skip)]
    last_found: u64,
    #[serde(skip)]
    table: HashMap<u64, u64, BuildHasherDefault<NeighbourHasher>>,
    #[serde(skip)]
    in_table_until: u64,
}

impl Index {
    #[inline(always)]
    pub(super) fn note(&mut self, id: u64, serial: u64) {
        if id <= self.last_id {
            self.highest_earlier_id = self.highest_earlier_id.max(self.last_id);
            self.rising_since = serial;
        }
        self.last_id = id;
    }

    /// `newest` is the serial of the last launch.
    #[inline]
    pub(super) fn find(
        &mut self,
        id: u64,
        newest: u64,
        recent: &mut LaunchQueue,
        overdue: [&LaunchQueue; 2],
    ) -> Option<u64> {
        if id > self.last_id.max(self.highest_earlier_id) {
            return None;
        }
        if let Some(serial) = self.search(id, newest, recent) {
            self.last_found = serial;
            return Some(serial);
        }
        if self.in_table_until < newest {
            overdue
                .into_iter()
                .chain([&*recent])
                .for_each(|queue| self.add_to_table(queue));
            self.in_table_until = newest;
        }
        self.table.get(&id).copied()
    }

    /// A binary search that starts after the last find, since work mostly comes in order.
    #[inline]
    fn search(&self, id: u64, newest: u64, recent: &mut LaunchQueue) -> Option<u64> {
        let mut low = self.rising_since.max(recent.first_serial());
        let mut high = newest;
        let mut guess = self.last_found.saturating_add(1);
        while low <= high {
            let serial = guess.clamp(low, high);
            let found = Launch::of(recent.find(serial)?)?.correlation();
            // Ids rise by at least 1 a launch, so their difference bounds how far to search.
            let reach = found.abs_diff(id);
            (low, high) = match found.cmp(&id) {
                Ordering::Equal => return Some(serial),
                Ordering::Less => (
                    serial.checked_add(1)?,
                    high.min(serial.saturating_add(reach)),
                ),
                Ordering::Greater => (
                    low.max(serial.saturating_sub(reach)),
                    serial.checked_sub(1)?,
                ),
            };
            guess = low.midpoint(high);
        }
        None
    }

    fn add_to_table(&mut self, queue: &LaunchQueue) {
        queue.since(self.in_table_until + 1).for_each(|launch| {
            let known = self.table.entry(launch.correlation()).or_default();
            *known = launch.serial().max(*known);
        });
    }

    #[inline(always)]
    pub(super) fn forget(&mut self, launch: Launch<'_>) {
        if launch.serial() <= self.in_table_until {
            self.remove_from_table(launch.correlation(), launch.serial());
        }
    }

    #[inline(never)]
    fn remove_from_table(&mut self, id: u64, serial: u64) {
        // A later launch may have the same id.
        if let Entry::Occupied(entry) = self.table.entry(id)
            && *entry.get() == serial
        {
            entry.remove();
        }
    }
}
