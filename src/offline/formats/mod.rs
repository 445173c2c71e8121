//! The formats that a trace file can have.

pub(crate) mod chrome_json;
