//! Sizes, durations and lists of numbers, as users write them.

use std::ops::RangeInclusive;
use std::time::Duration;

/// `64M`, `1.5 GB`, `512KiB`, or a bare number of `bare_unit` bytes. Units are powers of 1,024.
pub(crate) fn parse_size(text: &str, bare_unit: u64) -> Result<u64, String> {
    let unit = |suffix: &str| match suffix {
        "" => Some(bare_unit),
        "b" => Some(1),
        "k" | "kb" | "kib" => Some(1 << 10),
        "m" | "mb" | "mib" => Some(1 << 20),
        "g" | "gb" | "gib" => Some(1 << 30),
        "t" | "tb" | "tib" => Some(1 << 40),
        _ => None,
    };
    scaled(text, unit).ok_or_else(|| "expected a size, such as 512K, 64M or 2G".into())
}

/// `250ms`, `1.5 s`, `2min`, or a bare number of `bare_unit`.
pub(crate) fn parse_duration(text: &str, bare_unit: Duration) -> Result<Duration, String> {
    const SECOND: u64 = 1_000_000_000;
    let unit = |suffix: &str| match suffix {
        "" => Some(crate::sys::clock::nanos_of(bare_unit)),
        "ns" | "nsec" => Some(1),
        "us" | "µs" | "usec" => Some(1_000),
        "ms" | "msec" => Some(1_000_000),
        "s" | "sec" => Some(SECOND),
        "m" | "min" => Some(60 * SECOND),
        "h" | "hour" => Some(3600 * SECOND),
        _ => None,
    };
    scaled(text, unit)
        .map(Duration::from_nanos)
        .ok_or_else(|| "expected a duration, such as 250ms, 1.5s or 2min".into())
}

/// A decimal number times its unit, rounded down. `None` if it is malformed or too large.
fn scaled(text: &str, unit: impl Fn(&str) -> Option<u64>) -> Option<u64> {
    let text = text.trim().to_ascii_lowercase();
    let suffix = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    let number = &text[..text.len() - suffix.len()];
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    let product = digits.checked_mul(unit(suffix.trim_start())?.into())?;
    let divisor = 10u128.checked_pow(fraction.len().try_into().ok()?)?;
    (product / divisor).try_into().ok()
}

/// A set of ranks, GPUs or launches.
#[derive(Clone, Debug)]
pub(super) struct Numbers(Vec<RangeInclusive<u64>>);

impl Numbers {
    pub(super) fn only(number: u64) -> Self {
        Self(vec![number..=number])
    }

    /// Reads `1,4-6`, also in rocprofv3's brackets: `[1, [4-6]]`.
    pub(super) fn parse(text: &str, least: u64) -> Result<Self, String> {
        let range = |part: &str| {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            let first = first.parse().ok()?;
            let last = last.parse().ok()?;
            (least <= first && first <= last).then_some(first..=last)
        };
        let parts = text.split([',', ' ', '[', ']']);
        let ranges: Option<Vec<_>> = parts.filter(|part| !part.is_empty()).map(range).collect();
        (ranges.filter(|ranges| !ranges.is_empty()).map(Self))
            .ok_or_else(|| format!("expected numbers from {least} up, such as 1,4-6"))
    }

    pub(super) fn contains(&self, number: u64) -> bool {
        self.0.iter().any(|range| range.contains(&number))
    }

    pub(super) fn lowest(&self) -> Option<u64> {
        self.0.iter().map(|range| *range.start()).min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes() {
        for (text, bytes) in [
            ("64M", 67_108_864),
            ("1.5 gb", 1_610_612_736),
            ("512KiB", 524_288),
            (".5k", 512),
            ("7B", 7),
            ("3", 3_000),
        ] {
            assert_eq!(parse_size(text, 1000), Ok(bytes), "{text}");
        }
        for text in ["", "M", ".", "-1M", "1,5M", "1.2.3", "1e3", "99999999T"] {
            assert!(parse_size(text, 1).is_err(), "{text}");
        }
    }

    #[test]
    fn durations() {
        let nanos = |text| parse_duration(text, Duration::from_secs(1)).map(|d| d.as_nanos());
        assert_eq!(nanos("0.1"), Ok(100_000_000));
        assert_eq!(nanos("250ms"), Ok(250_000_000));
        assert_eq!(nanos("1.5 us"), Ok(1_500));
        assert_eq!(nanos("2min"), Ok(120_000_000_000));
        assert!(nanos("soon").is_err() && nanos("9999999h").is_err());
    }
}
