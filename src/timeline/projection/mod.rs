//! Draws a marker range on each device, over the work that was launched inside it.

mod helpers;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize, Serializer};
use smallvec::SmallVec;

pub(super) use helpers::ThreadRanges;
use helpers::{Helpers, PendingLaunches};

use super::arrows::{Launch, LaunchTable, RangeSet};
use super::tracks::{TrackKey, Tracks};
use super::{Emit, EventOutput};
use crate::event::nvtx::{self, SuffixArguments};
use crate::event::{Argument, Event, Slice, category};
use crate::spool::record::{Launches, MAX_PROJECTED_DEPTH, Names, RawLabel, StoredLabel};

/// A range that has closed waits this long for more of a graph's kernels.
const QUIET_NANOS: u64 = 1_000_000_000;
/// It waits this long for a launch that may bring no work, if it has other work to show.
const PATIENCE_NANOS: u64 = 10_000_000_000;
/// From this many ranges on, those whose work is all in go at once.
const FIRST_CROWD: usize = 8192;
/// What the ranges may take. Past it, the oldest that have closed are evicted.
const MAX_BYTES: usize = 64 << 20;
/// A checkpoint takes the oldest ranges, up to about this much of that.
const MAX_SAVED_BYTES: usize = 1 << 20;

/// For a roctx range of PyTorch's `emit_nvtx()`, the name that it is shown with, and its arguments.
pub(super) fn split_range_name<'a>(
    category: &str,
    name: &'a str,
) -> Option<(&'a str, SuffixArguments<'a>)> {
    (category == category::MARKER_API).then(|| nvtx::split_suffixes(name))?
}

/// A stretch of one device's time.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct DeviceSpan {
    pub(super) device: u16,
    pub(super) start: u64,
    pub(super) end: u64,
}

/// For each device, from its first work to its last.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Extent(SmallVec<[DeviceSpan; 1]>);

impl Extent {
    #[inline]
    pub(super) fn cover(&mut self, work: DeviceSpan) {
        match self.0.iter_mut().find(|span| span.device == work.device) {
            Some(span) => {
                span.start = span.start.min(work.start);
                span.end = span.end.max(work.end);
            }
            None => self.0.push(work),
        }
    }

    /// Emits a slice on each device, on the track that `track` gives for it.
    pub(super) fn draw(
        &self,
        (category, name, args): (&str, &str, &[Argument<'_>]),
        track: impl Fn(u16) -> TrackKey,
        tracks: &mut Tracks,
        out: &mut impl Emit,
    ) {
        for &DeviceSpan { device, start, end } in &self.0 {
            let row = tracks.get(track(device), out);
            out.emit(Event::Slice(&Slice {
                track: row.id(),
                lane: row.lanes.place(start, end),
                category,
                name,
                start,
                duration: end - start,
                args,
                flow_out: None,
                flow_in: None,
            }));
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Projection {
    label: StoredLabel,
    /// Among the ranges of its thread.
    depth: u8,
    /// How many rows the ranges of another thread take above it.
    depth_offset: u8,
    /// Its thread, unless that is a helper.
    owner: Option<u32>,
    /// Any thread may end it, and it need not nest.
    is_detached: bool,
    /// It has ended since the last check.
    has_just_closed: bool,
    /// When the range itself began.
    start: u64,
    /// When the range itself ended.
    closed: Option<u64>,
    /// Launches that owe work, and work that is not yet emitted.
    awaited: u32,
    /// Launches that promised nothing, and have had no work yet.
    hoped_for: u32,
    /// It has a launch that may bring many pieces of work.
    is_open_ended: bool,
    last_news: u64,
    extent: Extent,
}

impl Projection {
    /// With the map's spare room.
    fn bytes(&self) -> usize {
        2 * size_of::<Self>() + self.label.heap_bytes()
    }

    fn is_open_until(&self, time: u64) -> bool {
        self.closed.is_none_or(|closed| time < closed)
    }

    fn cover(&mut self, work: DeviceSpan, now: u64) {
        self.last_news = now;
        self.extent.cover(work);
    }

    fn awaits_work(&self, of_helpers: &PendingLaunches) -> bool {
        self.awaited > 0 || of_helpers.are_awaited_by(self)
    }

    fn hopes_for_work(&self, of_helpers: &PendingLaunches) -> bool {
        self.hoped_for > 0 || of_helpers.are_hoped_for_by(self)
    }

    fn is_due(&self, now: u64, is_crowded: bool, of_helpers: &PendingLaunches) -> bool {
        let quiet_for = now.saturating_sub(self.last_news);
        let has_all = if self.hopes_for_work(of_helpers) {
            !self.extent.0.is_empty() && quiet_for >= PATIENCE_NANOS
        } else {
            quiet_for >= QUIET_NANOS || (is_crowded && !self.is_open_ended)
        };
        self.closed.is_some() && has_all && !self.awaits_work(of_helpers)
    }
}

#[derive(Default, Deserialize)]
pub(super) struct Projections {
    ranges: BTreeMap<u32, Projection>,
    bytes: usize,
    next_id: u32,
    next_check: u64,
    /// How many were left after the last check.
    checked_to: usize,
    /// Ranges that were given up before all their work had come.
    pub(super) evicted: u64,
    helpers: Helpers,
}

impl Serialize for Projections {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut bytes = 0;
        let fits = |(_, range): &(&u32, &Projection)| {
            let fits = bytes < MAX_SAVED_BYTES;
            bytes += if fits { range.bytes() } else { 0 };
            fits
        };
        // A list of pairs is stored as a map is.
        let saved: Vec<_> = self.ranges.iter().take_while(fits).collect();
        let evicted = self.evicted + (self.ranges.len() - saved.len()) as u64;
        (
            saved,
            bytes,
            self.next_id,
            self.next_check,
            self.checked_to,
            evicted,
            &self.helpers,
        )
            .serialize(serializer)
    }
}

impl Projections {
    pub(super) fn open(
        &mut self,
        label: RawLabel<'_>,
        start: u64,
        thread: &ThreadRanges,
    ) -> Option<u32> {
        let depth = thread.open.len();
        if depth >= MAX_PROJECTED_DEPTH {
            return None;
        }
        if self.bytes >= 2 * MAX_BYTES {
            self.evicted += 1;
            return None;
        }
        self.next_id = self.next_id.wrapping_add(1);
        let range = Projection {
            label: label.store(),
            depth: depth as u8,
            depth_offset: 0,
            owner: thread.owner(),
            is_detached: false,
            has_just_closed: false,
            start,
            closed: None,
            awaited: 0,
            hoped_for: 0,
            is_open_ended: false,
            last_news: 0,
            extent: Extent::default(),
        };
        if range.owner.is_some() {
            self.helpers.note_owned_range(start);
        }
        self.bytes += range.bytes();
        self.ranges.insert(self.next_id, range);
        Some(self.next_id)
    }

    pub(super) fn detach(&mut self, id: u32) {
        self.update(&[id], |range| range.is_detached = true);
    }

    /// Drops the ranges that had ended by this time.
    pub(super) fn keep_open(&self, ids: &mut RangeSet, time: u64) {
        let is_open = |range: &Projection| range.is_open_until(time);
        ids.retain(|id| self.ranges.get(id).is_some_and(is_open));
    }

    pub(super) fn close(&mut self, id: u32, time: u64, now: u64) {
        self.update(&[id], |range| {
            range.closed = Some(time);
            range.has_just_closed = true;
            range.last_news = now;
        });
    }

    #[inline(always)]
    fn update(&mut self, ids: &[u32], change: impl Fn(&mut Projection)) {
        for id in ids {
            self.ranges.entry(*id).and_modify(&change);
        }
    }

    #[inline(always)]
    pub(super) fn launched(&mut self, ids: &[u32], launches: Launches) {
        let is_promised = launches.is_promise();
        self.update(ids, |range| {
            range.awaited += u32::from(is_promised);
            range.hoped_for += u32::from(!is_promised);
            range.is_open_ended |= launches != Launches::Surely;
        });
    }

    #[inline(always)]
    pub(super) fn helper_launched(&mut self, time: u64) {
        self.helpers.note_launch(time);
    }

    /// A launch has had its first work, or will have none.
    pub(super) fn settled(&mut self, ids: &[u32], was_promised: bool) {
        self.update(ids, |range| {
            range.awaited = range.awaited.saturating_sub(was_promised.into());
            range.hoped_for = range.hoped_for.saturating_sub((!was_promised).into());
        });
    }

    pub(super) fn work_arrived(&mut self, ids: &[u32]) {
        self.update(ids, |range| range.awaited += 1);
    }

    #[inline]
    pub(super) fn work_emitted(&mut self, launch: Launch<'_>, work: DeviceSpan, now: u64) {
        if launch.range_count() > 0 {
            self.update(&launch.ranges(), |range| {
                range.awaited = range.awaited.saturating_sub(1);
                range.cover(work, now);
            });
        }
        if self.helpers.are_at_work() && self.helpers.note_work(launch, work) {
            self.helpers.hand_over(&mut self.ranges, now);
        }
    }

    pub(super) fn is_crowded(&self) -> bool {
        self.ranges.len() > FIRST_CROWD.max(2 * self.checked_to) || self.bytes > MAX_BYTES
    }

    pub(super) fn emit_due<N: Names, E: Emit>(
        &mut self,
        now: u64,
        launches: &LaunchTable,
        tracks: &mut Tracks,
        out: &mut EventOutput<'_, N, E>,
    ) {
        if now < self.next_check && !self.is_crowded() {
            return;
        }
        self.next_check = now + QUIET_NANOS / 4;
        let is_crowded = self.ranges.len() > FIRST_CROWD;
        self.helpers.hand_over(&mut self.ranges, now);
        let pending = self.helpers.pending(launches);
        let has_helpers = self.helpers.are_at_work();
        self.emit_where(tracks, out, |range| {
            // A helper's launches inside it may be unread yet.
            let is_spared = std::mem::take(&mut range.has_just_closed) && has_helpers;
            !is_spared && range.is_due(now, is_crowded, &pending)
        });
        // A quarter goes, so that the next time is far off.
        if self.bytes > MAX_BYTES {
            let mut excess = self.bytes - MAX_BYTES * 3 / 4;
            let mut evicted = 0;
            self.emit_where(tracks, out, |range| {
                let goes = excess > 0 && range.closed.is_some();
                if goes {
                    excess = excess.saturating_sub(range.bytes());
                    evicted +=
                        u64::from(range.awaits_work(&pending) || range.hopes_for_work(&pending));
                }
                goes
            });
            self.evicted += evicted;
        }
        self.checked_to = self.ranges.len();
    }

    pub(super) fn emit_all<N: Names, E: Emit>(
        &mut self,
        now: u64,
        tracks: &mut Tracks,
        out: &mut EventOutput<'_, N, E>,
    ) {
        self.helpers.hand_over(&mut self.ranges, now);
        self.emit_where(tracks, out, |_| true);
    }

    fn emit_where<N: Names, E: Emit>(
        &mut self,
        tracks: &mut Tracks,
        out: &mut EventOutput<'_, N, E>,
        mut goes: impl FnMut(&mut Projection) -> bool,
    ) {
        for (_, range) in self.ranges.extract_if(.., |_, range| goes(range)) {
            self.bytes = self.bytes.saturating_sub(range.bytes());
            let (category, name, _) = range.label.raw().decode(out.names);
            let name = split_range_name(category, name).map_or(name, |(operator, _)| operator);
            let depth = range.depth.saturating_add(range.depth_offset);
            let track = |device| TrackKey::Projection { device, depth };
            let label = (category::MARKER_PROJECTION, name, &[][..]);
            range.extent.draw(label, track, tracks, out.sink);
        }
    }
}
