//! CSV. A summary begins with the columns of rocprofv3's statistics.

use std::fmt;
use std::io::{self, Write};

use csv::{QuoteStyle, WriterBuilder};

use crate::offline::analysis::diff::Diff;
use crate::offline::analysis::distribution::Statistics;
use crate::offline::analysis::path::PathSummary;
use crate::offline::analysis::summary::{Branch, Summary};
use crate::offline::analysis::units::percentage;

const STATISTICS: &str = r#""Name","Calls","TotalDurationNs","AverageNs","Percentage","MinNs","MaxNs","StdDev","MedianNs","P99Ns","Category""#;

/// Text that stays text, even in a spreadsheet. It is always in quotes, while a number or a missing
/// value never is. The crate has no such style for a whole row.
struct CsvText<'a>(&'a str);

impl fmt::Display for CsvText<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_formula = self.0.starts_with(['=', '+', '-', '@', '\t', '\r']);
        let guard = if is_formula { "'" } else { "" };
        // CSV is often printed, and a terminal would obey an escape code.
        let is_code = |letter: char| letter.is_control() && !matches!(letter, '\t' | '\n' | '\r');
        let text = self.0.replace(is_code, "\u{b7}");
        let mut field = WriterBuilder::new()
            .quote_style(QuoteStyle::Always)
            .buffer_capacity(256)
            .from_writer(Vec::new());
        field
            .write_record([format!("{guard}{text}")])
            .map_err(|_| fmt::Error)?;
        let line = field.into_inner().map_err(|_| fmt::Error)?;
        f.write_str(String::from_utf8_lossy(&line).trim_end_matches('\n'))
    }
}

fn statistics(
    summary: &Summary,
    (name, category): (&str, &str),
    of: &Statistics,
    out: &mut dyn Write,
) -> io::Result<()> {
    let table = summary.tables.iter().find(|t| t.category == category);
    write!(
        out,
        "{},{},{},{:.6},{:.6},{},{},{:.6},{},{},{}",
        CsvText(name),
        of.count,
        of.total_ns,
        of.mean_ns,
        percentage(of.total_ns, table.map_or(0, |table| table.total_ns)),
        of.min_ns,
        of.max_ns,
        of.stddev_ns,
        of.median_ns,
        of.p99_ns,
        CsvText(category)
    )
}

fn branches(
    summary: &Summary,
    level: &[Branch],
    ranges: &mut Vec<String>,
    out: &mut dyn Write,
) -> io::Result<()> {
    for branch in level {
        let names = (&*branch.name, &*branch.category);
        statistics(summary, names, &branch.statistics, out)?;
        writeln!(
            out,
            ",{},{}",
            branch.device_ns,
            CsvText(&ranges.join(" > "))
        )?;
        ranges.push(branch.name.to_string());
        branches(summary, &branch.children, ranges, out)?;
        ranges.pop();
    }
    Ok(())
}

pub(crate) fn summary_csv(summary: &Summary, out: &mut dyn Write) -> io::Result<()> {
    if let Some(tree) = &summary.tree {
        writeln!(out, r#"{STATISTICS},"DeviceNs","Ranges""#)?;
        return branches(summary, tree, &mut Vec::new(), out);
    }
    writeln!(out, "{STATISTICS}")?;
    for table in &summary.tables {
        for row in &table.rows {
            statistics(summary, (&row.name, &table.category), &row.statistics, out)?;
            writeln!(out)?;
        }
    }
    Ok(())
}

pub(crate) fn path_csv(path: &PathSummary, out: &mut dyn Write) -> io::Result<()> {
    let heading = r#""Name","Kind","Steps","TotalDurationNs","Percentage","Pid","Rank""#;
    writeln!(out, "{heading}")?;
    for row in &path.rows {
        let rank = row.process.rank.map(|rank| rank.to_string());
        writeln!(
            out,
            "{},{},{},{},{:.6},{},{}",
            CsvText(row.name.as_deref().unwrap_or_default()),
            CsvText(row.kind.label()),
            row.steps,
            row.total_ns,
            percentage(row.total_ns, path.duration_ns),
            row.process.pid,
            rank.unwrap_or_default(),
        )?;
    }
    Ok(())
}

pub(crate) fn diff_csv(diff: &Diff, out: &mut dyn Write) -> io::Result<()> {
    let heading = r#""Kind","Name","Verdict","BeforeNs","AfterNs","ChangeNs","NoiseNs","BeforeCount","AfterCount""#;
    writeln!(out, "{heading}")?;
    for change in diff.changes() {
        writeln!(
            out,
            "{},{},{},{:.0},{:.0},{:.0},{:.0},{:.3},{:.3}",
            CsvText(change.kind.label()),
            CsvText(&change.name),
            CsvText(change.verdict.label()),
            change.before_ns,
            change.after_ns,
            change.change_ns,
            change.noise_ns,
            change.before_count,
            change.after_count,
        )?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_escape_code_does_not_reach_the_terminal() {
        assert_eq!(
            super::CsvText("a\x1b[2J\u{9b}\n").to_string(),
            "\"a·[2J·\n\""
        );
    }
}
