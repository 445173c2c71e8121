//! Puts a thread's time before a launch down to the functions that samples found it in.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::tally::{HostActivity, Tally};
use crate::offline::analysis::names::{NameId, SliceKind, SliceNames};
use crate::offline::analysis::places::{PlaceId, Places};
use crate::offline::analysis::site::telling_frame;

/// Of more samples between two launches, ever fewer are kept.
const MAX_SAMPLES: usize = 1024;
const MAX_REMEMBERED: usize = 1 << 16;

#[derive(Clone, Copy)]
pub(super) struct Sample {
    pub time: u64,
    /// Where the slices alone put the thread.
    pub around: PlaceId,
    pub place: PlaceId,
}

/// The samples of a thread since its last launch.
#[derive(Clone, Default)]
pub(super) struct Samples {
    pub kept: Vec<Sample>,
    seen: u64,
    /// Only one in two to this power is kept.
    thinnings: u32,
}

impl Samples {
    pub fn add(&mut self, sample: Sample) {
        if self.kept.len() == MAX_SAMPLES {
            self.kept = self.kept.iter().step_by(2).copied().collect();
            self.thinnings += 1;
        }
        if self.seen.trailing_zeros() >= self.thinnings {
            self.kept.push(sample);
        }
        self.seen += 1;
    }

    /// That time has turned out not to be work that delays a launch.
    #[inline]
    pub fn forget(&mut self, time: Range<u64>) {
        self.kept.retain(|sample| !time.contains(&sample.time));
    }
}

/// Most short gaps have no sample. Such a gap is put down to the last sample in one like it: at the
/// same place, of about the same length, and before the same work. Over many steps, each function
/// so gets its share.
#[derive(Default)]
pub(super) struct EarlierGaps(FxHashMap<(PlaceId, u32, NameId), PlaceId>);

impl EarlierGaps {
    /// `busy` and `samples` are of the time before the launch of `next_work`.
    pub fn refine(
        &mut self,
        busy: Tally,
        samples: &[Sample],
        next_work: NameId,
        (places, names): (&Places, &SliceNames),
    ) -> Tally {
        if samples.is_empty() && self.0.is_empty() {
            return busy;
        }
        if self.0.len() >= MAX_REMEMBERED {
            self.0.clear();
        }
        let mut refined = Tally::default();
        for (time, activity) in busy.0.into_iter().filter(|&(time, _)| time > 0) {
            let kind_of_gap = (activity.place, time.ilog2(), next_work);
            let own = samples
                .iter()
                .filter(|sample| sample.around == activity.place);
            let mut found: Vec<_> = own.map(|sample| sample.place).collect();
            match found.last() {
                Some(&last) => _ = self.0.insert(kind_of_gap, last),
                None => found.push(*self.0.get(&kind_of_gap).unwrap_or(&activity.place)),
            }
            let mut left = time;
            for (index, &place) in found.iter().enumerate() {
                let share = left / (found.len() - index) as u64;
                left -= share;
                refined.add((share, in_frames(activity, place, places, names)), places);
            }
        }
        refined
    }
}

/// The activity, narrowed down to a place inside it.
fn in_frames(
    activity: HostActivity,
    place: PlaceId,
    places: &Places,
    names: &SliceNames,
) -> HostActivity {
    let frame = telling_frame(places.chain(place), names).filter(|_| place != activity.place);
    let own_range = activity
        .name
        .filter(|&name| names[name].kind == SliceKind::Range);
    match frame {
        Some(frame) => HostActivity {
            name: Some(frame),
            range: own_range.or(activity.range),
            place,
        },
        None => activity,
    }
}
