//! Draws a marker range on each device, over the work that was launched inside it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::tracks::{TrackKey, Tracks};
use super::{Emit, EventOutput};
use crate::event::{Event, Slice, category};
use crate::spool::record::{Names, RawLabel, StoredLabel};

/// Deeper ranges are not drawn on the device.
pub(super) const MAX_DEPTH: usize = 8;
/// A range that has closed waits this long for more of a graph's kernels.
const QUIET_NANOS: u64 = 1_000_000_000;
const MAX_RANGES: usize = 8192;

/// The ranges around a launch, outermost first.
pub(super) type RangeSet = SmallVec<[u32; 4]>;

#[derive(Serialize, Deserialize)]
struct Projection {
    label: StoredLabel,
    depth: u8,
    /// When the range itself ended.
    closed: Option<u64>,
    /// Launches that owe work, and work that is not yet emitted.
    awaited: u32,
    last_news: u64,
    /// For each device, from its first work to its last.
    spans: SmallVec<[(u16, u64, u64); 1]>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Projections {
    ranges: BTreeMap<u32, Projection>,
    next_id: u32,
    next_check: u64,
}

impl Projections {
    pub(super) fn open(&mut self, label: RawLabel<'_>, depth: usize) -> Option<u32> {
        if depth >= MAX_DEPTH || self.ranges.len() >= 2 * MAX_RANGES {
            return None;
        }
        self.next_id = self.next_id.wrapping_add(1);
        let range = Projection {
            label: label.store(),
            depth: depth as u8,
            closed: None,
            awaited: 0,
            last_news: 0,
            spans: SmallVec::new(),
        };
        self.ranges.insert(self.next_id, range);
        Some(self.next_id)
    }

    /// Drops the ranges that had ended by this time.
    pub(super) fn keep_open(&self, ids: &mut RangeSet, time: u64) {
        let is_open = |range: &Projection| range.closed.is_none_or(|closed| time < closed);
        ids.retain(|id| self.ranges.get(id).is_some_and(is_open));
    }

    pub(super) fn close(&mut self, id: u32, time: u64, now: u64) {
        self.update(&[id], |range| {
            range.closed = Some(time);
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
    pub(super) fn work_promised(&mut self, ids: &[u32]) {
        self.update(ids, |range| range.awaited += 1);
    }

    pub(super) fn work_arrived(&mut self, ids: &[u32], was_promised: bool) {
        if !was_promised {
            self.work_promised(ids);
        }
    }

    pub(super) fn work_emitted(
        &mut self,
        ids: &[u32],
        device: u16,
        start: u64,
        end: u64,
        now: u64,
    ) {
        self.update(ids, |range| {
            range.awaited = range.awaited.saturating_sub(1);
            range.last_news = now;
            match range.spans.iter_mut().find(|span| span.0 == device) {
                Some(span) => *span = (device, span.1.min(start), span.2.max(end)),
                None => range.spans.push((device, start, end)),
            }
        });
    }

    pub(super) fn is_crowded(&self) -> bool {
        self.ranges.len() > MAX_RANGES
    }

    pub(super) fn emit_due<N: Names, E: Emit>(
        &mut self,
        now: u64,
        tracks: &mut Tracks,
        out: &mut EventOutput<'_, N, E>,
    ) {
        let crowded = self.is_crowded();
        if now < self.next_check && !crowded {
            return;
        }
        self.next_check = now + QUIET_NANOS / 4;
        self.emit_where(tracks, out, |range| {
            range.closed.is_some()
                && range.awaited == 0
                && (crowded || now >= range.last_news + QUIET_NANOS)
        });
        // Work that never comes must not hold up the ranges after it.
        let mut excess = if self.is_crowded() {
            self.ranges.len() - MAX_RANGES * 3 / 4
        } else {
            0
        };
        self.emit_where(tracks, out, |_| {
            let goes = excess > 0;
            excess = excess.saturating_sub(1);
            goes
        });
    }

    pub(super) fn emit_all<N: Names, E: Emit>(
        &mut self,
        tracks: &mut Tracks,
        out: &mut EventOutput<'_, N, E>,
    ) {
        self.emit_where(tracks, out, |_| true);
    }

    fn emit_where<N: Names, E: Emit>(
        &mut self,
        tracks: &mut Tracks,
        out: &mut EventOutput<'_, N, E>,
        mut goes: impl FnMut(&Projection) -> bool,
    ) {
        for (_, range) in self.ranges.extract_if(.., |_, range| goes(range)) {
            for &(device, start, end) in &range.spans {
                let row = tracks.get(
                    TrackKey::Projection {
                        device,
                        depth: range.depth,
                    },
                    out.sink,
                );
                out.sink.emit(Event::Slice(&Slice {
                    track: row.id(),
                    lane: row.lanes.place(start, end),
                    category: category::MARKER_PROJECTION,
                    name: range.label.raw().decode(out.names).1,
                    start,
                    duration: end - start,
                    args: &[],
                    flow_out: None,
                    flow_in: None,
                }));
            }
        }
    }
}
