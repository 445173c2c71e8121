//! Tables and paragraphs that fit a terminal.

use std::io::{self, Write};

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::TextLayout;

/// The last column keeps this much, however narrow the terminal.
const MIN_TEXT_COLUMNS: usize = 20;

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
        writeln!(out, "\n{}", fit(title, self.layout.columns))?;
        let width = |column: usize| {
            let widths = self.rows.iter().map(|row| row[column].width());
            widths.max().unwrap_or(0)
        };
        let widths: Vec<_> = (0..self.rows[0].len() - 1).map(width).collect();
        let used = widths.iter().map(|width| width + 2).sum::<usize>() + 2;
        let room = (self.layout.columns.saturating_sub(used)).max(MIN_TEXT_COLUMNS);
        for row in &self.rows {
            for (cell, width) in row.iter().zip(&widths) {
                write!(out, "  {cell:>width$}")?;
            }
            writeln!(out, "  {}", fit(&row[widths.len()], room))?;
        }
        if self.left_out > 0 {
            writeln!(out, "  … and {} more", self.left_out)?;
        }
        Ok(())
    }
}

/// Cuts text to a width, and keeps its control characters from reaching the terminal.
pub(super) fn fit(text: &str, columns: usize) -> String {
    let width = |letter: char| letter.width().unwrap_or(1);
    let mut letters = (text.chars()).map(|c| if c.is_control() { '\u{b7}' } else { c });
    if letters.clone().map(width).sum::<usize>() <= columns {
        return letters.collect();
    }
    let mut used = 1;
    let fitting = letters.by_ref().take_while(|&letter| {
        used += width(letter);
        used <= columns
    });
    fitting.chain(['…']).collect()
}

/// Breaks text into lines at its spaces.
pub(super) fn paragraph(text: &str, layout: TextLayout, out: &mut dyn Write) -> io::Result<()> {
    let words: Vec<_> = text
        .split(' ')
        .map(|word| fit(word, layout.columns - 2))
        .collect();
    let options = textwrap::Options::new(layout.columns)
        .subsequent_indent("  ")
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    writeln!(out, "{}", textwrap::fill(&words.join(" "), options))
}

#[test]
fn text_is_cut_to_fit_and_made_harmless() {
    assert_eq!(fit("abcdef", 6), "abcdef");
    assert_eq!(fit("abcdefg", 6), "abcde…");
    assert_eq!(fit("日本語の名前", 6), "日本…");
    assert_eq!(fit("✅✅✅✅", 6), "✅✅…");
    assert_eq!(fit("a\x1b[2J\nb", 20), "a·[2J·b");
}
