//! Tables and paragraphs that fit a terminal.

use std::io::{self, Write};

use unicode_width::UnicodeWidthStr;

use super::TextLayout;
use crate::offline::analysis::units::{shorten, shorten_apart};

/// The last column keeps this much, however narrow the terminal.
const MIN_TEXT_COLUMNS: usize = 20;
const MIN_GPU_ROWS: usize = 16;

/// The last column is text, which is cut to fit. The others are aligned to the right.
pub(super) struct Grid {
    rows: Vec<Vec<String>>,
    layout: TextLayout,
    left_out: usize,
}

impl Grid {
    pub fn new(heading: &[&str], layout: TextLayout) -> Self {
        Self {
            rows: vec![heading.iter().map(|&cell| cell.to_owned()).collect()],
            layout,
            left_out: 0,
        }
    }

    pub fn push(&mut self, row: Vec<String>) {
        self.rows.push(row);
    }

    /// Adds a row for as many items as the layout has room for.
    pub fn top<T>(mut self, items: &[T], row: impl Fn(&T) -> Vec<String>) -> Self {
        self.rows
            .extend(items.iter().take(self.layout.rows).map(row));
        self.left_out = items.len().saturating_sub(self.layout.rows);
        self
    }

    /// For a table with rows for each GPU, which shows those of a whole machine in any layout.
    pub fn of_gpus(mut self) -> Self {
        let room = 1 + self.layout.rows.max(MIN_GPU_ROWS);
        self.left_out = self.rows.len().saturating_sub(room);
        self.rows.truncate(room);
        self
    }

    /// Drops a column that would say the same in every row.
    pub fn without(mut self, column: usize, drop: bool) -> Self {
        if drop {
            for row in &mut self.rows {
                row.remove(column);
            }
        }
        self
    }

    /// Writes nothing if there are no rows.
    pub fn write(self, title: &str, out: &mut dyn Write) -> io::Result<()> {
        if self.rows.len() == 1 {
            return Ok(());
        }
        writeln!(out, "\n{}", shorten(title, self.layout.columns))?;
        let width = |column: usize| {
            let widths = self.rows.iter().map(|row| row[column].width());
            widths.max().unwrap_or(0)
        };
        let widths: Vec<_> = (0..self.rows[0].len() - 1).map(width).collect();
        let used = widths.iter().map(|width| width + 2).sum::<usize>() + 2;
        let room = (self.layout.columns.saturating_sub(used)).max(MIN_TEXT_COLUMNS);
        let texts: Vec<_> = self.rows.iter().map(|row| &row[widths.len()]).collect();
        for (row, text) in self.rows.iter().zip(shorten_apart(&texts, room)) {
            for (cell, width) in row.iter().zip(&widths) {
                write!(out, "  {cell:>width$}")?;
            }
            writeln!(out, "  {text}")?;
        }
        if self.left_out > 0 {
            writeln!(out, "  … and {} more", self.left_out)?;
        }
        Ok(())
    }
}

/// Breaks text into lines at its spaces.
pub(super) fn paragraph(text: &str, layout: TextLayout, out: &mut dyn Write) -> io::Result<()> {
    indented(text, ["", "  "], layout, out)
}

/// The same, with what begins the first line and what begins the others.
pub(super) fn indented(
    text: &str,
    [first, others]: [&str; 2],
    layout: TextLayout,
    out: &mut dyn Write,
) -> io::Result<()> {
    let room = layout.columns - first.len().max(others.len());
    let words: Vec<_> = text.split(' ').map(|word| shorten(word, room)).collect();
    let options = textwrap::Options::new(layout.columns)
        .initial_indent(first)
        .subsequent_indent(others)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    writeln!(out, "{}", textwrap::fill(&words.join(" "), options))
}
