use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use super::input::{self, RereadableFile};
use super::output::write_trace;
use super::progress;
use super::report::{self, ReportFormat, Style};
use crate::offline::analysis::path::{Annotator, CriticalPath};
use crate::offline::analysis::{SpanCollector, render};
use crate::offline::edit::Rereadable;

/// Find the chain of work that decides how long the program takes
///
/// Walks back from the end of the trace, through kernels, queues, launches, host threads and
/// synchronising calls, always to what was waited for last. Making anything else faster does not
/// make the program end sooner.
#[derive(clap::Args)]
pub(super) struct Args {
    /// A trace from rocfetto, or the PyTorch profiler's JSON
    file: PathBuf,
    /// Also write the trace as a Perfetto file that shows the path as a track
    #[arg(short, long, value_name = "COPY")]
    output: Option<PathBuf>,
    #[command(flatten)]
    style: Style,
}

pub(super) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut trace = SpanCollector::new(None);
    let mut path = match &args.output {
        None => {
            input::read(&args.file, &mut trace)?;
            CriticalPath::new(trace, &mut progress::of_analysis())?
        }
        Some(copy) => write_trace(copy, &[&args.file], |out| {
            let input = RereadableFile::open(&args.file)?;
            input.feed(&mut trace)?;
            let mut path = CriticalPath::new(trace, &mut progress::of_analysis())?;
            input.feed(&mut Annotator::new(&mut path, out)?)?;
            Ok(path)
        })?,
    };
    let summary = path.summary()?;
    let mut out = BufWriter::new(io::stdout().lock());
    match args.style.format {
        ReportFormat::Text => {
            render::path_text(&summary, report::layout(args.style.top), &mut out)?
        }
        ReportFormat::Json => render::json(&summary, &mut out)?,
        ReportFormat::Csv => render::path_csv(&summary, &mut out)?,
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}
