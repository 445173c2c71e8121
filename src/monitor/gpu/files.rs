//! The driver's files for one GPU, in sysfs.

use std::fs;
use std::path::{Path, PathBuf};

use super::reading::Reading;
use super::table;
use crate::spool::record::Metric;
use crate::spool::watch::PciAddress;

pub(super) struct GpuFiles {
    pub(super) folder: PathBuf,
    /// The files with one number each, for what the table lacks, and the units of those numbers.
    plain: Vec<(Metric, PathBuf, f64)>,
}

fn text_of(path: &Path) -> Option<String> {
    Some(fs::read_to_string(path).ok()?.trim().to_owned())
}

impl GpuFiles {
    pub(super) fn of(PciAddress { domain, location }: PciAddress) -> Self {
        let (bus, device) = (location >> 8, location >> 3 & 0x1f);
        let folder_of = |function: u16| {
            PathBuf::from(format!(
                "/sys/bus/pci/devices/{domain:04x}:{bus:02x}:{device:02x}.{function}"
            ))
        };
        // A partition has its number in place of a function, and no files of its own.
        let own = Some(folder_of(location & 7)).filter(|it| text_of(&it.join("vendor")).is_some());
        let folder = own.unwrap_or_else(|| folder_of(0));
        let mut plain = vec![
            (Metric::GpuBusy, folder.join("gpu_busy_percent"), 1.0),
            (Metric::MemoryBusy, folder.join("mem_busy_percent"), 1.0),
            (Metric::VramUsed, folder.join("mem_info_vram_used"), 1.0),
        ];
        for hwmon in fs::read_dir(folder.join("hwmon"))
            .into_iter()
            .flatten()
            .flatten()
        {
            // Of two for one metric, the first that can be read counts.
            let files = [
                (Metric::Power, "power1_average", 1e-6),
                (Metric::Power, "power1_input", 1e-6),
                (Metric::Temperature, "temp2_input", 1e-3),
                (Metric::Temperature, "temp1_input", 1e-3),
                (Metric::MemoryTemperature, "temp3_input", 1e-3),
                (Metric::GpuClock, "freq1_input", 1.0),
                (Metric::MemoryClock, "freq2_input", 1.0),
            ];
            plain.extend(files.map(|(metric, name, unit)| (metric, hwmon.path().join(name), unit)));
        }
        Self { folder, plain }
    }

    /// `None` while the GPU is suspended, as reading any other file would wake it.
    pub(super) fn read(&self) -> Option<Reading> {
        let status = text_of(&self.folder.join("power/runtime_status"));
        if status.is_some_and(|status| status != "active" && status != "unsupported") {
            return None;
        }
        let mut reading =
            table::read(&fs::read(self.folder.join("gpu_metrics")).unwrap_or_default());
        for (metric, path, unit) in &self.plain {
            if !reading.levels.contains_key(metric) {
                reading.set(*metric, text_of(path).and_then(|it| it.parse().ok()), *unit);
            }
        }
        Some(reading)
    }
}
