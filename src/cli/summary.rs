use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use super::analysed::{Scope, StepChoice};
use super::report::{self, DEFAULT_ROWS, Style};
use crate::offline::analysis::render;
use crate::offline::analysis::summary::SummaryOptions;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum SummaryFormat {
    /// Tables that fit the terminal
    Text,
    /// Every figure, with times in nanoseconds
    Json,
    /// A row for each name, with times in nanoseconds
    Csv,
    /// The launching stacks with their nanoseconds on the GPU, for flame graph tools
    Folded,
}

/// Say what to fix, and where the time went
///
/// Finds the step that repeats, and opens with what would make it faster, the largest gain first.
/// Then it splits each GPU's time into compute, communication, copies and idle time, gives the
/// cause of each gap, and lists kernels, copies, calls and ranges by their total time.
#[derive(clap::Args)]
pub(super) struct Args {
    /// A trace from rocfetto, rocprofv3, the PyTorch profiler or another tool. Several are merged.
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    style: Style<SummaryFormat>,
    /// List calls and device work as a tree under the ranges that they were made in
    #[arg(long)]
    tree: bool,
    #[command(flatten)]
    steps: StepChoice,
    #[command(flatten)]
    scope: Scope,
}

pub(super) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let options = SummaryOptions {
        gaps: args.style.top,
        tree: args.tree,
        weighted_stacks: args.style.format == SummaryFormat::Folded,
        ..SummaryOptions::default()
    };
    let summary = args.scope.summarize(&args.files, &args.steps, options)?;
    let mut out = BufWriter::new(io::stdout().lock());
    match args.style.format {
        SummaryFormat::Text => {
            render::summary_text(&summary, report::layout(args.style.top), &mut out)?
        }
        SummaryFormat::Json => render::json(&summary, &mut out)?,
        SummaryFormat::Csv => render::summary_csv(&summary, &mut out)?,
        SummaryFormat::Folded => render::folded(&summary.weighted_stacks, &mut out)?,
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

/// What `rocfetto summary FILE` prints.
pub(super) fn text(path: &Path) -> anyhow::Result<Vec<u8>> {
    let options = SummaryOptions {
        gaps: DEFAULT_ROWS,
        ..SummaryOptions::default()
    };
    let summary = Scope::default().summarize(&[path.into()], &StepChoice::default(), options)?;
    let mut text = Vec::new();
    render::summary_text(&summary, report::layout(DEFAULT_ROWS), &mut text)?;
    Ok(text)
}
