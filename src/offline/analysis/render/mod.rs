//! The results of the analyses as text, JSON and CSV.

mod csv;
mod diff;
mod findings;
mod grid;
mod path;
mod summary;

use std::io::{self, Write};

use serde::Serialize;

pub(crate) use self::csv::{diff_csv, path_csv, summary_csv};
pub(crate) use diff::diff_text;
pub(crate) use path::path_text;
pub(crate) use summary::summary_text;

/// How much text there is room for.
#[derive(Clone, Copy)]
pub(crate) struct TextLayout {
    pub columns: usize,
    /// Of each table.
    pub rows: usize,
}

pub(crate) fn json(value: &impl Serialize, out: &mut dyn Write) -> io::Result<()> {
    serde_json::to_writer_pretty(&mut *out, value)?;
    writeln!(out)
}
