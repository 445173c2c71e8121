use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;

use super::input;
use crate::dump::{Detail, DumpSink};

/// Print a trace as normalised text, or compare it with a golden file
///
/// The text shows each track with its slices in time order, nested by indentation. Times are
/// nanoseconds since the first event. Processes, threads, hosts and launches get serial numbers,
/// so that equal traces give equal text.
#[derive(clap::Args)]
#[command(after_long_help = "Examples:
  rocfetto dump --no-times good.perfetto-trace > golden.txt
  rocfetto dump --no-times new.perfetto-trace --diff golden.txt")]
pub(super) struct Args {
    /// A trace from rocfetto, rocprofv3, rocprof, rpd, PyTorch or JAX
    file: PathBuf,

    /// Leave out what differs between runs: times, pointers and correlation ids
    #[arg(long)]
    no_times: bool,

    /// Print only how the dump differs from this file, and exit with 1 if it does
    #[arg(long, value_name = "GOLDEN")]
    diff: Option<PathBuf>,
}

pub(super) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let read_golden = |path: &PathBuf| {
        fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
    };
    let golden = args.diff.as_ref().map(read_golden).transpose()?;
    let mut collector = DumpSink::new(if args.no_times {
        Detail::NoTimes
    } else {
        Detail::Full
    });
    let outcome = input::read(&args.file, &mut collector)?;
    let dump = collector.finish(outcome.cut_off)?;
    match golden.map(|golden| dump.diff(&golden)) {
        None => write!(io::stdout(), "{dump}")?,
        Some(None) => {}
        Some(Some(diff)) => {
            // The status tells of the difference, even if nobody reads to the end of it.
            let _ = write!(io::stdout(), "{diff}");
            return Ok(ExitCode::FAILURE);
        }
    }
    Ok(ExitCode::SUCCESS)
}
