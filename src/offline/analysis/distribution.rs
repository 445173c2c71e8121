//! Statistics of any number of durations, in little memory.

use serde::Serialize;

/// Up to this many values are kept, so that their quantiles are exact.
const EXACT_VALUES: u64 = 256;
/// Past that, each power of two has 2^6 buckets, whose middles are within 1/128 of their values.
const PRECISION_BITS: u32 = 6;
const COUNT_BITS: u32 = 48;

#[derive(Clone, Default)]
pub(super) struct Distribution {
    count: u64,
    total: u64,
    min: u64,
    max: u64,
    /// Sums of the distances from the first value, which unlike plain squares do not cancel out.
    first: f64,
    distances: f64,
    squares: f64,
    /// The values, or past [`EXACT_VALUES`] the sorted buckets, each with its count in the low bits.
    cells: Vec<u64>,
}

/// What is reported of a [`Distribution`].
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub(crate) struct Statistics {
    pub count: u64,
    pub total_ns: u64,
    pub mean_ns: f64,
    pub stddev_ns: f64,
    pub min_ns: u64,
    pub median_ns: u64,
    pub p99_ns: u64,
    pub max_ns: u64,
}

impl Distribution {
    pub fn add(&mut self, value: u64) {
        if self.count == 0 {
            self.min = value;
            self.first = value as f64;
        }
        if self.count == EXACT_VALUES {
            for kept in std::mem::take(&mut self.cells) {
                self.count_in_bucket(kept);
            }
        }
        if self.count < EXACT_VALUES {
            self.cells.push(value);
        } else {
            self.count_in_bucket(value);
        }
        self.count += 1;
        self.total = self.total.saturating_add(value);
        self.min = self.min.min(value);
        self.max = self.max.max(value);
        let distance = value as f64 - self.first;
        self.distances += distance;
        self.squares += distance * distance;
    }

    fn count_in_bucket(&mut self, value: u64) {
        let shift = (value | 1).ilog2().saturating_sub(PRECISION_BITS);
        let bucket = (u64::from(shift) << PRECISION_BITS) + (value >> shift);
        let bucket_of = |cell: &u64| cell >> COUNT_BITS;
        let lowest = self.cells.first().map_or(bucket, bucket_of);
        if let Some(cell) = self.cells.get_mut(bucket.wrapping_sub(lowest) as usize)
            && bucket_of(cell) == bucket
        {
            *cell += 1;
            return;
        }
        match self.cells.binary_search_by_key(&bucket, bucket_of) {
            Ok(at) => self.cells[at] += 1,
            Err(at) => self.cells.insert(at, bucket << COUNT_BITS | 1),
        }
        // Without holes no search is needed. Fill them once that costs under a byte for each value.
        let [lowest, highest] = [0, self.cells.len() - 1].map(|at| bucket_of(&self.cells[at]));
        if self.count / 8 > highest - lowest {
            let mut cells: Vec<_> = (lowest..=highest).map(|b| b << COUNT_BITS).collect();
            for cell in &self.cells {
                cells[(bucket_of(cell) - lowest) as usize] = *cell;
            }
            self.cells = cells;
        }
    }

    /// The smallest value that at least this share of the values do not exceed.
    fn percentile(&self, percent: u64) -> u64 {
        let mut rank = (self.count * percent).div_ceil(100);
        if self.count <= EXACT_VALUES {
            return *self.cells.clone().select_nth_unstable(rank as usize - 1).1;
        }
        for cell in &self.cells {
            rank = rank.saturating_sub(cell & ((1 << COUNT_BITS) - 1));
            if rank == 0 {
                let bucket = cell >> COUNT_BITS;
                let shift = (bucket >> PRECISION_BITS).saturating_sub(1);
                let low = (bucket - (shift << PRECISION_BITS)) << shift;
                return (low + (1 << shift) / 2).clamp(self.min, self.max);
            }
        }
        self.max
    }

    pub fn statistics(&self) -> Statistics {
        if self.count == 0 {
            return Statistics::default();
        }
        let count = self.count as f64;
        let spread = (self.squares - self.distances * self.distances / count).max(0.0);
        Statistics {
            count: self.count,
            total_ns: self.total,
            mean_ns: self.total as f64 / count,
            stddev_ns: (spread / (count - 1.0).max(1.0)).sqrt(),
            min_ns: self.min,
            median_ns: self.percentile(50),
            p99_ns: self.percentile(99),
            max_ns: self.max,
        }
    }
}

/// By nearest rank, as in [`Statistics`]. Zero for no values.
pub(super) fn median(mut values: Vec<u64>) -> u64 {
    match values.len() {
        0 => 0,
        count => *values.select_nth_unstable((count - 1) / 2).1,
    }
}

/// What the standard deviation would be without the outliers, from the median distance to the median.
pub(super) fn deviation(values: &[u64]) -> u64 {
    let middle = median(values.to_vec());
    let distance = median(values.iter().map(|value| value.abs_diff(middle)).collect());
    (distance as f64 * 1.4826) as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(values: &[u64]) -> Statistics {
        let mut distribution = Distribution::default();
        values.iter().for_each(|&value| distribution.add(value));
        distribution.statistics()
    }

    #[test]
    fn few_values_are_exact() {
        let base = 1_000_000_000_000;
        let found = of(&[9, 2, 4, 4, 5, 4, 5, 7].map(|value| base + value));
        assert_eq!((found.min_ns, found.max_ns), (base + 2, base + 9));
        assert_eq!((found.median_ns, found.p99_ns), (base + 4, base + 9));
        assert_eq!(found.mean_ns, (base + 5) as f64);
        assert!((found.stddev_ns - (32.0f64 / 7.0).sqrt()).abs() < 1e-9);
        assert_eq!(of(&[5]).stddev_ns, 0.0);
    }

    #[test]
    fn quantiles_of_many_values_are_within_the_stated_error() {
        let mut random = fastrand::Rng::with_seed(6);
        for _ in 0..200 {
            let (count, bits): (usize, _) = (200 << random.u32(..6), random.u32(0..64));
            let mut values: Vec<u64> = (0..count).map(|_| random.u64(..) >> bits).collect();
            let found = of(&values);
            values.sort_unstable();
            for (found, percent) in [(found.median_ns, 50), (found.p99_ns, 99)] {
                let exact = values[(count * percent).div_ceil(100) - 1];
                let allowed = if count <= 256 { 0 } else { exact / 128 };
                assert!(found.abs_diff(exact) <= allowed, "{found} for {exact}");
            }
        }
    }
}
