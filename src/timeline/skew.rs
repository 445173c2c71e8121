//! The second layer of clock correction: an offset for a device's stamps, found from causality.
//!
//! Work starts after its launch began, which bounds the offset from below. It ends before a call
//! that waited for it returns, which bounds it from above. The offset moves only as far as the
//! bounds force it, and goes back to zero once they have allowed that for a whole window.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

const WINDOW_NANOS: u64 = 8_000_000_000;
/// The error of a real clock changes by less than one part in this many.
const SLOWEST_DRIFT: u64 = 2000;
/// A larger change of the offset is no refinement, and takes effect at once.
const LEAP_NANOS: u64 = 1_000_000;

/// The bounds on the offset from one piece of a device's timeline.
#[derive(Default)]
pub(super) struct Bounds {
    pub(super) lower: Vec<i64>,
    pub(super) upper: Vec<i64>,
}

impl Bounds {
    /// Whether no bound of either contradicts one of the other.
    pub(super) fn agree_with(&self, other: &Self) -> bool {
        let allows = |a: &Self, b: &Self| {
            let tightest = a.lower.iter().max().zip(b.upper.iter().min());
            tightest.is_none_or(|(low, high)| low <= high)
        };
        allows(self, other) && allows(other, self)
    }

    /// The range that the bounds leave, once those that contradict others are set aside.
    ///
    /// A stamp can be garbage, and a call can fail to wait. Of two bounds that cannot both hold,
    /// the one further from the offset in use is dropped.
    fn range(&mut self, in_use: i64) -> (i64, i64) {
        let tightest = |lower: Option<&i64>, upper: Option<&i64>| {
            (
                lower.map_or(i64::MIN, |low| *low),
                upper.map_or(i64::MAX, |high| *high),
            )
        };
        let (low, high) = tightest(self.lower.iter().max(), self.upper.iter().min());
        if low <= high {
            return (low, high);
        }
        self.lower.sort_unstable();
        self.upper.sort_unstable_by_key(|&high| Reverse(high));
        loop {
            let (low, high) = tightest(self.lower.last(), self.upper.last());
            if low <= high {
                return (low, high);
            }
            if low.abs_diff(in_use) > high.abs_diff(in_use) {
                &mut self.lower
            } else {
                &mut self.upper
            }
            .pop();
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Skew {
    /// Where the bounds put the offset.
    target: i64,
    /// The offset given to the last slice. It trails a falling target until the device is idle.
    applied: i64,
    busy_until: u64,
    /// The last time that the bounds ruled out the resting offset.
    displaced_at: Option<u64>,
    /// The best lower bound so far, and its time.
    floor: Option<(i64, u64)>,
}

impl Skew {
    pub(super) fn target(&self) -> i64 {
        self.target
    }

    /// Settles the offset for the piece of the timeline at `time`. `resting` is the offset to
    /// prefer when nothing speaks against it.
    pub(super) fn settle(&mut self, bounds: &mut Bounds, time: u64, resting: i64) {
        // A wait that failed looks like a clock that leapt ahead. Earlier launches tell them apart.
        let floor = self.floor.map_or(i64::MIN, |(floor, then)| {
            floor.saturating_sub_unsigned(time.abs_diff(then) / SLOWEST_DRIFT)
        });
        bounds.upper.retain(|&high| high >= floor);

        let (low, high) = bounds.range(self.target);
        // It stays at or below the resting offset, or one garbage stamp would make us ignore the
        // bound from every wait.
        self.floor = Some((low.max(floor).min(high).min(resting), time));
        let allows = |offset| (low..=high).contains(&offset);
        if !allows(resting) {
            self.displaced_at = Some(time);
        } else if !allows(self.target) {
            self.displaced_at = None;
        }
        let displaced = self
            .displaced_at
            .is_some_and(|then| time.abs_diff(then) < WINDOW_NANOS);
        self.target = if displaced { self.target } else { resting }.clamp(low, high);
    }

    /// The offset for the next slice, in order of their starts.
    pub(super) fn offset(&mut self, start: u64, end: u64) -> i64 {
        // Pulling a slice back into the one before it would show an overlap that never was.
        let idle = start
            .saturating_add_signed(self.applied)
            .saturating_sub(self.busy_until);
        let trailing = self.applied.saturating_sub_unsigned(idle);
        let is_leap = self.applied.abs_diff(self.target) > LEAP_NANOS;
        self.applied = if is_leap {
            self.target
        } else {
            self.target.max(trailing)
        };
        // No work lasts a window, so such an end is garbage and must not hold the offset up.
        if end - start < WINDOW_NANOS {
            // Work can be reported after work that ran later.
            let earlier = if is_leap { 0 } else { self.busy_until };
            self.busy_until = earlier.max(end.saturating_add_signed(self.applied));
        }
        self.applied
    }
}
