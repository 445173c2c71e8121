//! The power, clocks, temperature and throttling of GPUs. Each is read once, however many of the
//! run's processes use it.

mod files;
mod reading;
mod table;

use std::collections::HashMap;

use crate::spool::record::{Metric, Observation};
use crate::spool::watch::PciAddress;
use crate::sys;
use crate::sys::clock::boottime;
use files::GpuFiles;
use reading::Reading;

struct WatchedGpu {
    files: GpuFiles,
    /// The last round in which it was read.
    round: u64,
    last: Option<(u64, Reading)>,
    /// The metrics of the time between the last two readings, and when that began.
    latest: Vec<(u64, Metric, f64)>,
    has_warned: bool,
}

impl WatchedGpu {
    fn read(&mut self, round: u64) {
        let reading = self.files.read();
        let now = boottime();
        let before = self.last.take().filter(|_| self.round + 1 == round);
        self.round = round;
        self.latest.clear();
        let Some(reading) = reading else { return };
        if reading.levels.is_empty() && !std::mem::replace(&mut self.has_warned, true) {
            sys::say(&format!(
                "cannot read any GPU metrics in {}",
                self.files.folder.display()
            ));
        }
        if let Some((since, before)) = before {
            let metrics = before.until(&reading, (now - since) as f64 / 1e9);
            self.latest.extend(
                metrics
                    .into_iter()
                    .map(|(metric, value)| (since, metric, value)),
            );
        }
        self.last = Some((now, reading));
    }
}

#[derive(Default)]
pub(super) struct Gpus {
    round: u64,
    watched: HashMap<PciAddress, WatchedGpu>,
}

impl Gpus {
    /// From now on, each GPU is read anew when it is first asked for.
    pub(super) fn next_round(&mut self) {
        self.round += 1;
    }

    /// For a process that has this GPU under the number `gpu`.
    pub(super) fn observe(
        &mut self,
        gpu: u16,
        address: PciAddress,
    ) -> impl Iterator<Item = Observation<'static>> {
        let watched = self.watched.entry(address).or_insert_with(|| WatchedGpu {
            files: GpuFiles::of(address),
            round: 0,
            last: None,
            latest: Vec::new(),
            has_warned: false,
        });
        if watched.round != self.round {
            watched.read(self.round);
        }
        (watched.latest.iter()).map(move |&(time, metric, value)| Observation::Reading {
            gpu,
            metric,
            time,
            value,
        })
    }
}
