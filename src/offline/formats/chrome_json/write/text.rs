//! Times, strings and values as JSON.

use std::fmt;
use std::io::{self, Write};

use crate::event::Value;

/// Nanoseconds, shown as microseconds with no digit lost.
pub(super) struct Micros(pub(super) u64);

impl fmt::Display for Micros {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.0 / 1000, self.0 % 1000) {
            (micros, 0) => write!(f, "{micros}"),
            (micros, nanos) => write!(f, "{micros}.{nanos:03}"),
        }
    }
}

pub(super) struct JsonString<'a>(pub(super) &'a str);

impl fmt::Display for JsonString<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(self.0).map_err(|_| fmt::Error)?)
    }
}

pub(super) fn write_value(out: &mut impl Write, value: Value<'_>) -> io::Result<()> {
    match value {
        Value::Text(text) => Ok(serde_json::to_writer(out, text)?),
        Value::Float(number) if number.is_finite() => write!(out, "{number:?}"),
        Value::Float(_) | Value::Pointer(_) => write!(out, "\"{value}\""),
        Value::Bool(_) | Value::Unsigned(_) | Value::Signed(_) => write!(out, "{value}"),
    }
}

/// Whether the text can stand in the file as it is.
pub(super) fn is_list(text: &str) -> bool {
    serde_json::from_str::<Vec<serde_json::Value>>(text).is_ok()
}
