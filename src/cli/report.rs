//! What the analyses share: their formats, and the terminal's width.

use std::io;

use clap::builder::RangedU64ValueParser;
use terminal_size::{Width, terminal_size_of};

use crate::offline::analysis::render::TextLayout;

pub(super) const DEFAULT_ROWS: usize = 10;
const DEFAULT_COLUMNS: usize = 100;
const MIN_COLUMNS: usize = 40;

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum ReportFormat {
    /// Tables that fit the terminal
    Text,
    /// Every figure, with times in nanoseconds
    Json,
    /// A row for each name, with times in nanoseconds
    Csv,
}

#[derive(clap::Args)]
pub(super) struct Style<F: clap::ValueEnum + Send + Sync + 'static = ReportFormat> {
    /// How to print the result
    #[arg(short, long, value_enum, default_value = "text")]
    pub(super) format: F,
    /// Show this many rows of each table in text, and of the summary's gaps in JSON
    #[arg(long, value_name = "N", default_value_t = DEFAULT_ROWS)]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..=100_000))]
    pub(super) top: usize,
}

pub(super) fn layout(rows: usize) -> TextLayout {
    let chosen = std::env::var("COLUMNS").ok().and_then(|n| n.parse().ok());
    let columns = chosen.or_else(terminal_columns).unwrap_or(DEFAULT_COLUMNS);
    TextLayout {
        columns: columns.max(MIN_COLUMNS),
        rows,
    }
}

/// Stderr counts too, so that `| less` gets the full width.
fn terminal_columns() -> Option<usize> {
    let size = terminal_size_of(io::stdout()).or_else(|| terminal_size_of(io::stderr()));
    size.map(|(Width(columns), _)| columns.into())
}
