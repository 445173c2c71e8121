//! What the driver says of a GPU at one moment, and what two such readings say of the time between.

use std::collections::BTreeMap;

use crate::spool::record::Metric;

const JOULES_A_UNIT: f64 = 1.0 / 65536.0;
const BYTES_A_KILOBYTE: f64 = 1024.0;

/// A number that only rises.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Total {
    Energy,
    XgmiRead,
    XgmiWritten,
    /// The firmware's cycles, and those of them in which one of its limits held the GPU back.
    Ticks,
    PowerLimit(u8),
    HeatLimit(u8),
}

#[derive(Debug, Default, PartialEq)]
pub(super) struct Reading {
    pub(super) levels: BTreeMap<Metric, f64>,
    totals: BTreeMap<Total, u64>,
}

impl Reading {
    /// `unit` is that of the number, in the metric's own.
    pub(super) fn set(&mut self, metric: Metric, number: Option<u64>, unit: f64) {
        self.levels
            .extend(number.map(|number| (metric, number as f64 * unit)));
    }

    pub(super) fn count(&mut self, total: Total, number: Option<u64>) {
        self.totals.extend(number.map(|number| (total, number)));
    }

    /// The metrics of the time from this reading to the next. A total that has wrapped gives none.
    pub(super) fn until(&self, next: &Self, seconds: f64) -> BTreeMap<Metric, f64> {
        let rise = |total| {
            Some(
                next.totals
                    .get(&total)?
                    .checked_sub(*self.totals.get(&total)?)? as f64,
            )
        };
        let ticks = rise(Total::Ticks);
        let percent_of_ticks = |rise: f64| match self.totals.contains_key(&Total::Ticks) {
            true => ticks
                .filter(|&it| it > 0.0)
                .map(|ticks| 100.0 * (rise / ticks).min(1.0)),
            // Without them, it is known only whether the limit was met.
            false => Some(100.0 * rise.min(1.0)),
        };
        let mut rates = BTreeMap::new();
        for (total, rise) in self.totals.keys().filter_map(|&it| Some((it, rise(it)?))) {
            let (metric, rate) = match total {
                // The mean is better than one moment's power, unless the firmware does not count.
                Total::Energy => (
                    Metric::Power,
                    Some(rise * JOULES_A_UNIT / seconds).filter(|&it| it > 0.0),
                ),
                Total::XgmiRead => (Metric::XgmiRead, Some(rise * BYTES_A_KILOBYTE / seconds)),
                Total::XgmiWritten => {
                    (Metric::XgmiWritten, Some(rise * BYTES_A_KILOBYTE / seconds))
                }
                Total::PowerLimit(_) => (Metric::ThrottledByPower, percent_of_ticks(rise)),
                Total::HeatLimit(_) => (Metric::ThrottledByHeat, percent_of_ticks(rise)),
                Total::Ticks => continue,
            };
            if let Some(rate) = rate {
                let largest = rates.entry(metric).or_insert(rate);
                *largest = rate.max(*largest);
            }
        }
        self.levels.clone().into_iter().chain(rates).collect()
    }
}
