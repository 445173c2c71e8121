//! The slices of each thread, nested on its track.
//!
//! Live slices, which have a begin and an end, nest by themselves and are emitted as they end.
//! Complete slices, which are recorded with both their times, may come in any order, so they are
//! sorted in batches and checked.
//! One that cannot nest keeps its times and goes to a side lane.

use std::cmp::Reverse;
use std::ops::Range;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::host_slice::{HostSlice, SliceEnd};
use super::lanes::Nest;
use super::projection::ThreadRanges;
use super::tracks::{TrackKey, Tracks};
use super::{Common, Emit, EventOutput};
use crate::event::TrackId;
use crate::spool::record::{
    Links, Names, RawLabel, RawRecord, RecordKind, Records, SliceKey, StoredLabel, Time,
};

/// Complete slices wait this long for the ones around them.
const SORT_NANOS: u64 = 300_000_000;
/// What they may take meanwhile, over all threads.
const MAX_COMPLETE_BYTES: usize = 1 << 20;
/// With this many threads, those that have recorded nothing themselves are closed.
const MAX_THREADS: usize = 4096;

#[derive(Serialize, Deserialize)]
struct Open {
    slice: HostSlice,
    label: StoredLabel,
    key: SliceKey,
    /// If it ends before this, it cuts through a slice that is already on the track.
    must_reach: u64,
}

#[derive(Serialize, Deserialize)]
struct CompleteSlice {
    slice: HostSlice,
    end: u64,
    label: StoredLabel,
    is_instant: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct ThreadSlices {
    tid: u32,
    track: Option<TrackId>,
    /// Outermost first.
    open: Vec<Open>,
    last_begin: u64,
    last_time: u64,
    nest: Nest,
    complete: Vec<CompleteSlice>,
    /// The latest end of a complete slice on the track.
    complete_until: u64,
    pub(super) ranges: ThreadRanges,
    /// If not, only other threads have told of it, and so its exit will go unseen.
    has_recorded: bool,
}

impl ThreadSlices {
    /// It is one of RCCL's. That is known before its first slice.
    pub(super) fn fold(&mut self, tracks: &mut Tracks, out: &mut impl Emit) {
        self.track = Some(tracks.fold_thread(self.tid, out));
    }

    /// Takes records as long as they are slices of this thread, and returns the first that is not.
    pub(super) fn feed<'a, N: Names, E: Emit>(
        &mut self,
        records: &mut Records<'a>,
        complete_bytes: &mut usize,
        common: &mut Common,
        out: &mut EventOutput<'_, N, E>,
    ) -> Option<RawRecord<'a>> {
        loop {
            self.feed_leaves(records, common, out);
            let RawRecord { kind, label } = records.next()?;
            let (start, end, links, is_instant) = match kind {
                RecordKind::Begin { ticks, links } => {
                    let start = self.begin_time(common.host_clock.nanos(ticks));
                    let slice =
                        HostSlice::begin(start, links, label, &mut self.ranges, common, out.names);
                    self.open.push(Open {
                        slice,
                        label: label.store(),
                        key: SliceKey::of(ticks),
                        must_reach: if start < self.complete_until {
                            u64::MAX
                        } else {
                            0
                        },
                    });
                    continue;
                }
                RecordKind::End { ticks, key } => {
                    if let Some(index) = self.open.iter().rposition(|open| open.key == key) {
                        let end = common.host_clock.nanos(ticks);
                        self.open[index]
                            .slice
                            .check_result(label, common, out.names);
                        self.close(index, end, SliceEnd::WithArgs(label), common, out);
                    }
                    continue;
                }
                RecordKind::Instant {
                    time: Time::Ticks(ticks),
                    links,
                } => {
                    let time = self.begin_time(common.host_clock.nanos(ticks));
                    let slice =
                        HostSlice::begin(time, links, label, &mut self.ranges, common, out.names);
                    slice.returned(time, common);
                    let row = self.row(time, time, time >= self.complete_until, common, out.sink);
                    slice.emit(row, time, label, SliceEnd::Instant, common, out);
                    continue;
                }
                RecordKind::Instant {
                    time: Time::Nanos(time),
                    links,
                } => (time, time, links, true),
                RecordKind::Complete { start, end, links } => {
                    (start.min(end), start.max(end), links, false)
                }
                _ => return Some(RawRecord { kind, label }),
            };
            let slice = HostSlice::begin(start, links, label, &mut self.ranges, common, out.names);
            *complete_bytes += self.hold(slice, end, label, is_instant, common);
        }
    }

    /// Keeps a complete slice until it is placed, and gives the bytes that it takes.
    fn hold(
        &mut self,
        slice: HostSlice,
        end: u64,
        label: RawLabel<'_>,
        is_instant: bool,
        common: &mut Common,
    ) -> usize {
        slice.returned(end, common);
        let label = label.store();
        let bytes = size_of::<CompleteSlice>() + label.heap_bytes();
        self.complete.push(CompleteSlice {
            slice,
            end,
            label,
            is_instant,
        });
        bytes
    }

    pub(super) fn set_launch(&mut self, key: SliceKey, id: Option<u64>, common: &mut Common) {
        if let Some(open) = self.open.iter_mut().rfind(|open| open.key == key) {
            (open.slice).set_launch(id, open.label.raw(), &mut self.ranges, common);
        }
    }

    /// Leaves need not be stored. They have a loop of their own, which is small enough to be fast.
    #[inline(never)]
    fn feed_leaves<N: Names, E: Emit>(
        &mut self,
        records: &mut Records<'_>,
        common: &mut Common,
        out: &mut EventOutput<'_, N, E>,
    ) {
        while let Some(leaf) = records.take_leaf() {
            let start = self.begin_time(common.host_clock.nanos(leaf.began));
            let end = self.end_time(common.host_clock.nanos(leaf.ended));
            let label = leaf.label;
            let ranges = &mut self.ranges;
            let slice = HostSlice::begin(start, leaf.links, label, ranges, common, out.names);
            slice.returned(end, common);
            let row = self.row(start, end, start >= self.complete_until, common, out.sink);
            slice.emit(row, end, label, SliceEnd::Plain, common, out);
        }
    }

    /// A slice is written after those inside it, so it must begin strictly before them.
    #[inline(always)]
    fn begin_time(&mut self, nanos: u64) -> u64 {
        self.last_begin = self.end_time(nanos.max(self.last_begin.saturating_add(1)));
        self.last_begin
    }

    #[inline(always)]
    fn end_time(&mut self, nanos: u64) -> u64 {
        self.last_time = self.last_time.max(nanos);
        self.last_time
    }

    #[inline(always)]
    fn row(
        &mut self,
        start: u64,
        end: u64,
        nests: bool,
        common: &mut Common,
        out: &mut impl Emit,
    ) -> (TrackId, u32) {
        if nests && let Some(track) = self.track {
            self.nest.add(start, end);
            return (track, 0);
        }
        self.first_or_side_row(start, end, nests, common, out)
    }

    #[cold]
    fn first_or_side_row(
        &mut self,
        start: u64,
        end: u64,
        nests: bool,
        common: &mut Common,
        out: &mut impl Emit,
    ) -> (TrackId, u32) {
        let row = common.tracks.get(TrackKey::Thread(self.tid), out);
        self.track = Some(row.id());
        if nests {
            self.nest.add(start, end);
        }
        (
            row.id(),
            if nests {
                0
            } else {
                1 + row.lanes.place(start, end)
            },
        )
    }

    fn close<N: Names, E: Emit>(
        &mut self,
        index: usize,
        end: u64,
        ending: SliceEnd<'_>,
        common: &mut Common,
        out: &mut EventOutput<'_, N, E>,
    ) {
        let end = self.end_time(end);
        let is_innermost = index + 1 == self.open.len();
        let Open {
            slice,
            label,
            must_reach,
            ..
        } = self.open.remove(index);
        // A call that never returned has not waited for anything.
        if !matches!(ending, SliceEnd::Unfinished) {
            slice.returned(end, common);
        }
        let row = self.row(
            slice.start,
            end,
            is_innermost && end >= must_reach,
            common,
            out.sink,
        );
        slice.emit(row, end, label.raw(), ending, common, out);
    }

    fn place_complete<N: Names, E: Emit>(
        &mut self,
        common: &mut Common,
        out: &mut EventOutput<'_, N, E>,
    ) {
        let mut complete = std::mem::take(&mut self.complete);
        complete.sort_by_key(|complete| (complete.slice.start, Reverse(complete.end)));
        for CompleteSlice {
            slice,
            end,
            label,
            is_instant,
        } in complete
        {
            let start = slice.start;
            let is_before = |open: &Open| end <= open.slice.start && start != open.slice.start;
            let nests = self.nest.admits(start, end)
                && self
                    .open
                    .iter()
                    .all(|open| is_before(open) || open.slice.start < start);
            if nests {
                self.complete_until = self.complete_until.max(end);
                for open in self.open.iter_mut().filter(|open| open.slice.start < start) {
                    open.must_reach = open.must_reach.max(end.max(start.saturating_add(1)));
                }
            }
            let row = self.row(start, end, nests, common, out.sink);
            let ending = if is_instant {
                SliceEnd::Instant
            } else {
                SliceEnd::Plain
            };
            slice.emit(row, end, label.raw(), ending, common, out);
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Threads {
    pid: u32,
    threads: FxHashMap<u32, ThreadSlices>,
    complete_bytes: usize,
    /// When the oldest of the complete slices was first seen waiting.
    complete_since: Option<u64>,
}

impl Threads {
    pub(super) fn new(pid: u32) -> Self {
        Self {
            pid,
            ..Self::default()
        }
    }

    pub(super) fn get(&mut self, tid: u32) -> &mut ThreadSlices {
        self.threads.entry(tid).or_insert_with(|| ThreadSlices {
            tid,
            ranges: ThreadRanges::new(tid, tid == self.pid),
            ..ThreadSlices::default()
        })
    }

    /// As [`ThreadSlices::feed`].
    pub(super) fn feed<'a, N: Names, E: Emit>(
        &mut self,
        tid: u32,
        records: &mut Records<'a>,
        common: &mut Common,
        out: &mut EventOutput<'_, N, E>,
    ) -> Option<RawRecord<'a>> {
        let mut complete_bytes = self.complete_bytes;
        let thread = self.get(tid);
        thread.has_recorded = true;
        let other = thread.feed(records, &mut complete_bytes, common, out);
        self.complete_bytes = complete_bytes;
        if complete_bytes > MAX_COMPLETE_BYTES {
            self.place_all(common, out);
        }
        other
    }

    /// A thread that another one tells of.
    pub(super) fn get_other<N: Names, E: Emit>(
        &mut self,
        tid: u32,
        common: &mut Common,
        out: &mut EventOutput<'_, N, E>,
    ) -> &mut ThreadSlices {
        if self.threads.len() >= MAX_THREADS && !self.threads.contains_key(&tid) {
            for tid in self.tids_where(|thread| !thread.has_recorded) {
                self.close(tid, common.now, common, out);
            }
        }
        self.get(tid)
    }

    /// Takes a complete slice that another thread has recorded for this one.
    pub(super) fn add_complete<N: Names, E: Emit>(
        &mut self,
        tid: u32,
        time: Range<u64>,
        links: Links,
        label: RawLabel<'_>,
        common: &mut Common,
        out: &mut EventOutput<'_, N, E>,
    ) {
        // The ranges that its thread has open by now need not be those around it.
        let no_ranges = &mut ThreadRanges::new(tid, true);
        let slice = HostSlice::begin(time.start, links, label, no_ranges, common, out.names);
        let thread = self.get_other(tid, common, out);
        self.complete_bytes += thread.hold(slice, time.end, label, false, common);
    }

    /// In a fixed order, so that equal records give equal traces.
    fn tids_where(&self, wanted: impl Fn(&ThreadSlices) -> bool) -> Vec<u32> {
        let mut tids: Vec<_> = self
            .threads
            .values()
            .filter(|thread| wanted(thread))
            .map(|thread| thread.tid)
            .collect();
        tids.sort_unstable();
        tids
    }

    pub(super) fn place_due<N: Names, E: Emit>(
        &mut self,
        common: &mut Common,
        out: &mut EventOutput<'_, N, E>,
    ) {
        if self.complete_bytes > 0
            && common.now
                >= self
                    .complete_since
                    .get_or_insert(common.now)
                    .saturating_add(SORT_NANOS)
        {
            self.place_all(common, out);
        }
    }

    pub(super) fn place_all<N: Names, E: Emit>(
        &mut self,
        common: &mut Common,
        out: &mut EventOutput<'_, N, E>,
    ) {
        for tid in self.tids_where(|thread| !thread.complete.is_empty()) {
            self.get(tid).place_complete(common, out);
        }
        self.complete_bytes = 0;
        self.complete_since = None;
    }

    /// A thread has exited. The ranges that it left open take no more work of other threads.
    pub(super) fn exit<N: Names, E: Emit>(
        &mut self,
        tid: u32,
        common: &mut Common,
        out: &mut EventOutput<'_, N, E>,
    ) {
        let thread = self.get(tid);
        let end = common.now.max(thread.last_time);
        for open in &thread.open {
            open.slice.close_projection(end, common);
        }
        self.close(tid, end, common, out);
    }

    /// Ends a thread. Its open slices end unfinished, at `now` or its last sign of life.
    fn close<N: Names, E: Emit>(
        &mut self,
        tid: u32,
        now: u64,
        common: &mut Common,
        out: &mut EventOutput<'_, N, E>,
    ) {
        if let Some(mut thread) = self.threads.remove(&tid) {
            thread.place_complete(common, out);
            for index in (0..thread.open.len()).rev() {
                thread.close(index, now, SliceEnd::Unfinished, common, out);
            }
        }
        common.tracks.close(&TrackKey::Thread(tid), out.sink);
    }

    pub(super) fn close_all<N: Names, E: Emit>(
        &mut self,
        now: u64,
        common: &mut Common,
        out: &mut EventOutput<'_, N, E>,
    ) {
        for tid in self.tids_where(|_| true) {
            self.close(tid, now, common, out);
        }
    }
}
