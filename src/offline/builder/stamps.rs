//! Tells the times that cannot be true, by the other times of the file.
//!
//! A profiler writes 0 for a stamp that it never got, and garbage for one that it misread. One such
//! event would stretch the trace over decades.

use super::Layout;
use super::span::SpanPosition;

const SECOND: u64 = 1_000_000_000;
/// No trace spans this long.
const YEAR: u64 = 365 * 86_400 * SECOND;
/// A clock that starts with the trace shows its second event sooner, unless the trace is as long.
const LONGEST_FIRST_GAP: u64 = 3600 * SECOND;

/// A time near which most of some spans start, by Boyer and Moore's majority vote.
#[derive(Clone, Copy, Default)]
struct Vote {
    time: u64,
    lead: u64,
}

impl Vote {
    fn add(&mut self, other: Self) {
        if self.lead > 0 && self.time.abs_diff(other.time) < YEAR {
            self.lead += other.lead;
        } else if self.lead >= other.lead {
            self.lead -= other.lead;
        } else {
            self.time = other.time;
            self.lead = other.lead - self.lead;
        }
    }
}

/// What the spans that do not start at 0 say of the clock.
#[derive(Default)]
pub(super) struct StampSurvey {
    by_track: Vec<Vote>,
    first_and_last_start: Option<(u64, u64)>,
}

impl StampSurvey {
    pub(super) fn note(&mut self, track: usize, start: u64) {
        if start == 0 {
            return;
        }
        if self.by_track.len() <= track {
            self.by_track.resize(track + 1, Vote::default());
        }
        self.by_track[track].add(Vote {
            time: start,
            lead: 1,
        });
        let (first, last) = self.first_and_last_start.get_or_insert((start, start));
        (*first, *last) = (start.min(*first), start.max(*last));
    }

    /// Each process is judged alone, as a merged trace may have several clocks.
    pub(super) fn finish(self, layout: &Layout) -> PossibleStamps {
        let mut by_process = vec![Vote::default(); layout.processes.len()];
        for (track, &vote) in layout.tracks.iter().zip(&self.by_track) {
            by_process[track.process].add(vote);
        }
        let usual = |process: usize| Some(by_process[process]).filter(|vote| vote.lead > 0);
        let (first, last) = self.first_and_last_start.unwrap_or_default();
        let longest_first_gap = match layout.clock_starts_at_boot {
            true => SECOND,
            false => LONGEST_FIRST_GAP.max(last - first),
        };
        PossibleStamps {
            usual_by_track: (layout.tracks.iter())
                .map(|track| Some(usual(track.process)?.time))
                .collect(),
            allows_zero: first <= longest_first_gap,
        }
    }
}

pub(super) struct PossibleStamps {
    usual_by_track: Vec<Option<u64>>,
    allows_zero: bool,
}

impl PossibleStamps {
    pub(super) fn allow(&self, track: usize, span: SpanPosition) -> bool {
        let is_near = |usual: u64| usual.abs_diff(span.start) < YEAR;
        (span.start > 0 || self.allows_zero)
            && span.end - span.start < YEAR
            && self.usual_by_track[track].is_none_or(is_near)
    }
}
