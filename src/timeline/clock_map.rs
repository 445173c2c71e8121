//! Maps a clock onto `CLOCK_BOOTTIME` through pairs of readings: offset and drift.

use serde::{Deserialize, Serialize};

const MAX_PAIRS: usize = 512;
/// Outside the pairs, the slope is taken over at least this span if there is one, so that the
/// jitter of two close readings is not magnified.
const STEADY_NANOS: u64 = 1_000_000_000;
const SLOPE_BITS: u32 = 40;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Pair {
    ticks: u64,
    nanos: u64,
}

/// A straight piece of the map, good for ticks up to `last`.
#[derive(Clone, Copy, Debug)]
struct Line {
    last: u64,
    anchor: Pair,
    /// Nanoseconds a tick, in fixed point.
    slope: u64,
}

impl Line {
    fn nanos(&self, ticks: u64) -> u64 {
        let distance = scale(ticks.abs_diff(self.anchor.ticks), self.slope)
            .try_into()
            .unwrap_or(u64::MAX);
        if ticks >= self.anchor.ticks {
            self.anchor.nanos.saturating_add(distance)
        } else {
            self.anchor.nanos.saturating_sub(distance)
        }
    }
}

/// The part of a line that rises from its anchor without overflow, which is quick to compute.
#[derive(Clone, Copy, Default)]
struct Ramp {
    first_ticks: u64,
    first_nanos: u64,
    /// In ticks.
    length: u64,
    slope: u64,
}

impl Ramp {
    fn of(line: Line) -> Self {
        let room = u128::from(u64::MAX - line.anchor.nanos) << SLOPE_BITS;
        let longest = room / u128::from(line.slope.max(1));
        Self {
            first_ticks: line.anchor.ticks,
            first_nanos: line.anchor.nanos,
            length: (line.last - line.anchor.ticks).min(longest.try_into().unwrap_or(u64::MAX)),
            slope: line.slope,
        }
    }
}

#[inline(always)]
fn scale(ticks: u64, slope: u64) -> u128 {
    (u128::from(ticks) * u128::from(slope) + (1 << (SLOPE_BITS - 1))) >> SLOPE_BITS
}

/// It holds a clock as slow as 60 Hz.
fn slope_of(nanos: u64, ticks: u64) -> u64 {
    ((u128::from(nanos) << SLOPE_BITS) / u128::from(ticks))
        .try_into()
        .unwrap_or(u64::MAX)
}

/// With no pairs, ticks are taken to be nanoseconds already.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct ClockMap {
    /// Rising in both clocks.
    pairs: Vec<Pair>,
    hertz: Option<u64>,
    #[serde(skip)]
    last_used: Ramp,
}

impl ClockMap {
    pub(super) fn set_nominal_rate(&mut self, hertz: u64) {
        self.hertz = Some(hertz.max(1));
    }

    pub(super) fn add(&mut self, ticks: u64, nanos: u64) {
        self.last_used = Ramp::default();
        let at = self.pairs.partition_point(|pair| pair.nanos < nanos);
        let follows = at == 0 || self.pairs[at - 1].ticks < ticks;
        match self.pairs.get(at) {
            // A pair from another thread can come late. One that contradicts the others is noise.
            Some(next) if !follows || next.ticks <= ticks || next.nanos == nanos => return,
            // The clock was reset, as a suspend or a GPU reset may do.
            None if !follows && self.pairs[at - 1].ticks > ticks => self.pairs.clear(),
            None if !follows => return,
            _ => {}
        }
        self.pairs
            .insert(at.min(self.pairs.len()), Pair { ticks, nanos });
        if self.pairs.len() > MAX_PAIRS {
            // Thin out the older half, so that any age stays covered.
            let mut index = 0;
            self.pairs.retain(|_| {
                index += 1;
                index % 2 == 1 || index > MAX_PAIRS / 2
            });
        }
    }

    #[inline(always)]
    pub(super) fn nanos(&mut self, ticks: u64) -> u64 {
        let ramp = &self.last_used;
        match ticks.wrapping_sub(ramp.first_ticks) {
            along if along < ramp.length => ramp.first_nanos + scale(along, ramp.slope) as u64,
            _ => self.nanos_on_other_line(ticks),
        }
    }

    #[cold]
    fn nanos_on_other_line(&mut self, ticks: u64) -> u64 {
        let line = self.line_at(ticks);
        self.last_used = Ramp::of(line);
        line.nanos(ticks)
    }

    fn line_at(&self, ticks: u64) -> Line {
        let slope = |from: Pair, to: Pair| slope_of(to.nanos - from.nanos, to.ticks - from.ticks);
        let pairs = self.pairs.as_slice();
        let (oldest, newest) = match *pairs {
            [oldest, .., newest] => (oldest, newest),
            [anchor] => {
                let slope = slope_of(1_000_000_000, self.hertz.unwrap_or(1_000_000_000));
                return Line {
                    last: u64::MAX,
                    anchor,
                    slope,
                };
            }
            [] => {
                let anchor = Pair { ticks: 0, nanos: 0 };
                return Line {
                    last: u64::MAX,
                    anchor,
                    slope: 1 << SLOPE_BITS,
                };
            }
        };
        if ticks <= oldest.ticks {
            let far = pairs
                .iter()
                .find(|pair| pair.nanos - oldest.nanos >= STEADY_NANOS);
            Line {
                last: oldest.ticks,
                anchor: oldest,
                slope: slope(oldest, *far.unwrap_or(&newest)),
            }
        } else if ticks >= newest.ticks {
            let far = pairs
                .iter()
                .rfind(|pair| newest.nanos - pair.nanos >= STEADY_NANOS);
            let slope = slope(*far.unwrap_or(&oldest), newest);
            Line {
                last: u64::MAX,
                anchor: newest,
                slope,
            }
        } else {
            let after = pairs.partition_point(|pair| pair.ticks <= ticks);
            let from = pairs[after - 1];
            let to = pairs[after];
            Line {
                last: to.ticks,
                anchor: from,
                slope: slope(from, to),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_pair_and_the_nominal_rate_give_the_offset() {
        let mut map = ClockMap::default();
        map.set_nominal_rate(100_000_000);
        map.add(5_000, 1_000_000);
        assert_eq!(
            [4_000, 5_000, 5_007].map(|ticks| map.nanos(ticks)),
            [990_000, 1_000_000, 1_000_070]
        );
    }

    #[test]
    fn an_hour_of_drift_stays_within_a_tick() {
        // 100 MHz, running 50 ppm fast.
        let ticks_at = |nanos: u64| 777 + (nanos + nanos / 20_000) / 10;
        let mut map = ClockMap::default();
        for second in 1..=3600 {
            map.add(ticks_at(second * 1_000_000_000), second * 1_000_000_000);
        }
        assert!(map.pairs.len() <= MAX_PAIRS);
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..1000 {
            let nanos = rng.u64(..3_602_000_000_000);
            assert!(
                map.nanos(ticks_at(nanos)).abs_diff(nanos) <= 11,
                "at {nanos}"
            );
        }
    }

    #[test]
    fn late_pairs_are_sorted_in_and_a_reset_starts_afresh() {
        let mut map = ClockMap::default();
        for (ticks, nanos) in [(100, 1_000), (300, 5_000), (200, 2_000), (999, 1_500)] {
            map.add(ticks, nanos);
        }
        assert_eq!([150, 250].map(|ticks| map.nanos(ticks)), [1_500, 3_500]);
        map.add(10, 9_000);
        map.add(20, 9_100);
        assert_eq!(map.nanos(15), 9_050);
    }
}
