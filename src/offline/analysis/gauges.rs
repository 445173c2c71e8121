//! What a GPU's counters say of its power and energy, and of the kernels that its throttling slowed.

use std::io;
use std::ops::Range;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::ledger::{GaugeEntry, Ledger};
use super::names::{Gauge, NameId, SliceKind, SliceNames, WorkKind};
use super::process_name::ProcessName;
use super::store::take_due;
use crate::event::track_table::TrackTable;

/// A value holds until the next, unless that is later than this, as after a pause.
const MAX_HOLD_NS: u64 = 1_000_000_000;
/// A GPU is throttled from the first share of the time, and free below the second.
const THROTTLED_PERCENT: f64 = 25.0;
const FREE_PERCENT: f64 = 5.0;
/// A kernel's usual time needs so many runs on a free GPU.
const MIN_FREE_RUNS: u64 = 5;

/// Its fields are keys of the JSON output.
#[derive(Debug, Serialize)]
pub(crate) struct GpuMetrics {
    pub process: ProcessName,
    pub gpu: u32,
    /// Means over the time that has readings.
    pub watts: Option<f64>,
    pub clock_hertz: Option<f64>,
    pub celsius: Option<f64>,
    pub throttled_by_power_percent: Option<f64>,
    pub throttled_by_heat_percent: Option<f64>,
    pub joules: Option<f64>,
    pub joules_a_step: Option<f64>,
    pub evicted_ns: u64,
}

#[derive(Clone, Copy, Default)]
struct Mean {
    sum: f64,
    weight: u64,
}

impl Mean {
    fn add(&mut self, value: f64, weight: u64) {
        self.sum += value * weight as f64;
        self.weight = self.weight.saturating_add(weight);
    }

    fn get(self) -> Option<f64> {
        (self.weight > 0).then(|| self.sum / self.weight as f64)
    }
}

/// What throttling has cost one GPU.
pub(super) struct Slowdown {
    pub cost_ns: u64,
    /// By how much the throttled kernels took longer, as a share of their usual time.
    pub extra: f64,
    pub is_by_heat: bool,
    /// While it was free, and while it was throttled.
    pub clocks: Option<(f64, f64)>,
    pub first_at: u64,
}

#[derive(Default)]
pub(super) struct GpuGauges {
    /// By gauge: its latest value, and since when.
    latest: [Option<(f64, u64)>; Gauge::COUNT],
    means: [Mean; Gauge::COUNT],
    /// By kernel: its time on the free GPU in the whole trace, and on the throttled one in the window.
    kernels: FxHashMap<NameId, [Mean; 2]>,
    /// The same for the clock, weighted by those kernels' time.
    clocks: [Mean; 2],
    first_throttled: Option<u64>,
}

impl GpuGauges {
    fn set(&mut self, entry: &GaugeEntry, window: &Range<u64>) {
        let index = entry.gauge as usize;
        if let Some((value, since)) = self.latest[index].replace((entry.value, entry.time))
            && entry.time - since <= MAX_HOLD_NS
        {
            self.means[index].add(
                value,
                entry
                    .time
                    .min(window.end)
                    .saturating_sub(since.max(window.start)),
            );
        }
    }

    fn at(&self, gauge: Gauge, time: u64) -> Option<f64> {
        let (value, since) = self.latest[gauge as usize]?;
        (time - since <= MAX_HOLD_NS).then_some(value)
    }

    fn add_kernel(&mut self, name: NameId, time: Range<u64>, window: &Range<u64>) {
        let limits = [Gauge::ThrottledByPower, Gauge::ThrottledByHeat];
        let throttled = limits
            .into_iter()
            .filter_map(|it| self.at(it, time.start))
            .reduce(f64::max);
        let state = match throttled {
            Some(..FREE_PERCENT) => 0,
            Some(THROTTLED_PERCENT..) if window.contains(&time.start) => {
                self.first_throttled.get_or_insert(time.start);
                1
            }
            _ => return,
        };
        let duration = time.end - time.start;
        self.kernels.entry(name).or_default()[state].add(duration as f64, 1);
        if let Some(clock) = self.at(Gauge::Clock, time.start) {
            self.clocks[state].add(clock, duration);
        }
    }

    fn mean(&self, gauge: Gauge) -> Option<f64> {
        self.means[gauge as usize].get()
    }

    /// Kernels of one name may differ in size, and it is the large ones that throttle a GPU. So no
    /// more is put down to throttling than the drop of the clock explains.
    pub fn slowdown(&self) -> Option<Slowdown> {
        let (mut usual, mut actual) = (0.0, 0.0);
        for [free, throttled] in self
            .kernels
            .values()
            .filter(|it| it[0].weight >= MIN_FREE_RUNS)
        {
            usual += free.get()? * throttled.weight as f64;
            actual += throttled.sum;
        }
        let clocks = self.clocks[0].get().zip(self.clocks[1].get());
        let at_full_clock = clocks.map_or(0.0, |(free, throttled)| actual * throttled / free);
        let unthrottled = usual.max(at_full_clock);
        Some(Slowdown {
            cost_ns: (actual - unthrottled) as u64,
            extra: actual / unthrottled - 1.0,
            is_by_heat: self.mean(Gauge::ThrottledByHeat) > self.mean(Gauge::ThrottledByPower),
            clocks,
            first_at: self.first_throttled?,
        })
    }

    /// `duration` is that of the window less its pauses. The energy needs readings for half of it.
    pub fn metrics(
        &self,
        process: ProcessName,
        gpu: u32,
        duration: u64,
        steps: Option<usize>,
    ) -> GpuMetrics {
        let is_covered = self.means[Gauge::Power as usize].weight >= duration / 2;
        let watts = self.mean(Gauge::Power);
        let joules = watts
            .filter(|_| is_covered)
            .map(|watts| watts * duration as f64 / 1e9);
        GpuMetrics {
            process,
            gpu,
            watts,
            clock_hertz: self.mean(Gauge::Clock),
            celsius: self.mean(Gauge::Temperature),
            throttled_by_power_percent: self.mean(Gauge::ThrottledByPower),
            throttled_by_heat_percent: self.mean(Gauge::ThrottledByHeat),
            joules,
            joules_a_step: joules
                .zip(steps)
                .map(|(joules, steps)| joules / steps as f64),
            evicted_ns: 0,
        }
    }
}

/// By device, for those that have counters.
pub(super) fn read(
    ledger: &Ledger,
    table: &TrackTable,
    names: &SliceNames,
    window: &Range<u64>,
) -> io::Result<FxHashMap<usize, GpuGauges>> {
    let mut gpus = FxHashMap::<usize, GpuGauges>::default();
    if ledger.gauges.len() == 0 {
        return Ok(gpus);
    }
    let mut entries = ledger.gauges.iter().peekable();
    let mut catch_up = |time, gpus: &mut FxHashMap<_, GpuGauges>| {
        take_due(
            &mut entries,
            |it| it.time <= time,
            |it| gpus.entry(it.device).or_default().set(&it, window),
        )
    };
    for work in ledger.work.iter() {
        let work = work?;
        catch_up(work.start, &mut gpus)?;
        let gpu = table
            .get(work.track)
            .device
            .and_then(|device| gpus.get_mut(&device));
        if let Some(gpu) =
            gpu.filter(|_| names[work.name].kind == SliceKind::Work(WorkKind::Compute))
        {
            gpu.add_kernel(work.name, work.start..work.end, window);
        }
    }
    catch_up(u64::MAX, &mut gpus)?;
    Ok(gpus)
}
