//! The results of the analyses as text, JSON, CSV and folded stacks.

mod csv;
mod diff;
mod findings;
mod grid;
mod job;
mod path;
mod summary;

use std::io::{self, Write};

use serde::Serialize;

pub(crate) use self::csv::{diff_csv, path_csv, summary_csv};
pub(crate) use diff::diff_text;
pub(crate) use path::path_text;
pub(crate) use summary::summary_text;

use super::summary::WeightedStacks;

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

/// What flame graph tools read: a line for each stack, with semicolons between its frames.
pub(crate) fn folded(stacks: &WeightedStacks, out: &mut dyn Write) -> io::Result<()> {
    for (frames, nanos) in stacks {
        let plain = |frame: &String| frame.replace(';', ",").replace(char::is_control, " ");
        let frames: Vec<_> = frames.iter().map(plain).collect();
        writeln!(out, "{} {nanos}", frames.join(";"))?;
    }
    Ok(())
}
