use std::path::PathBuf;
use std::process::ExitCode;

use clap::ArgGroup;

use super::input::Replay;
use super::output::write_trace;
use crate::edit::cut::{Edge, Occurrences, Selection, Span, Time, cut};
use crate::os;

const BY_TIME: &str = "By time (keeps whatever runs between the two)";
const BY_RANGE: &str = "By marker range (keeps what starts in it, and the device work launched)";
const BY_PROCESS: &str = "By process (alone, or with either of the above)";

/// Take a part of a trace, by time, marker range or process
///
/// The part opens alone, so this is the way into a trace that is too big for a browser. Slices are
/// kept whole, and counters start with the value that they had.
#[derive(clap::Args)]
#[command(
    group = ArgGroup::new("part").required(true).multiple(true),
    override_usage = "rocfetto cut <IN> -o <OUT> <OPTIONS>",
    after_long_help = "Examples:
  rocfetto cut big.perfetto-trace -o part.perfetto-trace --start 10s --end 12.5s
  rocfetto cut big.perfetto-trace -o steps.perfetto-trace --range step --occurrence 100-102
  rocfetto cut job.perfetto-trace -o two.perfetto-trace --rank 0,7 --start 90%"
)]
pub(super) struct Args {
    /// A trace from rocfetto, or Chrome JSON
    #[arg(value_name = "IN")]
    input: PathBuf,

    /// The Perfetto trace to write
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,

    /// Start at this time after the first event (1.5s, 200ms), share of the trace (25%), or
    /// timestamp (a bare number of nanoseconds)
    #[arg(long, value_name = "TIME", group = "part", help_heading = BY_TIME)]
    start: Option<Time>,

    /// End at this time, share or timestamp
    #[arg(long, value_name = "TIME", group = "part", help_heading = BY_TIME)]
    end: Option<Time>,

    /// Start with the first mark or range of this name
    #[arg(long, value_name = "NAME", group = "part", help_heading = BY_TIME)]
    #[arg(conflicts_with = "start")]
    start_marker: Option<String>,

    /// End with the last mark or range of this name
    #[arg(long, value_name = "NAME", group = "part", help_heading = BY_TIME)]
    #[arg(conflicts_with = "end")]
    end_marker: Option<String>,

    /// Keep the range of this name, in each process that has it
    #[arg(long, value_name = "NAME", group = "part", help_heading = BY_RANGE)]
    #[arg(conflicts_with_all = ["start", "end", "start_marker", "end_marker"])]
    range: Option<String>,

    /// Which range of that name: the Nth, or the Nth to the Mth
    #[arg(long, value_name = "N[-M]", default_value = "1", help_heading = BY_RANGE)]
    #[arg(requires = "range", conflicts_with_all = ["start", "end", "start_marker", "end_marker"])]
    occurrence: Occurrences,

    /// Keep the processes with these ids
    #[arg(long, value_delimiter = ',', group = "part", help_heading = BY_PROCESS)]
    pid: Vec<u32>,

    /// Keep the processes with these ranks
    #[arg(long, value_delimiter = ',', group = "part", help_heading = BY_PROCESS)]
    rank: Vec<u32>,
}

pub(super) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let from = (args.start.map(Edge::Time)).or(args.start_marker.map(Edge::Marker));
    let to = (args.end.map(Edge::Time)).or(args.end_marker.map(Edge::Marker));
    let selection = Selection {
        pids: args.pid,
        ranks: args.rank,
        span: match (args.range, from, to) {
            (Some(name), ..) => Span::Range(name, args.occurrence),
            (None, None, None) => Span::All,
            (None, from, to) => Span::Between(from, to),
        },
    };
    let kept = write_trace(&args.output, &[&args.input], |out| {
        cut(&Replay::open(&args.input)?, &selection, out)
    })?;
    os::say(&format!("wrote {}: {kept}", args.output.display()));
    Ok(ExitCode::SUCCESS)
}
