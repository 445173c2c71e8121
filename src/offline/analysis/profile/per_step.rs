//! How much time one thing takes in each step, without a number for each step.

use smallvec::SmallVec;

/// Takes times in about the order of their steps.
#[derive(Clone, Default)]
pub(crate) struct PerStep {
    pub count: u64,
    pub total: u64,
    /// How many steps have it.
    pub steps: u64,
    /// The step in hand, and the time in it so far.
    current: (usize, u64),
    squares: f64,
    /// The time in each of the steps that are looked at closely.
    watched: SmallVec<[(usize, u64); 1]>,
}

impl PerStep {
    #[inline]
    pub(super) fn add(&mut self, step: usize, time: u64, watched: &[usize]) {
        if step != self.current.0 || self.count == 0 {
            self.steps += 1;
            self.squares += (self.current.1 as f64).powi(2);
            self.current = (step, 0);
        }
        self.count += 1;
        self.total = self.total.saturating_add(time);
        self.current.1 = self.current.1.saturating_add(time);
        if watched.contains(&step) {
            match self.watched.iter_mut().find(|known| known.0 == step) {
                Some(known) => known.1 = known.1.saturating_add(time),
                None => self.watched.push((step, time)),
            }
        }
    }

    pub(crate) fn mean(&self, steps: usize) -> f64 {
        self.total as f64 / steps as f64
    }

    /// Of a sample.
    pub(crate) fn variance(&self, steps: usize) -> f64 {
        let squares = self.squares + (self.current.1 as f64).powi(2);
        let spread = squares - self.mean(steps) * self.total as f64;
        spread.max(0.0) / (steps as f64 - 1.0).max(1.0)
    }

    /// How much more or less it takes in a watched step than in those that are not, which are so many.
    pub(super) fn excess(&self, step: usize, unwatched: usize) -> i128 {
        let in_watched = self.watched.iter().map(|known| known.1);
        let others = in_watched.fold(self.total, u64::saturating_sub);
        let own = self.watched.iter().find(|known| known.0 == step);
        i128::from(own.map_or(0, |own| own.1)) - i128::from(others / unwatched.max(1) as u64)
    }
}
