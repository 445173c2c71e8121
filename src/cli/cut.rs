use std::path::PathBuf;
use std::process::ExitCode;

use clap::ArgGroup;

use super::input::RereadableFile;
use super::output::write_trace;
use super::window::{self, Window};
use crate::offline::edit::cut::Selection;
use crate::sys;

const BY_PROCESS: &str = "By process (alone, or with either of the above)";

/// Take a part of a trace, by time, range, call or process
///
/// The part opens alone, so this is the way into a trace that is too big for a browser. Slices are
/// kept whole, and counters start with the value that they had.
#[derive(clap::Args)]
#[command(
    group = ArgGroup::new("part").required(true).multiple(true).args(window::CHOICES),
    override_usage = "rocfetto cut <IN>... -o <OUT> <OPTIONS>",
    after_long_help = "Examples:
  rocfetto cut big.perfetto-trace -o part.perfetto-trace --start 10s --end 12.5s
  rocfetto cut big.perfetto-trace -o steps.perfetto-trace --range step:100-102
  rocfetto cut big.perfetto-trace -o tokens.perfetto-trace --range hipGraphLaunch:5-8
  rocfetto cut job.perfetto-trace -o two.perfetto-trace --rank 0,7 --start 90%"
)]
pub(super) struct Args {
    /// A trace from rocfetto or another tool. Several are merged.
    #[arg(value_name = "IN", required = true)]
    inputs: Vec<PathBuf>,

    /// The Perfetto trace to write
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,

    #[command(flatten)]
    window: Window,

    /// Keep the processes with these ids, such as 812,813
    #[arg(long, value_delimiter = ',', group = "part", help_heading = BY_PROCESS)]
    pid: Vec<u32>,

    /// Keep the processes with these ranks, such as 0,7
    #[arg(long, value_delimiter = ',', group = "part", help_heading = BY_PROCESS)]
    rank: Vec<u32>,
}

pub(super) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let selection = Selection {
        pids: args.pid,
        ranks: args.rank,
        ..args.window.selection().unwrap_or_default()
    };
    let kept = write_trace(&args.output, &args.inputs, |out| {
        window::cut(&RereadableFile::open_all(&args.inputs)?, &selection, out)
    })?;
    sys::say(&format!("wrote {}: {}", args.output.display(), kept.report));
    Ok(ExitCode::SUCCESS)
}
