//! The driver's `gpu_metrics` file. The offsets are those of Linux's `kgd_pp_interface.h`.

use super::reading::{Reading, Total};
use crate::spool::record::Metric;

const MEGAHERTZ: f64 = 1e6;
const XGMI_LINKS: usize = 8;
/// The bits of `indep_throttle_status`. Limits on current count as power.
const POWER_BITS: u64 = 0xffff_ffff;
const HEAT_BITS: u64 = 0xffff << 32;

/// The bytes that the header declares.
#[derive(Clone, Copy)]
struct Table<'a>(&'a [u8]);

impl Table<'_> {
    /// `None` past the end, and for all ones, which the driver leaves where it has no value.
    fn number(self, offset: usize, bytes: usize) -> Option<u64> {
        let field = self.0.get(offset..offset + bytes)?;
        let value = field
            .iter()
            .rfold(0, |value, &byte| value << 8 | u64::from(byte));
        field.iter().any(|&byte| byte != u8::MAX).then_some(value)
    }

    fn u16(self, offset: usize) -> Option<u64> {
        self.number(offset, 2)
    }

    fn u32(self, offset: usize) -> Option<u64> {
        self.number(offset, 4)
    }

    fn u64(self, offset: usize) -> Option<u64> {
        self.number(offset, 8)
    }

    /// Of the numbers that an array has.
    fn sum(self, offset: usize, bytes: usize, count: usize) -> Option<u64> {
        let numbers = (0..count).filter_map(|index| self.number(offset + index * bytes, bytes));
        numbers.reduce(u64::wrapping_add)
    }
}

/// It is empty for an unknown format, and for a file that is shorter than it says.
pub(super) fn read(file: &[u8]) -> Reading {
    let mut reading = Reading::default();
    let &[low, high, format, revision, ..] = file else {
        return reading;
    };
    let table = Table(
        file.get(..u16::from_le_bytes([low, high]).into())
            .unwrap_or_default(),
    );
    match (format, revision) {
        (1, 3) => read_v1_3(table, &mut reading),
        (1, 4..=8) => read_instinct(table, revision, &mut reading),
        (1, 9) => return read_described(table).unwrap_or_default(),
        (2, 1..=4) => read_apu_v2(table, revision, &mut reading),
        (3, 0) => read_apu_v3(table, &mut reading),
        _ => {}
    }
    reading
}

fn set_throttled(reading: &mut Reading, status: Option<u64>, power_bits: u64, heat_bits: u64) {
    let is_set = |bits| status.map(|status| u64::from(status & bits != 0));
    reading.set(Metric::ThrottledByPower, is_set(power_bits), 100.0);
    reading.set(Metric::ThrottledByHeat, is_set(heat_bits), 100.0);
}

/// Radeons and MI200. The unit of their energy depends on the chip, so it is not read.
fn read_v1_3(table: Table<'_>, reading: &mut Reading) {
    reading.set(Metric::Temperature, table.u16(6), 1.0);
    reading.set(Metric::MemoryTemperature, table.u16(8), 1.0);
    reading.set(Metric::GpuBusy, table.u16(16), 1.0);
    reading.set(Metric::MemoryBusy, table.u16(18), 1.0);
    reading.set(Metric::Power, table.u16(22), 1.0);
    reading.set(Metric::GpuClock, table.u16(54), MEGAHERTZ);
    reading.set(Metric::MemoryClock, table.u16(58), MEGAHERTZ);
    set_throttled(reading, table.u64(112), POWER_BITS, HEAT_BITS);
}

/// MI300 and later.
fn read_instinct(table: Table<'_>, revision: u8, reading: &mut Reading) {
    const PPT_BIT: u64 = 1 << 1;
    const THERMAL_BITS: u64 = 0b11101;
    let (energy, throttling, xgmi, clocks) = match revision {
        4 => (24, 40, 104, 240),
        5 => (88, 104, 176, 312),
        6 => (16, 32, 128, 264),
        _ => (24, 40, 136, 296),
    };
    reading.set(Metric::Temperature, table.u16(4), 1.0);
    reading.set(Metric::MemoryTemperature, table.u16(6), 1.0);
    reading.set(Metric::Power, table.u16(10), 1.0);
    reading.set(Metric::GpuBusy, table.u16(12), 1.0);
    reading.set(Metric::MemoryBusy, table.u16(14), 1.0);
    reading.set(Metric::GpuClock, table.u16(clocks), MEGAHERTZ);
    reading.set(Metric::MemoryClock, table.u16(clocks + 40), MEGAHERTZ);
    reading.count(Total::Energy, table.u64(energy));
    reading.count(Total::XgmiRead, table.sum(xgmi, 8, XGMI_LINKS));
    reading.count(
        Total::XgmiWritten,
        table.sum(xgmi + 8 * XGMI_LINKS, 8, XGMI_LINKS),
    );
    if revision <= 5 {
        return set_throttled(reading, table.u32(throttling), PPT_BIT, THERMAL_BITS);
    }
    reading.count(Total::Ticks, table.u32(throttling));
    reading.count(Total::PowerLimit(0), table.u32(throttling + 8));
    for (limit, offset) in (0..).zip([4, 12, 16, 20]) {
        reading.count(Total::HeatLimit(limit), table.u32(throttling + offset));
    }
}

/// Format 1.9 has a count, and then for each attribute a word that describes it and its values.
/// `None` if they do not fit the table.
fn read_described(table: Table<'_>) -> Option<Reading> {
    let mut reading = Reading::default();
    let mut offset = 8;
    for _ in 0..table.u32(4)? {
        let word = table.u64(offset)?;
        let (instances, id, kind) = (word as usize & 0x3ff, word >> 10 & 0x3ff, word >> 20 & 0xf);
        // The types are u8, s8, u16 and so on up to s64.
        let bytes: usize = *[1, 2, 4, 8].get(kind as usize / 2)?;
        let values = offset + 8;
        offset = values + instances * bytes;
        table.0.get(..offset)?;
        let is_negative = |value: &u64| kind % 2 == 1 && value >> (8 * bytes - 1) != 0;
        let first = table
            .number(values, bytes)
            .filter(|it| instances > 0 && !is_negative(it));
        match id {
            0 => reading.set(Metric::Temperature, first, 1.0),
            1 => reading.set(Metric::MemoryTemperature, first, 1.0),
            3 => reading.set(Metric::Power, first, 1.0),
            4 => reading.set(Metric::GpuBusy, first, 1.0),
            5 => reading.set(Metric::MemoryBusy, first, 1.0),
            7 => reading.count(Total::Energy, first),
            9 => reading.count(Total::Ticks, first),
            11 => reading.count(Total::PowerLimit(0), first),
            10 | 12..=14 => reading.count(Total::HeatLimit(id as u8), first),
            29 => reading.count(Total::XgmiRead, table.sum(values, bytes, instances)),
            30 => reading.count(Total::XgmiWritten, table.sum(values, bytes, instances)),
            33 => reading.set(Metric::GpuClock, first, MEGAHERTZ),
            37 => reading.set(Metric::MemoryClock, first, MEGAHERTZ),
            _ => {}
        }
    }
    Some(reading)
}

/// The units of their activity, and before 2.4 of their power, depend on the firmware.
fn read_apu_v2(table: Table<'_>, revision: u8, reading: &mut Reading) {
    reading.set(Metric::Temperature, table.u16(4), 0.01);
    reading.set(
        Metric::Power,
        table.u16(40).filter(|_| revision == 4),
        0.001,
    );
    // Some have only the average clocks.
    reading.set(Metric::GpuClock, table.u16(76).or(table.u16(64)), MEGAHERTZ);
    reading.set(
        Metric::MemoryClock,
        table.u16(80).or(table.u16(68)),
        MEGAHERTZ,
    );
    set_throttled(reading, table.u64(120), POWER_BITS, HEAT_BITS);
}

fn read_apu_v3(table: Table<'_>, reading: &mut Reading) {
    reading.set(Metric::Temperature, table.u16(4), 0.01);
    reading.set(Metric::GpuBusy, table.u16(42), 1.0);
    reading.set(Metric::Power, table.u32(112), 0.001);
    reading.set(Metric::GpuClock, table.u16(174), MEGAHERTZ);
    reading.set(Metric::MemoryClock, table.u16(186), MEGAHERTZ);
    for (limit, offset) in (0..).zip([232, 236, 240]) {
        reading.count(Total::PowerLimit(limit), table.u32(offset));
    }
    for (limit, offset) in (0..).zip([228, 248, 252]) {
        reading.count(Total::HeatLimit(limit), table.u32(offset));
    }
}

#[test]
fn a_file_that_is_cut_short_or_of_another_format_gives_no_value() {
    let mut random = fastrand::Rng::with_seed(16);
    for _ in 0..5000 {
        let mut file: Vec<u8> = (0..random.usize(4..600)).map(|_| random.u8(..)).collect();
        let (format, revision) = (random.u8(..5), random.u8(..12));
        let declared = random.u16(..600);
        file.splice(
            ..4,
            [declared as u8, (declared >> 8) as u8, format, revision],
        );
        let is_known = matches!((format, revision), (1, 3..=9) | (2, 1..=4) | (3, 0));
        let reading = read(&file);
        if !is_known || usize::from(declared) > file.len() {
            assert_eq!(reading, Reading::default(), "{file:?}");
        } else {
            assert_eq!(reading, read(&file[..usize::from(declared).max(4)]));
        }
    }
}
