//! CSV. A summary begins with the columns of rocprofv3's statistics.

use std::io::{self, Write};

use csv::{QuoteStyle, Writer, WriterBuilder};

use super::units::percentage;
use crate::offline::analysis::distribution::Statistics;
use crate::offline::analysis::path::PathSummary;
use crate::offline::analysis::summary::{Branch, Summary};

const STATISTICS: [&str; 11] = [
    "Name",
    "Calls",
    "TotalDurationNs",
    "AverageNs",
    "Percentage",
    "MinNs",
    "MaxNs",
    "StdDev",
    "MedianNs",
    "P99Ns",
    "Category",
];
const PATH: [&str; 7] = [
    "Name",
    "Kind",
    "Steps",
    "TotalDurationNs",
    "Percentage",
    "Pid",
    "Rank",
];

struct CsvFile<'a>(Writer<&'a mut dyn Write>);

impl<'a> CsvFile<'a> {
    fn new(out: &'a mut dyn Write) -> Self {
        Self(
            WriterBuilder::new()
                .quote_style(QuoteStyle::NonNumeric)
                .from_writer(out),
        )
    }

    fn row(&mut self, cells: impl IntoIterator<Item = impl AsRef<[u8]>>) -> io::Result<()> {
        // A closed pipe must keep its kind, which the crate's own conversion drops.
        self.0
            .write_record(cells)
            .map_err(|error| match error.into_kind() {
                csv::ErrorKind::Io(error) => error,
                other => io::Error::other(format!("{other:?}")),
            })
    }
}

/// Keeps a spreadsheet from taking text for a formula.
fn text(text: &str) -> String {
    let is_formula = text.starts_with(['=', '+', '-', '@', '\t', '\r']);
    let guard = if is_formula { "'" } else { "" };
    format!("{guard}{text}")
}

fn real(number: f64) -> String {
    format!("{number:.6}")
}

fn statistics(summary: &Summary, name: &str, category: &str, of: &Statistics) -> [String; 11] {
    let table = summary
        .tables
        .iter()
        .find(|table| table.category == category);
    [
        text(name),
        of.count.to_string(),
        of.total_ns.to_string(),
        real(of.mean_ns),
        real(percentage(
            of.total_ns,
            table.map_or(0, |table| table.total_ns),
        )),
        of.min_ns.to_string(),
        of.max_ns.to_string(),
        real(of.stddev_ns),
        of.median_ns.to_string(),
        of.p99_ns.to_string(),
        text(category),
    ]
}

fn branches(
    summary: &Summary,
    level: &[Branch],
    ranges: &mut Vec<String>,
    file: &mut CsvFile<'_>,
) -> io::Result<()> {
    for branch in level {
        let cells = statistics(summary, &branch.name, &branch.category, &branch.statistics);
        let more = [branch.device_ns.to_string(), text(&ranges.join(" > "))];
        file.row(cells.iter().chain(&more))?;
        ranges.push(branch.name.to_string());
        branches(summary, &branch.children, ranges, file)?;
        ranges.pop();
    }
    Ok(())
}

pub(crate) fn summary_csv(summary: &Summary, out: &mut dyn Write) -> io::Result<()> {
    let mut file = CsvFile::new(out);
    if let Some(tree) = &summary.tree {
        file.row(STATISTICS.iter().chain(&["DeviceNs", "Ranges"]))?;
        branches(summary, tree, &mut Vec::new(), &mut file)?;
    } else {
        file.row(STATISTICS)?;
        for table in &summary.tables {
            for row in &table.rows {
                file.row(statistics(
                    summary,
                    &row.name,
                    &table.category,
                    &row.statistics,
                ))?;
            }
        }
    }
    file.0.flush()
}

pub(crate) fn path_csv(path: &PathSummary, out: &mut dyn Write) -> io::Result<()> {
    let mut file = CsvFile::new(out);
    file.row(PATH)?;
    for row in &path.rows {
        file.row([
            text(row.name.as_deref().unwrap_or_default()),
            text(row.kind.label()),
            row.steps.to_string(),
            row.total_ns.to_string(),
            real(percentage(row.total_ns, path.duration_ns)),
            row.process.pid.to_string(),
            row.process
                .rank
                .map(|rank| rank.to_string())
                .unwrap_or_default(),
        ])?;
    }
    file.0.flush()
}
