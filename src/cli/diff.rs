use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, ensure};

use super::analysed::{Scope, StepChoice};
use super::report::{self, ReportFormat, Style};
use crate::offline::analysis::diff::{Diff, Verdict};
use crate::offline::analysis::render;
use crate::offline::analysis::summary::SummaryOptions;
use crate::sys;

/// Tells trouble from a slower step, as diff(1) does.
const TROUBLE: u8 = 2;

/// Say what changed between two runs, for each step
///
/// Compares the steady steps of two traces: their time, the GPU's split, and the kernels, calls and
/// ranges in them. A difference counts only if it is larger than the spread between steps. The files
/// may come from different tools, and have different numbers of steps.
#[derive(clap::Args)]
#[command(after_long_help = "Example:
  rocfetto diff main.perfetto-trace branch.perfetto-trace --fail-over 5%")]
pub(super) struct Args {
    /// A trace from rocfetto, rocprofv3, the PyTorch profiler or another tool
    before: PathBuf,
    /// Another, of the changed program
    after: PathBuf,
    /// Exit with 1 if a step got this much slower, such as 5%. An error exits with 2.
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    fail_over: Option<f64>,
    #[command(flatten)]
    style: Style,
    #[command(flatten)]
    steps: StepChoice,
    #[command(flatten)]
    scope: Scope,
}

fn percent(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().trim_end_matches('%').trim_end().parse().ok();
    let number = number.filter(|number: &f64| number.is_finite() && *number >= 0.0);
    number.ok_or("expected a share such as 5% or 2.5%")
}

pub(super) fn run(args: Args) -> anyhow::Result<ExitCode> {
    compare(&args).or_else(|error| {
        sys::say(&format!("{error:#}"));
        Ok(TROUBLE.into())
    })
}

fn compare(args: &Args) -> anyhow::Result<ExitCode> {
    let summarize = |file: &PathBuf| {
        let options = SummaryOptions {
            for_diff: true,
            ..SummaryOptions::default()
        };
        let summary = args
            .scope
            .summarize(std::slice::from_ref(file), &args.steps, options)?;
        ensure!(
            !summary.gpus.is_empty(),
            "{} has no work on a GPU to compare",
            file.display()
        );
        Ok(summary)
    };
    let summaries = [summarize(&args.before)?, summarize(&args.after)?];
    let diff = Diff::new(summaries, args.fail_over).context("there is nothing to compare")?;
    let mut out = BufWriter::new(io::stdout().lock());
    let written = match args.style.format {
        ReportFormat::Text => render::diff_text(&diff, report::layout(args.style.top), &mut out),
        ReportFormat::Json => render::json(&diff, &mut out),
        ReportFormat::Csv => render::diff_csv(&diff, &mut out),
    };
    match written.and_then(|()| out.flush()) {
        // The status tells of a slower step, even if nobody reads to the end.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => return Err(error.into()),
        _ => {}
    }
    let slower = diff.step.percent();
    let Some(limit) = args.fail_over.filter(|&limit| slower > limit) else {
        return Ok(ExitCode::SUCCESS);
    };
    let fails = diff.step.verdict == Verdict::Slower;
    let but = if fails {
        ""
    } else {
        ", but within the noise; record more steps to tell"
    };
    sys::say(&format!(
        "a step is {slower:.1}% slower, which is over {limit}%{but}"
    ));
    Ok(if fails {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    })
}
