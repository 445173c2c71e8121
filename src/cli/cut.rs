use std::path::PathBuf;
use std::process::ExitCode;
use std::str::FromStr;
use std::time::Duration;

use clap::ArgGroup;

use super::input::RereadableFile;
use super::output::write_trace;
use crate::capture::options::units::parse_duration;
use crate::offline::edit::cut::{Edge, Occurrences, Selection, TimePoint, TimeSelection, cut};
use crate::sys;
use crate::sys::clock::nanos_of;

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
    start: Option<TimePoint>,

    /// End at this time, share or timestamp
    #[arg(long, value_name = "TIME", group = "part", help_heading = BY_TIME)]
    end: Option<TimePoint>,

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

    /// Keep the processes with these ids, such as 812,813
    #[arg(long, value_delimiter = ',', group = "part", help_heading = BY_PROCESS)]
    pid: Vec<u32>,

    /// Keep the processes with these ranks, such as 0,7
    #[arg(long, value_delimiter = ',', group = "part", help_heading = BY_PROCESS)]
    rank: Vec<u32>,
}

impl FromStr for TimePoint {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_number = |text: &str| text.bytes().all(|byte| b"0123456789.".contains(&byte));
        let text = text.trim();
        let time = match text.strip_suffix('%').map(str::trim_end) {
            Some(share) if is_number(share) => match share.parse::<f64>() {
                Ok(share) if share > 100.0 => return Err("a share is at most 100%"),
                share => share.ok().map(Self::Percent),
            },
            _ if is_number(text) => text.parse().ok().map(Self::Absolute),
            _ => (parse_duration(text, Duration::ZERO).ok()).map(|it| Self::Relative(nanos_of(it))),
        };
        time.ok_or("expected a time such as 1.5s, 200ms or 25%, or a timestamp in ns")
    }
}

pub(super) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let from = (args.start.map(Edge::Time)).or(args.start_marker.map(Edge::Marker));
    let to = (args.end.map(Edge::Time)).or(args.end_marker.map(Edge::Marker));
    let selection = Selection {
        pids: args.pid,
        ranks: args.rank,
        span: match (args.range, from, to) {
            (Some(name), ..) => TimeSelection::Range(name, args.occurrence),
            (None, None, None) => TimeSelection::All,
            (None, from, to) => TimeSelection::Between(from, to),
        },
    };
    let kept = write_trace(&args.output, &[&args.input], |out| {
        cut(&RereadableFile::open(&args.input)?, &selection, out)
    })?;
    sys::say(&format!("wrote {}: {kept}", args.output.display()));
    Ok(ExitCode::SUCCESS)
}

#[cfg(test)]
mod tests {
    use super::TimePoint;

    #[test]
    fn times_are_parsed_strictly_and_have_the_units_of_run() {
        assert_eq!("1.5s".parse(), Ok(TimePoint::Relative(1_500_000_000)));
        assert_eq!("2 min".parse(), Ok(TimePoint::Relative(120_000_000_000)));
        assert_eq!(
            "9007199254740993".parse(),
            Ok(TimePoint::Absolute((1 << 53) + 1))
        );
        for text in ["", "s", "-1s", "1.5", "1e3s", "101%", "1.2.3ms", "5 years"] {
            assert!(text.parse::<TimePoint>().is_err(), "{text}");
        }
        assert_eq!("250msec".parse(), Ok(TimePoint::Relative(250_000_000)));
        assert_eq!("12.5%".parse(), Ok(TimePoint::Percent(12.5)));
        for text in ["%", "-1%", "nan%", "1.5 "] {
            assert!(text.parse::<TimePoint>().is_err(), "{text}");
        }
    }
}
