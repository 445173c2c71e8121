use std::path::PathBuf;
use std::process::ExitCode;

use super::input::RereadableFile;
use super::output::write_trace;
use crate::offline::edit::merge::merge;
use crate::sys;

/// Join the traces of several ranks or hosts on one timeline
///
/// Hosts are aligned by their wall clocks, so they agree as closely as NTP or PTP keeps those.
/// Traces from one boot of one host keep their exact distance. Processes stay apart, and are named
/// by host and rank. An input that was cut off gives what it has.
#[derive(clap::Args)]
#[command(after_long_help = "Example:
  rocfetto merge rank-*.perfetto-trace -o job.perfetto-trace")]
pub(super) struct Args {
    /// Traces from rocfetto, or Chrome JSON
    #[arg(required = true, value_name = "IN")]
    inputs: Vec<PathBuf>,

    /// The Perfetto trace to write
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
}

pub(super) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let merged = write_trace(&args.output, &args.inputs, |out| {
        let inputs = args.inputs.iter().map(|path| RereadableFile::open(path));
        merge(&inputs.collect::<Result<Vec<_>, _>>()?, out)
    })?;
    for index in merged.unaligned {
        sys::say(&format!(
            "warning: {} has no wall-clock time, so it may not line up with the others",
            args.inputs[index].display()
        ));
    }
    let count =
        |number: usize, one, many| format!("{number} {}", if number == 1 { one } else { many });
    sys::say(&format!(
        "wrote {}: {} on {}",
        args.output.display(),
        count(merged.processes, "process", "processes"),
        count(merged.hosts, "host", "hosts"),
    ));
    Ok(ExitCode::SUCCESS)
}
