//! The launches whose device work may still come, by correlation id.

mod index;
mod launch;
mod missing;
mod queue;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

use crate::event::{FlowId, MissingWork};
use crate::spool::record::{Names, RawLabel};
use index::Index;
use launch::LaunchMut;
pub(super) use launch::{Launch, NewLaunch};
use missing::Missing;
use queue::{LaunchQueue, PAGE_LAUNCHES};

/// Every launch is kept this many launches long, and as long again after its last work, since a
/// graph may bring more.
const RECENT: usize = 8192;
/// Of older ones, this many may wait for work that they promised, and this many for other work.
const OVERDUE: [usize; 2] = [12 << 10, 8 << 10];
/// The memory for arguments that work inherits from its launch. Past it, work inherits none.
const MAX_INHERITED_WORDS: usize = (1 << 20) / 8;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct LaunchTable {
    recent: LaunchQueue,
    /// Older ones that may still be needed; see [`OVERDUE`].
    overdue: [LaunchQueue; 2],
    index: Index,
    first_flow: u64,
    /// That of the last launch. They count from 1.
    serial: u64,
    /// The highest that has had work.
    last_claimed: u64,
    inherited_words: usize,
    missing: Missing,
}

impl LaunchTable {
    pub(super) fn new(first_flow: u64) -> Self {
        Self {
            first_flow,
            ..Self::default()
        }
    }

    /// Adds a launch, and returns its serial.
    #[inline(always)]
    pub(super) fn add(&mut self, mut launch: NewLaunch<'_>, names: &impl Names) -> u64 {
        if self.recent.len() >= RECENT + PAGE_LAUNCHES {
            self.age_oldest(names);
        }
        if self.inherited_words >= MAX_INHERITED_WORDS {
            launch.label = RawLabel::EMPTY;
        }
        self.serial += 1;
        let serial = self.serial;
        self.index.note(launch.correlation, serial);
        self.inherited_words += launch.append_to(serial, self.recent.push(serial));
        serial
    }

    pub(super) fn flow(&self, serial: u64) -> FlowId {
        FlowId(self.first_flow.wrapping_add(serial))
    }

    fn find(&mut self, serial: u64) -> Option<&mut [u64]> {
        let [promised, others] = &mut self.overdue;
        (self.recent.find(serial))
            .or_else(|| promised.find(serial))
            .or_else(|| others.find(serial))
    }

    pub(super) fn get(&mut self, serial: u64) -> Option<Launch<'_>> {
        Launch::of(self.find(serial)?)
    }

    #[inline(always)]
    pub(super) fn returned(&mut self, serial: u64, time: u64) {
        let words = if serial == self.serial {
            self.recent.last()
        } else {
            self.find(serial)
        };
        if let Some(mut launch) = words.and_then(LaunchMut::of) {
            launch.set_returned(time);
        }
    }

    /// Claims the launch for a piece of work, until [`LaunchTable::release`]. Gives its serial,
    /// and whether this is its first work.
    #[inline]
    pub(super) fn claim(&mut self, correlation: u64) -> Option<(u64, Launch<'_>, bool)> {
        let now = self.serial;
        let serial = (self.index).find(correlation, now, &mut self.recent, &self.overdue)?;
        self.last_claimed = self.last_claimed.max(serial);
        let words = self.find(serial)?;
        let is_first = LaunchMut::of(words)?.hold_work(now);
        Some((serial, Launch::of(words)?, is_first))
    }

    /// Ends a claim. Gives the launch, and the flow if an arrow can be drawn from it.
    #[inline]
    pub(super) fn release(&mut self, serial: u64) -> Option<(Launch<'_>, Option<FlowId>)> {
        let flow = self.flow(serial);
        let words = self.find(serial)?;
        LaunchMut::of(words)?.release_work();
        Launch::of(words).map(|launch| (launch, launch.is_in_trace().then_some(flow)))
    }

    pub(super) fn forget_emitted(&mut self) {
        for queue in self.overdue.iter_mut().chain([&mut self.recent]) {
            queue.change_all(|launch| launch.leave_trace_if_emitted());
        }
    }

    /// Gives up all but the recent launches.
    pub(super) fn shed(&mut self, names: &impl Names) {
        for queue in std::mem::take(&mut self.overdue) {
            (queue.since(0)).for_each(|launch| self.forget(launch, names));
        }
    }

    /// Ends the table, and lists the launches whose promised work never came.
    pub(super) fn take_missing(&mut self, names: &impl Names) -> Vec<MissingWork> {
        self.shed(names);
        let recent = std::mem::take(&mut self.recent);
        (recent.since(0)).for_each(|launch| self.forget(launch, names));
        self.missing.take()
    }

    #[inline(always)]
    fn is_done_with(&self, launch: Launch<'_>) -> bool {
        let grace = if launch.promises_work() { 0 } else { RECENT };
        (launch.last_work()).is_some_and(|then| self.serial.wrapping_sub(then) >= grace as u64)
            && !launch.is_held()
            && launch.returned().is_some()
    }

    #[inline(never)]
    fn age_oldest(&mut self, names: &impl Names) {
        let mut page = self.recent.pop_page().unwrap_or_default();

        // When the host runs far ahead of the device, a whole page still owes work, and moves as
        // one.
        if page.launches().all(Launch::owes_work) {
            if self.overdue[0].len() >= OVERDUE[0] {
                self.make_room(0, names);
            }
            page = self.overdue[0].push_page(page).err().unwrap_or_default();
        }
        for launch in page.launches() {
            if self.is_done_with(launch) {
                self.forget(launch, names);
                continue;
            }
            let kind = usize::from(!launch.promises_work());
            if self.overdue[kind].len() >= OVERDUE[kind] {
                self.make_room(kind, names);
            }
            launch.append_to(self.overdue[kind].push(launch.serial()));
        }
    }

    /// Drops the overdue launches that are done with. If they are few, the oldest go too, so that
    /// the next pass is far off.
    #[inline(never)]
    fn make_room(&mut self, kind: usize, names: &impl Names) {
        let mut old = std::mem::take(&mut self.overdue[kind]);

        let asked_for = old
            .since(0)
            .take_while(|launch| launch.serial() <= self.last_claimed);
        let done = asked_for
            .filter(|&launch| self.is_done_with(launch))
            .count();
        let mut to_give_up = (old.len() / 4).saturating_sub(done);
        if done == 0 {
            for _ in 0..to_give_up / PAGE_LAUNCHES {
                for launch in old.pop_page().unwrap_or_default().launches() {
                    self.forget(launch, names);
                }
            }
            self.overdue[kind] = old;
            return;
        }
        while let Some(page) = old.pop_page() {
            for launch in page.launches() {
                let is_done = self.is_done_with(launch);
                if is_done || (to_give_up > 0 && !launch.is_held()) {
                    to_give_up -= usize::from(!is_done);
                    self.forget(launch, names);
                } else {
                    launch.append_to(self.overdue[kind].push(launch.serial()));
                }
            }
        }
    }

    #[inline(always)]
    fn forget(&mut self, launch: Launch<'_>, names: &impl Names) {
        self.index.forget(launch);
        let inherited_args = launch.inherited_args();
        self.inherited_words = (self.inherited_words).saturating_sub(inherited_args.word_count());
        if launch.owes_work() {
            self.missing
                .count(inherited_args, launch.stream_number(), names);
        }
    }
}
