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
pub(super) use launch::{Launch, NewLaunch, RangeSet};
use missing::Missing;
use queue::{LaunchQueue, PAGE_LAUNCHES};

/// Every launch is kept this many launches long, and as long again after its last work, since a
/// graph may bring more.
const RECENT: usize = 8192;
/// Older ones are first sifted when this many wait for the one piece that they promised, or this many
/// for other work. The second is also how many are kept of those that no longer expect any.
const FIRST_SIFT: [usize; 2] = [12 << 10, 8 << 10];
/// What the older ones may take. Past it, the oldest are evicted.
const MAX_OVERDUE_BYTES: usize = 128 << 20;

#[derive(Serialize, Deserialize)]
pub(super) struct LaunchTable {
    #[serde(serialize_with = "LaunchQueue::save::<_, { 1280 << 10 }>")]
    recent: LaunchQueue,
    /// Older ones that may still be needed; see [`FIRST_SIFT`].
    overdue: [Overdue; 2],
    max_overdue_bytes: usize,
    index: Index,
    first_flow: u64,
    /// That of the last launch. They count from 1.
    serial: u64,
    /// By stream number, the highest serial that has had work.
    last_claimed: Vec<u64>,
    missing: Missing,
    /// Whether some work has not found its launch.
    pub(super) has_stray_work: bool,
    /// Launches that were given up while they still expected work.
    pub(super) evicted: u64,
    /// For each launch that was given up without work, its ranges, and whether it promised any.
    #[serde(skip)]
    pub(super) abandoned: Vec<(RangeSet, bool)>,
}

#[derive(Default, Serialize, Deserialize)]
struct Overdue {
    #[serde(serialize_with = "LaunchQueue::save::<_, { 512 << 10 }>")]
    queue: LaunchQueue,
    /// The serial before which it is not sifted again: as many launches on as the last time left.
    next_sift: u64,
}

/// The words of the launch with this serial.
#[inline(always)]
fn find<'a>(
    recent: &'a mut LaunchQueue,
    overdue: &'a mut [Overdue; 2],
    serial: u64,
) -> Option<&'a mut [u64]> {
    (recent.find(serial)).or_else(|| find_overdue(overdue, serial))
}

#[inline(never)]
fn find_overdue(overdue: &mut [Overdue; 2], serial: u64) -> Option<&mut [u64]> {
    (overdue.iter_mut()).find_map(|overdue| overdue.queue.find(serial))
}

impl LaunchTable {
    pub(super) fn new(first_flow: u64) -> Self {
        Self {
            recent: LaunchQueue::default(),
            overdue: Default::default(),
            max_overdue_bytes: MAX_OVERDUE_BYTES,
            index: Index::default(),
            first_flow,
            serial: 0,
            last_claimed: Vec::new(),
            missing: Missing::default(),
            has_stray_work: false,
            evicted: 0,
            abandoned: Vec::new(),
        }
    }

    /// Adds a launch, and returns its serial.
    #[inline(always)]
    pub(super) fn add(&mut self, launch: NewLaunch<'_>) -> u64 {
        if self.recent.len() >= RECENT + PAGE_LAUNCHES {
            self.age_oldest();
        }
        self.serial += 1;
        let serial = self.serial;
        self.index.note(launch.correlation, serial);
        launch.append_to(serial, self.recent.push(serial));
        serial
    }

    pub(super) fn flow(&self, serial: u64) -> FlowId {
        FlowId(self.first_flow.wrapping_add(serial))
    }

    #[inline(always)]
    fn find(&mut self, serial: u64) -> Option<&mut [u64]> {
        find(&mut self.recent, &mut self.overdue, serial)
    }

    #[inline(always)]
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

    /// The launch has failed, and owes nothing. Gives its ranges, if they were waiting for its work.
    pub(super) fn withdraw(&mut self, serial: u64) -> Option<RangeSet> {
        let words = self.find(serial)?;
        let launch = Launch::of(words)?;
        let waiting = launch.owes_work().then(|| launch.ranges());
        LaunchMut::of(words)?.withdraw();
        waiting
    }

    /// Gives a launch further arguments for its work. RCCL tells them just after it, so an older
    /// launch is not looked for.
    pub(super) fn add_args(&mut self, correlation: u64, label: RawLabel<'_>) {
        let overdue = self.overdue.each_ref().map(|overdue| &overdue.queue);
        if let Some(serial) = (self.index).find(correlation, self.serial, &mut self.recent, overdue)
        {
            let mut words = Vec::new();
            label.append_inherited_args(&mut words);
            self.recent.extend(serial, &words);
        }
    }

    /// Claims the launch for a piece of work, until [`LaunchTable::release`]. Gives its serial,
    /// and whether this is its first work.
    #[inline]
    pub(super) fn claim(&mut self, correlation: u64) -> Option<(u64, Launch<'_>, bool)> {
        let now = self.serial;
        let overdue = self.overdue.each_ref().map(|overdue| &overdue.queue);
        let serial = (self.index).find(correlation, now, &mut self.recent, overdue)?;
        let words = find(&mut self.recent, &mut self.overdue, serial)?;
        if let Some(stream) = Launch::of(words)?.stream_number() {
            let stream = stream as usize;
            self.last_claimed
                .resize(self.last_claimed.len().max(stream + 1), 0);
            self.last_claimed[stream] = self.last_claimed[stream].max(serial);
        }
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

    pub(super) fn all(&self) -> impl Iterator<Item = Launch<'_>> {
        let overdue = self.overdue.iter().map(|overdue| &overdue.queue);
        (overdue.chain([&self.recent])).flat_map(|queue| queue.since(0))
    }

    fn queues(&mut self) -> [&mut LaunchQueue; 3] {
        let [promised, others] = &mut self.overdue;
        [&mut promised.queue, &mut others.queue, &mut self.recent]
    }

    pub(super) fn forget_emitted(&mut self) {
        for queue in self.queues() {
            queue.change_all(|launch| launch.leave_trace_if_emitted());
        }
    }

    /// Ends the table, and lists the launches whose promised work never came.
    pub(super) fn take_missing(&mut self, names: &impl Names) -> Vec<MissingWork> {
        for queue in self.queues().map(std::mem::take) {
            for launch in queue.since(0).filter(|launch| launch.owes_work()) {
                (self.missing).count(launch.inherited_args(), launch.stream_number(), names);
            }
            // Work without a launch may have been theirs.
            if self.has_stray_work {
                self.evicted += queue.unsaved.total();
            } else {
                self.missing.add_unsaved(&queue.unsaved, names);
            }
        }
        self.missing.take()
    }

    #[inline(always)]
    fn is_done_with(&self, launch: Launch<'_>) -> bool {
        let grace = if launch.is_open_ended() { RECENT } else { 0 };
        (launch.last_work()).is_some_and(|then| self.serial.wrapping_sub(then) >= grace as u64)
            && !launch.is_held()
            && launch.returned().is_some()
    }

    /// A stream's work comes in order, so a launch expects some until a later one has had work.
    fn expects_work(&self, launch: Launch<'_>) -> bool {
        let last_claimed = (launch.stream_number())
            .and_then(|stream| self.last_claimed.get(stream as usize).copied());
        launch.owes_work()
            || !launch.is_open_ended()
            || launch.is_held()
            || last_claimed.is_some_and(|last| (1..=launch.serial()).contains(&last))
    }

    #[inline(never)]
    fn age_oldest(&mut self) {
        for (kind, first_sift) in FIRST_SIFT.into_iter().enumerate() {
            let overdue = &self.overdue[kind];
            if overdue.queue.len() >= first_sift && self.serial >= overdue.next_sift {
                self.sift(kind);
            }
        }
        self.evict_past_limit();

        let mut page = self.recent.pop_page().unwrap_or_default();
        // When the host runs far ahead of the device, a whole page still owes work, and moves as
        // one.
        if page.launches().all(Launch::owes_work) {
            page = (self.overdue[0].queue.push_page(page).err()).unwrap_or_default();
        }
        for launch in page.launches() {
            if self.is_done_with(launch) {
                self.forget(launch);
            } else {
                let queue = &mut self.overdue[usize::from(launch.is_open_ended())].queue;
                launch.append_to(queue.push(launch.serial()));
            }
        }
    }

    /// Drops the overdue launches that are done with, and the oldest of those that expect no work.
    #[inline(never)]
    fn sift(&mut self, kind: usize) {
        let mut old = std::mem::take(&mut self.overdue[kind].queue);
        self.overdue[kind].queue.unsaved = std::mem::take(&mut old.unsaved);
        let mut newer = old.len();
        while let Some(page) = old.pop_page() {
            newer = newer.saturating_sub(PAGE_LAUNCHES);
            let is_old = newer >= FIRST_SIFT[kind] / 2;
            for launch in page.launches() {
                if self.is_done_with(launch) || (is_old && !self.expects_work(launch)) {
                    self.forget(launch);
                } else {
                    launch.append_to(self.overdue[kind].queue.push(launch.serial()));
                }
            }
        }
        self.overdue[kind].next_sift = self.serial + self.overdue[kind].queue.len() as u64;
    }

    fn evict_past_limit(&mut self) {
        loop {
            let bytes = self.overdue.each_ref().map(|overdue| overdue.queue.bytes());
            if bytes[0] + bytes[1] <= self.max_overdue_bytes {
                return;
            }
            let larger = &mut self.overdue[usize::from(bytes[1] > bytes[0])].queue;
            for launch in larger.pop_page().unwrap_or_default().launches() {
                self.evicted +=
                    u64::from(launch.last_work().is_none() && self.expects_work(launch));
                self.forget(launch);
            }
        }
    }

    #[inline(always)]
    fn forget(&mut self, launch: Launch<'_>) {
        self.index.forget(launch);
        if launch.last_work().is_none() && launch.range_count() > 0 {
            (self.abandoned).push((launch.ranges(), launch.promises_work()));
        }
    }
}
