//! Numbers for people.

/// Three significant digits, in the first unit that leaves less than a thousand.
fn scaled(number: u64, step: f64, units: &[&str]) -> String {
    let mut value = number as f64;
    let mut unit = 0;
    while value >= 999.5 && unit + 1 < units.len() {
        value /= step;
        unit += 1;
    }
    let decimals = match value {
        _ if unit == 0 => 0,
        ..9.995 => 2,
        ..99.95 => 1,
        _ => 0,
    };
    format!("{value:.decimals$} {}", units[unit])
}

pub(super) fn time(nanoseconds: u64) -> String {
    scaled(nanoseconds, 1000.0, &["ns", "µs", "ms", "s"])
}

/// A time since the start of the trace, fine enough to find it in the viewer.
pub(super) fn moment(nanoseconds: u64) -> String {
    format!("{:.6} s", nanoseconds as f64 / 1e9)
}

pub(super) fn size(bytes: u64) -> String {
    scaled(bytes, 1024.0, &["B", "KiB", "MiB", "GiB", "TiB"])
}

pub(super) fn percentage(part: u64, whole: u64) -> f64 {
    100.0 * part as f64 / whole.max(1) as f64
}

pub(super) fn share(part: u64, whole: u64) -> String {
    format!("{:.1}%", percentage(part, whole))
}

#[test]
fn numbers_keep_three_digits() {
    let times = [0, 999, 1000, 9_996, 999_499, 999_500, 3_600_000_000_000].map(time);
    let expected = [
        "0 ns", "999 ns", "1.00 µs", "10.0 µs", "999 µs", "1.00 ms", "3600 s",
    ];
    assert_eq!(times, expected);
    assert_eq!(
        [512, 1536, 64 << 30].map(size),
        ["512 B", "1.50 KiB", "64.0 GiB"]
    );
}
