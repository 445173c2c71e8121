use std::path::PathBuf;
use std::process::ExitCode;

use super::input;
use super::output::write_trace;
use crate::sys;

/// Join the traces of several ranks or hosts on one timeline
///
/// Hosts are aligned by their wall clocks, and then by their collectives if RCCL was traced.
/// Traces from one boot of one host keep their exact distance. Processes stay apart, and are named
/// by host and rank. An input that was cut off gives what it has. The parts of a rotated run
/// are one input, and so are the CSV files of one run of rocprofv3.
#[derive(clap::Args)]
#[command(after_long_help = "Example:
  rocfetto merge rank-*.perfetto-trace -o job.perfetto-trace")]
pub(super) struct Args {
    /// Traces from rocfetto, rocprofv3, rocprof, rpd, PyTorch or JAX
    #[arg(required = true, value_name = "IN")]
    inputs: Vec<PathBuf>,

    /// The Perfetto trace to write
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
}

pub(super) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let merged = write_trace(&args.output, &args.inputs, |out| {
        input::join(&args.inputs, out)
    })?;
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
