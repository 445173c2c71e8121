//! Work that one thread launches inside the range of another, as PyTorch's autograd thread does
//! during `backward()`.
//!
//! A thread with no ranges of its own is a helper. Its launch belongs to the ranges that are open
//! at that time, if they are all of one thread. Threads are read out of order, so this is decided
//! only after the launch's work has been emitted. By then all that came before it has been read.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::ops::Range;

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use super::{DeviceSpan, Projection};
use crate::event::nvtx;
use crate::timeline::arrows::{Launch, LaunchTable, RangeSet};

/// Work is given to its ranges in batches of up to this many, as each batch visits every range.
const MAX_BATCH: usize = 4096;
/// PyTorch calls its autograd threads this, and a number.
const AUTOGRAD_THREAD: &str = "pt_autograd_";

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
enum Role {
    /// It has had no range so far.
    #[default]
    Helper,
    /// It has ranges, but they are parts of another thread's `backward()`.
    Autograd,
    /// It works for no other thread, also between its ranges.
    Owner,
}

/// What the projections need to know of one thread.
#[derive(Default, Serialize, Deserialize)]
pub(in crate::timeline) struct ThreadRanges {
    tid: u32,
    role: Role,
    /// Outermost first.
    pub(in crate::timeline) open: RangeSet,
}

impl ThreadRanges {
    /// The main thread is no helper, or a data loader's range would get the whole program's work.
    pub(in crate::timeline) fn new(tid: u32, is_main: bool) -> Self {
        Self {
            tid,
            role: if is_main { Role::Owner } else { Role::Helper },
            open: RangeSet::new(),
        }
    }

    /// The thread's id, if its launches may belong to another's ranges.
    #[inline(always)]
    pub(in crate::timeline) fn helper(&self) -> Option<NonZeroU32> {
        NonZeroU32::new(self.tid).filter(|_| self.role != Role::Owner)
    }

    /// The thread's id, if its ranges may take another's launches.
    pub(super) fn owner(&self) -> Option<u32> {
        (self.role == Role::Owner).then_some(self.tid)
    }

    pub(in crate::timeline) fn note_thread_name(&mut self, name: &str) {
        if name.starts_with(AUTOGRAD_THREAD) {
            self.role = Role::Autograd;
        }
    }

    /// The thread's first range decides what it is.
    pub(in crate::timeline) fn note_range<'a>(&mut self, name: impl FnOnce() -> &'a str) {
        if self.role == Role::Helper {
            self.role = if nvtx::is_of_backward_pass(name()) {
                Role::Autograd
            } else {
                Role::Owner
            };
        }
    }
}

/// Emitted work of a helper, which has yet to be given to the ranges around its launch.
#[derive(Serialize, Deserialize)]
struct HelperWork {
    launched: u64,
    thread: u32,
    span: DeviceSpan,
    is_open_ended: bool,
    /// The helper's own ranges around the launch.
    ranges: RangeSet,
}

/// The ranges of other threads that were open at one launch.
#[derive(Clone, Copy, Default)]
struct Candidates {
    owner: Option<u32>,
    has_rival_owners: bool,
    /// How many of them need not nest. Two may be the requests of a dispatcher.
    detached: u8,
    /// The first depth below those that take the launch.
    free_depth: u8,
}

impl Candidates {
    fn add(&mut self, range: &Projection) {
        self.has_rival_owners |= self.owner.is_some() && self.owner != range.owner;
        self.owner = range.owner;
        self.detached = self.detached.saturating_add(range.is_detached.into());
    }

    fn is_clear_for(&self, range: &Projection) -> bool {
        !self.has_rival_owners && (!range.is_detached || self.detached == 1)
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Helpers {
    /// When the first range of an owner began.
    first_range: Option<u64>,
    /// When a helper last launched.
    last_launch: u64,
    work: Vec<HelperWork>,
}

impl Helpers {
    /// False as long as no launch can belong to another thread's range, as with a single thread.
    #[inline(always)]
    pub(super) fn are_at_work(&self) -> bool {
        self.first_range
            .is_some_and(|first| first <= self.last_launch)
    }

    pub(super) fn note_owned_range(&mut self, start: u64) {
        self.first_range = Some(self.first_range.map_or(start, |first| first.min(start)));
    }

    #[inline(always)]
    pub(super) fn note_launch(&mut self, time: u64) {
        self.last_launch = self.last_launch.max(time);
    }

    /// Returns whether the batch is full.
    pub(super) fn note_work(&mut self, launch: Launch<'_>, span: DeviceSpan) -> bool {
        self.work.extend(launch.helper().map(|thread| HelperWork {
            launched: launch.began(),
            thread: thread.get(),
            span,
            is_open_ended: launch.is_open_ended(),
            ranges: launch.ranges(),
        }));
        self.work.len() >= MAX_BATCH
    }

    /// Gives the batch to the ranges that it was launched in.
    pub(super) fn hand_over(&mut self, ranges: &mut BTreeMap<u32, Projection>, now: u64) {
        if self.work.is_empty() {
            return;
        }
        let mut batch = std::mem::take(&mut self.work);
        // A worker may launch before its first range.
        let owners: FxHashSet<_> = ranges.values().filter_map(|range| range.owner).collect();
        batch.retain(|work| !owners.contains(&work.thread));
        batch.sort_by_key(|work| work.launched);
        let times: Vec<_> = batch.iter().map(|work| work.launched).collect();

        let mut candidates = vec![Candidates::default(); batch.len()];
        for range in ranges.values() {
            for candidates in &mut candidates[inside(range, &times)] {
                candidates.add(range);
            }
        }
        for range in ranges.values_mut() {
            for index in inside(range, &times) {
                let (work, candidates) = (&batch[index], &mut candidates[index]);
                if candidates.is_clear_for(range) {
                    range.cover(work.span, now);
                    range.is_open_ended |= work.is_open_ended;
                    candidates.free_depth =
                        candidates.free_depth.max(range.depth.saturating_add(1));
                }
            }
        }
        for (work, candidates) in batch.iter().zip(candidates) {
            for &id in &work.ranges {
                ranges.entry(id).and_modify(|own| {
                    own.depth_offset = own.depth_offset.max(candidates.free_depth);
                });
            }
        }
    }

    pub(super) fn pending(&self, launches: &LaunchTable) -> PendingLaunches {
        let mut pending = PendingLaunches::default();
        if self.are_at_work() {
            for launch in launches.all().filter(|launch| launch.helper().is_some()) {
                if launch.is_held() || launch.owes_work() {
                    pending.awaited.push(launch.began());
                } else if launch.last_work().is_none() {
                    pending.hoped_for.push(launch.began());
                }
            }
            pending.awaited.sort();
            pending.hoped_for.sort();
        }
        pending
    }
}

/// When the helpers made those launches whose work is not all emitted, in order. The ranges around
/// them must stay, also the rival ones.
#[derive(Default)]
pub(super) struct PendingLaunches {
    awaited: Vec<u64>,
    /// They promised nothing, and have had no work yet.
    hoped_for: Vec<u64>,
}

impl PendingLaunches {
    pub(super) fn are_awaited_by(&self, range: &Projection) -> bool {
        !inside(range, &self.awaited).is_empty()
    }

    pub(super) fn are_hoped_for_by(&self, range: &Projection) -> bool {
        !inside(range, &self.hoped_for).is_empty()
    }
}

/// The indices of the helpers' sorted launch times that the range may take.
fn inside(range: &Projection, times: &[u64]) -> Range<usize> {
    if range.owner.is_none() {
        return 0..0;
    }
    let first = times.partition_point(|&time| time < range.start);
    first..first + times[first..].partition_point(|&time| range.is_open_until(time))
}
