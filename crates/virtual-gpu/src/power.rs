//! Power and throttling. They follow from the time alone, so a launcher reads what a program feels.

use crate::settings::SETTINGS;
use crate::{clock, memory};
use std::io::{self, Seek, Write};
use std::os::fd::IntoRawFd;

/// At full speed, and throttled.
const WATTS: [u64; 2] = [300, 500];
const MEGAHERTZ: [u64; 2] = [1700, 850];
const NS_PER_MS: u64 = 1_000_000;

/// Whether this time is in every second stretch of so many milliseconds. Zero means never.
pub(crate) fn is_in_odd_stretch(time: u64, milliseconds: u64) -> bool {
    (time / NS_PER_MS)
        .checked_div(milliseconds)
        .is_some_and(|stretch| stretch % 2 == 1)
}

/// How many times longer than usual a kernel takes that starts then.
pub(crate) fn slowdown(time: u64) -> u64 {
    MEGAHERTZ[0] / MEGAHERTZ[usize::from(is_in_odd_stretch(time, SETTINGS.throttle_ms))]
}

fn throttled_ns_until(time: u64) -> u64 {
    match SETTINGS.throttle_ms * NS_PER_MS {
        0 => 0,
        stretch => time / (2 * stretch) * stretch + (time % (2 * stretch)).saturating_sub(stretch),
    }
}

/// The start of a `gpu_metrics_v1_7`. All ones mean that there is no value.
fn table(now: u64) -> Vec<u8> {
    let state = usize::from(is_in_odd_stretch(now, SETTINGS.throttle_ms));
    let throttled = throttled_ns_until(now);
    let nanojoules = u128::from(now - throttled) * u128::from(WATTS[0])
        + u128::from(throttled) * u128::from(WATTS[1]);
    let mut table = vec![u8::MAX; 340];
    let fields = [
        (0, 2, table.len() as u64),
        (2, 2, 1 | 7 << 8),
        (4, 2, 60),
        (10, 2, WATTS[state]),
        (24, 8, (nanojoules * 65536 / 1_000_000_000) as u64),
        (40, 4, now / NS_PER_MS),
        (48, 4, throttled / NS_PER_MS),
        (52, 4, 0),
        (296, 2, MEGAHERTZ[state]),
    ];
    for (offset, bytes, value) in fields {
        table[offset..][..bytes].copy_from_slice(&value.to_le_bytes()[..bytes]);
    }
    table
}

/// A descriptor of the file `gpu_metrics`, as it is now.
pub(crate) fn open_metrics() -> io::Result<libc::c_int> {
    let mut file = memory::anonymous_file()?;
    file.write_all(&table(clock::now()))?;
    file.rewind()?;
    Ok(file.into_raw_fd())
}
