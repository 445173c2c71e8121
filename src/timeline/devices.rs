//! Device work: held for a moment, then corrected, joined to its launch and emitted.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::clock_map::ClockMap;
use super::skew::{Bounds, Skew};
use super::{Common, Emit, EventOutput, device_slice};
use crate::event::category;
use crate::spool::record::{ClockPair, Names, RawLabel, StoredLabel, Work};

/// Work waits this long for the call that waited for it, which tells how early it really was.
const HOLD_NANOS: u64 = 300_000_000;
/// It leaves in batches at least this far apart, so that each has bounds to go by.
const BATCH_NANOS: u64 = 100_000_000;
/// Few enough that their launches are still among the recent ones, which are quick to find.
const MAX_HELD: usize = 4096;
const MAX_HELD_TEXT_BYTES: usize = 1 << 20;
/// One offset serves this much of a device's timeline.
const PIECE_NANOS: u64 = 200_000_000;
const IDLE_NANOS: u64 = 1_000_000;
/// No suspend is shorter.
const MIN_SLEEP_NANOS: u64 = 100_000_000;

/// The writer reads the spool in passes, which it may cut short.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Passes {
    current: u64,
    /// All that was recorded before this one has been read.
    last_whole: u64,
}

#[derive(Serialize, Deserialize)]
struct Held {
    work: Work,
    label: StoredLabel,
    arrived: u64,
    /// The serial of its launch, once that is known.
    launch: Option<u64>,
    /// Copy engines stamp their work on their own, and can be wrong on their own.
    is_copy: bool,
    /// The pass over the spool that brought it.
    pass: u64,
}

impl Held {
    /// Its launch was recorded before it, but by another thread, and so may be read after it.
    fn awaits_launch(&self, passes: Passes) -> bool {
        self.launch.is_none() && self.work.correlation.is_some() && self.pass >= passes.last_whole
    }

    /// HIP stamps a copy that the CPU did with `CLOCK_MONOTONIC`, which stands still in a suspend.
    fn add_time_asleep(&mut self, common: &mut Common) -> Option<()> {
        let asleep = common.time_asleep;
        let began = common.launches.get(self.launch?)?.began();
        let reported = common.host_clock.nanos(self.work.reported_ticks?);
        let [start, end] = [self.work.start, self.work.end].map(|time| time.saturating_add(asleep));
        if self.work.start.saturating_add(MIN_SLEEP_NANOS) < began
            && began <= start
            && end <= reported
        {
            self.work.start = start;
            self.work.end = end;
        }
        Some(())
    }

    #[inline(always)]
    fn find_launch(&mut self, common: &mut Common) {
        if self.launch.is_none()
            && let Some((serial, launch, first)) = self
                .work
                .correlation
                .and_then(|id| common.launches.claim(id))
        {
            self.launch = Some(serial);
            if launch.range_count() > 0 {
                let ranges = launch.ranges();
                common.projections.work_arrived(&ranges);
                if first {
                    common.projections.settled(&ranges, launch.promises_work());
                }
            }
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
struct DeviceClocks {
    clock: ClockMap,
    compute: Skew,
    copies: Skew,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Devices {
    correct_skew: bool,
    devices: FxHashMap<u16, DeviceClocks>,
    /// In order of arrival.
    held: VecDeque<Held>,
    held_text_bytes: usize,
    passes: Passes,
}

impl Devices {
    pub(super) fn new(correct_skew: bool) -> Self {
        Self {
            correct_skew,
            devices: FxHashMap::default(),
            held: VecDeque::new(),
            held_text_bytes: 0,
            passes: Passes::default(),
        }
    }

    pub(super) fn end_pass(&mut self, is_whole: bool) {
        if is_whole {
            self.passes.last_whole = self.passes.current;
        }
        self.passes.current += 1;
    }

    pub(super) fn clock_pair(&mut self, pair: ClockPair) {
        let clock = &mut self.devices.entry(pair.device).or_default().clock;
        clock.set_nominal_rate(pair.hertz);
        clock.add(pair.ticks, pair.nanos);
    }

    #[inline]
    pub(super) fn hold<N: Names, E: Emit>(
        &mut self,
        work: Work,
        label: RawLabel<'_>,
        common: &mut Common,
        out: &mut EventOutput<'_, N, E>,
    ) {
        if self.held.len() >= MAX_HELD || self.held_text_bytes >= MAX_HELD_TEXT_BYTES {
            self.make_room(common, out);
        }
        let is_copy = label.category(out.names) == category::MEMORY_COPY;
        let mut held = Held {
            work,
            label: label.store(),
            arrived: common.now,
            launch: None,
            is_copy,
            pass: self.passes.current,
        };
        held.find_launch(common);
        self.held_text_bytes += held.label.heap_bytes();
        self.held.push_back(held);
    }

    /// Emits the older half. Work that may yet find its launch stays, unless little else is held.
    #[inline(never)]
    fn make_room<N: Names, E: Emit>(
        &mut self,
        common: &mut Common,
        out: &mut EventOutput<'_, N, E>,
    ) {
        let is_crowded = |it: &Self| {
            it.held.len() > MAX_HELD * 3 / 4 || it.held_text_bytes > MAX_HELD_TEXT_BYTES * 3 / 4
        };
        self.release_if_ready(self.held.len().div_ceil(2), common, out);
        if is_crowded(self) {
            self.flush(common, out);
        }
        if is_crowded(self) {
            self.release(self.held.len().div_ceil(2), common, out);
        }
    }

    pub(super) fn release_due<N: Names, E: Emit>(
        &mut self,
        common: &mut Common,
        out: &mut EventOutput<'_, N, E>,
    ) {
        let age = |held: &Held| common.now.saturating_sub(held.arrived);
        if self
            .held
            .front()
            .is_some_and(|oldest| age(oldest) >= HOLD_NANOS + BATCH_NANOS)
        {
            let due = self.held.partition_point(|held| age(held) >= HOLD_NANOS);
            let overtaken = self.move_up_overtaken(due);
            self.release_if_ready(due + overtaken, common, out);
        }
    }

    /// Work can arrive after work that ran later. In a later batch it could get a larger offset,
    /// which would push it into that work. So it moves up behind the `due` oldest, and is counted.
    fn move_up_overtaken(&mut self, due: usize) -> usize {
        let passes = self.passes;
        let (oldest, newer) = self.held.make_contiguous().split_at_mut(due);
        let mut last_starts = FxHashMap::<u16, u64>::default();
        for Held { work, .. } in oldest {
            let last = last_starts.entry(work.queue.device).or_default();
            *last = work.start.max(*last);
        }
        let is_overtaken = |held: &Held| {
            let last = last_starts.get(&held.work.queue.device);
            last.is_some_and(|&start| held.work.end <= start) && !held.awaits_launch(passes)
        };
        newer.sort_by_key(|held| !is_overtaken(held));
        newer.partition_point(is_overtaken)
    }

    /// Emits all work but that whose launch may still be in the spool.
    pub(super) fn flush<N: Names, E: Emit>(
        &mut self,
        common: &mut Common,
        out: &mut EventOutput<'_, N, E>,
    ) {
        self.release_if_ready(self.held.len(), common, out);
    }

    fn release_if_ready<N: Names, E: Emit>(
        &mut self,
        count: usize,
        common: &mut Common,
        out: &mut EventOutput<'_, N, E>,
    ) {
        let passes = self.passes;
        let oldest = &mut self.held.make_contiguous()[..count];
        oldest.iter_mut().for_each(|held| held.find_launch(common));
        // The sort is stable, so what stays behind keeps its order.
        oldest.sort_by_key(|held| held.awaits_launch(passes));
        let ready = oldest.partition_point(|held| !held.awaits_launch(passes));
        self.release(ready, common, out);
    }

    pub(super) fn release_all<N: Names, E: Emit>(
        &mut self,
        common: &mut Common,
        out: &mut EventOutput<'_, N, E>,
    ) {
        self.release(self.held.len(), common, out);
    }

    /// Emits the `count` oldest.
    fn release<N: Names, E: Emit>(
        &mut self,
        count: usize,
        common: &mut Common,
        out: &mut EventOutput<'_, N, E>,
    ) {
        let batch = &mut self.held.make_contiguous()[..count];
        for held in &mut *batch {
            self.held_text_bytes = (self.held_text_bytes).saturating_sub(held.label.heap_bytes());
            held.find_launch(common);
            common.launches.has_stray_work |=
                held.launch.is_none() && held.work.correlation.is_some();
            let clock = &mut self
                .devices
                .entry(held.work.queue.device)
                .or_default()
                .clock;
            let start = clock.nanos(held.work.start);
            let end = clock.nanos(held.work.end);
            held.work.start = start.min(end);
            held.work.end = start.max(end);
            if held.is_copy && common.time_asleep >= MIN_SLEEP_NANOS {
                held.add_time_asleep(common);
            }
        }
        batch.sort_by_key(|held| (held.work.queue.device, held.work.start, held.work.end));

        let mut rest = &*batch;
        while let Some(first) = rest.first().map(|held| held.work) {
            let (piece, later) = rest.split_at(piece_length(first, rest));
            let device = self.devices.entry(first.queue.device).or_default();
            let are_copies_apart = self.correct_skew && device.settle(piece, common);
            for held in piece
                .iter()
                .filter(|held| held.launch.is_some() || !held.work.needs_launch)
            {
                let skew = if held.is_copy && are_copies_apart {
                    &mut device.copies
                } else {
                    &mut device.compute
                };
                let offset = skew.offset(held.work.start, held.work.end);
                let label = held.label.raw();
                device_slice::emit(&held.work, label, held.launch, offset, common, out);
            }
            rest = later;
        }
        self.held.drain(..count);
    }
}

/// How much of the sorted work shares an offset with the first. The piece ends where the device
/// was idle, as a change of offset shows least there.
fn piece_length(first: Work, sorted: &[Held]) -> usize {
    let mut busy_until = first.end;
    let belongs = |held: &&Held| {
        let work = held.work;
        let follows = work.start <= busy_until.saturating_add(IDLE_NANOS);
        busy_until = busy_until.max(work.end);
        work.queue.device == first.queue.device
            && (follows || work.start - first.start < PIECE_NANOS)
    };
    sorted.iter().take_while(belongs).count()
}

impl DeviceClocks {
    /// Returns whether the copies need an offset of their own.
    fn settle(&mut self, piece: &[Held], common: &mut Common) -> bool {
        let mut compute = Bounds::default();
        let mut copies = Bounds::default();
        let mut time = piece[0].work.start;
        // A runtime lends a neighbour's stamp to work that got none, so no length means no evidence.
        for held in piece.iter().filter(|held| held.work.start < held.work.end) {
            let bounds = if held.is_copy {
                &mut copies
            } else {
                &mut compute
            };
            let distance = |to: u64, from: u64| {
                (i128::from(to) - i128::from(from)).clamp(-1 << 62, 1 << 62) as i64
            };
            let launch = held.launch.and_then(|serial| common.launches.get(serial));
            let waited = launch.and_then(|launch| common.waits.deadline(launch, held.work.queue));
            let reported = held
                .work
                .reported_ticks
                .map(|ticks| common.host_clock.nanos(ticks));
            bounds.lower.extend(
                launch.map(|launch| distance(launch.began().saturating_add(1), held.work.start)),
            );
            bounds.upper.extend(
                waited
                    .into_iter()
                    .chain(reported)
                    .map(|at| distance(at, held.work.end)),
            );
            // The host's time is the better one, as the device's may be anything.
            time = reported
                .or(launch.map(|launch| launch.began()))
                .unwrap_or(time);
        }
        // One offset keeps kernels and copies in their order, so two are the last resort.
        let are_apart = !compute.agree_with(&copies);
        if !are_apart {
            compute.lower.append(&mut copies.lower);
            compute.upper.append(&mut copies.upper);
        }
        self.compute.settle(&mut compute, time, 0);
        self.copies.settle(&mut copies, time, self.compute.target());
        are_apart
    }
}
