//! Exact decimal numbers. An `f64` cannot hold the nanoseconds of a long uptime or of a date.

/// The number in `text` times 10^`scale`, rounded to the nearest integer.
pub(crate) fn scaled(text: &str, scale: i32) -> Option<i128> {
    let text = text.trim_ascii();
    let (sign, text) = text.strip_prefix('-').map_or((1, text), |rest| (-1, rest));
    let (digits, exponent) = match text.split_once(['e', 'E']) {
        Some((digits, exponent)) => (digits, exponent.parse::<i16>().ok()?),
        None => (text, 0),
    };
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    if whole.is_empty() && fraction.is_empty() {
        return None;
    }
    let mut before_point = whole.len() as i64 + i64::from(exponent) + i64::from(scale);
    let mut value: i128 = 0;
    for byte in whole.bytes().chain(fraction.bytes()) {
        let digit = i128::from(char::from(byte).to_digit(10)?);
        match before_point {
            1.. => value = value.checked_mul(10)?.checked_add(digit)?,
            0 => value = value.checked_add((digit >= 5).into())?,
            _ => {}
        }
        before_point -= 1;
    }
    if value != 0 && before_point > 0 {
        value = value.checked_mul(10_i128.checked_pow(before_point.try_into().ok()?)?)?;
    }
    Some(sign * value)
}

/// The number in `text` if it is whole, however it is written: `2`, `2.0` or `2e0`.
pub(crate) fn whole<T: TryFrom<i128>>(text: &str) -> Option<T> {
    let value = match text.parse() {
        Ok(value) => value,
        Err(_) => scaled(text, 9).filter(|nano| nano % 1_000_000_000 == 0)? / 1_000_000_000,
    };
    value.try_into().ok()
}

/// A count, id or address as a program prints it: in plain digits, or in hexadecimal after `0x`.
///
/// One that has been through a float, as in pandas, counts only if the float could hold it exactly.
pub(crate) fn unsigned(text: &str) -> Option<u64> {
    match (text.strip_prefix("0x"), text.strip_suffix(".0")) {
        (Some(digits), _) => u64::from_str_radix(digits, 16).ok(),
        (None, Some(digits)) => digits
            .parse()
            .ok()
            .filter(|&it| it < 1 << f64::MANTISSA_DIGITS),
        (None, None) => text.parse().ok(),
    }
}

/// Microseconds as nanoseconds. Perfetto's times are signed, so ours stay below 2^63.
pub(crate) fn nanos(micros: &str) -> Option<u64> {
    i64::try_from(scaled(micros, 3)?).ok()?.try_into().ok()
}
