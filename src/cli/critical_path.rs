use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use super::analysed::Scope;
use super::input::RereadableFile;
use super::output::write_trace;
use super::progress;
use super::report::{self, ReportFormat, Style};
use crate::offline::analysis::path::{Annotator, CriticalPath};
use crate::offline::analysis::render;
use crate::offline::edit::Rereadable;

/// Find the chain of work that decides how long the program takes
///
/// Walks back from the end of the trace, through kernels, queues, launches, host threads and
/// synchronising calls, always to what was waited for last. Making anything else faster does not
/// make the program end sooner.
#[derive(clap::Args)]
pub(super) struct Args {
    /// A trace from rocfetto, rocprofv3, the PyTorch profiler or another tool. Several are merged.
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Also write the trace as a Perfetto file that shows the path as a track
    #[arg(short, long, value_name = "COPY")]
    output: Option<PathBuf>,
    #[command(flatten)]
    style: Style,
    #[command(flatten)]
    scope: Scope,
}

pub(super) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut trace = args.scope.collector(None);
    let mut path = match &args.output {
        None => {
            args.scope.read(&args.files, &mut trace)?;
            CriticalPath::new(trace, &mut progress::of_analysis())?
        }
        Some(copy) => write_trace(copy, &args.files, |out| {
            let input = RereadableFile::open_all(&args.files)?;
            args.scope.feed(&input, &mut trace)?;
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
