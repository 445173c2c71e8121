use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::bail;

use super::report::{self, DEFAULT_ROWS, ReportFormat, Style};
use super::{input, progress};
use crate::offline::analysis::summary::{Summary, SummaryOptions};
use crate::offline::analysis::{SpanCollector, render};

/// Say where the time went, and why each GPU was idle
///
/// Splits each GPU's time into compute, communication, copies and idle time, gives the cause of
/// each gap, names the straggler among ranks, and lists kernels, copies, calls and ranges by their
/// total time.
#[derive(clap::Args)]
pub(super) struct Args {
    /// A trace from rocfetto, or the PyTorch profiler's JSON
    file: PathBuf,
    #[command(flatten)]
    style: Style,
    /// List calls and device work as a tree under the ranges that they were made in
    #[arg(long)]
    tree: bool,
    /// Look at this rank alone
    #[arg(long, value_name = "N")]
    rank: Option<u32>,
}

pub(super) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let options = SummaryOptions {
        gaps: args.style.top,
        tree: args.tree,
    };
    let summary = summarize(&args.file, args.rank, options)?;
    let mut out = BufWriter::new(io::stdout().lock());
    match args.style.format {
        ReportFormat::Text => {
            render::summary_text(&summary, report::layout(args.style.top), &mut out)?
        }
        ReportFormat::Json => render::json(&summary, &mut out)?,
        ReportFormat::Csv => render::summary_csv(&summary, &mut out)?,
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

/// What `rocfetto summary FILE` prints.
pub(super) fn text(path: &Path) -> anyhow::Result<Vec<u8>> {
    let options = SummaryOptions {
        gaps: DEFAULT_ROWS,
        tree: false,
    };
    let summary = summarize(path, None, options)?;
    let mut text = Vec::new();
    render::summary_text(&summary, report::layout(DEFAULT_ROWS), &mut text)?;
    Ok(text)
}

fn summarize(path: &Path, rank: Option<u32>, options: SummaryOptions) -> anyhow::Result<Summary> {
    let mut trace = SpanCollector::new(rank);
    input::read(path, &mut trace)?;
    let ranks = trace.ranks();
    if let Some(rank) = rank.filter(|rank| !ranks.contains(rank)) {
        let known: Vec<_> = ranks.iter().map(u32::to_string).collect();
        match known.join(", ").as_str() {
            "" => bail!("{} has no ranks", path.display()),
            known => bail!("{} has no rank {rank}, only {known}", path.display()),
        }
    }
    Ok(Summary::new(trace, options, &mut progress::of_analysis())?)
}
