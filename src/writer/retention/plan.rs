//! Which part of a run the trace keeps.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::sys::clock::nanos_of;

/// The least size of a ring or a rotated file, which needs room for its names and tracks.
pub(crate) const MIN_BYTES: u64 = 64 << 10;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Plan {
    pub(crate) retention: Retention,
    /// If there are any, the tracer records only during these, one after another.
    pub(crate) periods: Vec<Period>,
}

/// Sizes are bytes of trace file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Retention {
    #[default]
    Everything,
    /// Recording stops when the file is this large.
    Oldest(u64),
    /// A flight recorder.
    Newest(u64),
    /// A new file starts whenever one is this large.
    Rotate(u64),
}

impl Retention {
    pub(crate) fn bytes(self) -> Option<u64> {
        match self {
            Self::Everything => None,
            Self::Oldest(bytes) | Self::Newest(bytes) | Self::Rotate(bytes) => Some(bytes),
        }
    }

    pub(crate) fn needs_file(self) -> bool {
        matches!(self, Self::Newest(_) | Self::Rotate(_))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Period {
    pub(crate) delay: Duration,
    pub(crate) duration: Duration,
    /// Zero is for ever.
    pub(crate) repeat: u32,
}

/// Whether to record this many nanoseconds into the periods, and until when that holds.
pub(crate) fn phase(periods: &[Period], elapsed: u64) -> (bool, u64) {
    let mut start = 0_u64;
    for period in periods {
        let delay = nanos_of(period.delay);
        let cycle = delay.saturating_add(nanos_of(period.duration));
        let Some(round) = (elapsed - start).checked_div(cycle) else {
            continue;
        };
        if period.repeat == 0 || round < period.repeat.into() {
            let began = start + round * cycle;
            let on = elapsed - began >= delay;
            return (on, began.saturating_add(if on { cycle } else { delay }));
        }
        start += cycle * u64::from(period.repeat);
    }
    (false, u64::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn period(delay: u64, duration: u64, repeat: u32) -> Period {
        Period {
            delay: Duration::from_nanos(delay),
            duration: Duration::from_nanos(duration),
            repeat,
        }
    }

    fn drawn(periods: &[Period]) -> String {
        let mark = |time| if phase(periods, time).0 { '#' } else { '.' };
        (0..16).map(mark).collect()
    }

    #[test]
    fn periods_follow_one_another() {
        assert_eq!(
            drawn(&[period(1, 2, 2), period(3, 1, 1)]),
            ".##.##...#......"
        );
        assert_eq!(
            drawn(&[period(0, 2, 1), period(2, 1, 0)]),
            "##..#..#..#..#.."
        );
        assert_eq!(
            drawn(&[period(0, 0, 0), period(4, u64::MAX, 3)]),
            "....############"
        );
    }

    #[test]
    fn a_phase_says_when_it_ends() {
        let periods = [period(10, 5, 2)];
        let phases = [0, 10, 14, 15, 29, 30].map(|time| phase(&periods, time));
        let ends = phases.map(|(_, until)| until);
        assert_eq!(ends, [10, 15, 15, 25, 30, u64::MAX]);
    }
}
