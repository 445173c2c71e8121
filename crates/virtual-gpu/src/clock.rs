//! Clocks. Each GPU counts at 100 MHz from an origin of its own, and drifts.

use crate::settings::SETTINGS;

pub(crate) const DEVICE_KHZ: u32 = 100_000;
const NS_PER_TICK: u64 = 1_000_000 / DEVICE_KHZ as u64;
const ORIGIN_STEP: u64 = 777_000_000_001;

pub(crate) fn read(clock: libc::clockid_t) -> u64 {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: `time` is valid for the write.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// Host time, in nanoseconds of `CLOCK_BOOTTIME`.
pub(crate) fn now() -> u64 {
    read(libc::CLOCK_BOOTTIME)
}

/// The counter of a GPU at a host time, as the driver reports it.
pub(crate) fn ticks(gpu: u32, host_ns: u64) -> u64 {
    let drift = i128::from(host_ns) * i128::from(SETTINGS.drift_ppm) / 1_000_000;
    host_ns.wrapping_add_signed(drift as i64) / NS_PER_TICK + u64::from(gpu + 1) * ORIGIN_STEP
}

/// What a GPU writes on finished work. Skew is an error that the driver's clock pairs hide.
pub(crate) fn stamp(gpu: u32, host_ns: u64) -> u64 {
    ticks(gpu, host_ns.wrapping_add_signed(SETTINGS.skew_ns))
}
