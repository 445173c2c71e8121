//! A thread's time by what it was doing, in little room.

use smallvec::SmallVec;

use crate::offline::analysis::names::NameId;
use crate::offline::analysis::places::{PlaceId, Places};

const MAX_ACTIVITIES: usize = 32;

/// The innermost open slice, if any, and the innermost range around that.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct HostActivity {
    pub name: Option<NameId>,
    pub range: Option<NameId>,
    pub place: PlaceId,
}

/// An activity, and the time spent on it.
pub(super) type Spent = (u64, HostActivity);

/// In the order in which they first came. When there are too many, the smallest count as the
/// slices around them.
#[derive(Clone, Default)]
pub(super) struct Tally(pub SmallVec<[Spent; 2]>);

impl Tally {
    #[inline]
    pub fn add(&mut self, spent: Spent, places: &Places) {
        self.merge(spent);
        if self.0.len() > MAX_ACTIVITIES {
            self.fold(places);
        }
    }

    #[inline]
    fn merge(&mut self, (time, activity): Spent) {
        match (self.0.iter_mut()).find(|known| known.1.place == activity.place) {
            // `step 1` and `step 2` are one place, which keeps the name of its larger part.
            Some(known) if time > known.0 => *known = (known.0.saturating_add(time), activity),
            Some(known) => known.0 = known.0.saturating_add(time),
            None => self.0.push((time, activity)),
        }
    }

    #[cold]
    fn fold(&mut self, places: &Places) {
        // At most half of the room is taken by activities that are larger than this.
        let small = self.total() / (MAX_ACTIVITIES as u64 / 2);
        while self.0.len() > MAX_ACTIVITIES * 3 / 4 {
            let smalls = self.0.iter().enumerate().filter(|(_, it)| it.0 <= small);
            let Some((deepest, _)) = smalls.max_by_key(|(_, it)| it.1.place) else {
                return;
            };
            let (time, inner) = self.0.remove(deepest);
            let place = places[inner.place].around;
            let (name, range) = (places[place].name, places[place].range);
            self.merge((time, HostActivity { name, range, place }));
        }
    }

    /// Its activities in their proportions, with no more than this time in all.
    pub fn cut_to(&self, most: u64) -> impl Iterator<Item = Spent> {
        let whole = u128::from(self.total().max(most).max(1));
        let cut = move |&(time, activity): &Spent| {
            (
                (u128::from(time) * u128::from(most) / whole) as u64,
                activity,
            )
        };
        self.0.iter().map(cut).filter(|&(time, _)| time > 0)
    }

    pub fn largest(&self) -> Spent {
        self.0.iter().copied().max().unwrap_or_default()
    }

    pub fn total(&self) -> u64 {
        let times = self.0.iter().map(|spent| spent.0);
        times.fold(0, u64::saturating_add)
    }
}
