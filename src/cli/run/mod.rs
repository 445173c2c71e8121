//! `rocfetto run`: the launcher.

pub(super) mod attach;
mod collect;
mod deliver;
pub(super) mod flags;
pub(super) mod loose_values;
pub(super) mod program;
mod supervise;
mod untraced;

use std::ffi::OsString;
use std::io;
use std::process::{Command, ExitCode};

use anyhow::{Context, ensure};

use super::tool_library;
use crate::capture::attach_line::Variables;
use crate::capture::options::handover::{self, Handover};
use crate::capture::options::{self, OutputPath, RunOptions, Takes, environment};
use crate::event::category;
use crate::sys;
use crate::writer::file::TraceFile;
use crate::writer::retention::plan::Retention;
use collect::RunCollector;
use flags::Flags;
use untraced::UntracedWatch;

/// The launcher has acted on these, and the program must not act on them again.
const SPENT_VARIABLES: [&str; 3] = [
    "ROCFETTO_OUTPUT_DIRECTORY",
    "ROCFETTO_STATS",
    "ROCFETTO_CONFIG",
];

const AFTER_HELP: &str = "\
Each option is also a variable: --hsa-trace is ROCFETTO_HSA_TRACE=1. A switch is turned off as in
--hip-trace=no. rocprofv3's tracing flags and omnitrace's OMNITRACE_ROCTRACER_* variables work too.

Examples:
  rocfetto run -- ./solver                      Writes rocfetto.perfetto-trace
  rocfetto run --stats -- python train.py       Also says where the time went
  rocfetto run -c kernels-only -- ./solver      A small trace
  rocfetto run -- mpirun -n 4 ./solver          One file for the ranks on this machine
  mpirun -n 64 rocfetto run -d out -- ./solver  A file for each rank, for `rocfetto merge`";

/// Run a program and trace it, with all its child processes
#[derive(clap::Args)]
#[command(
    override_usage = "rocfetto run [-o FILE] [OPTIONS] -- PROGRAM [ARG]...",
    after_help = AFTER_HELP
)]
pub(super) struct Args {
    /// The program and its arguments. rocfetto exits as it does
    #[arg(value_name = "PROGRAM", required_unless_present = "attach", trailing_var_arg = true, value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
    #[command(flatten)]
    flags: Flags,
    #[command(flatten)]
    attach: attach::AsInRocprofv3,
}

pub(super) fn run(args: Args) -> anyhow::Result<ExitCode> {
    if let Some(request) = args.attach.request() {
        return attach::run(&request, &args.flags);
    }
    let options = args.flags.options()?;
    options.warn();
    let (program, arguments) = args.command.split_first().context("no program was given")?;
    // Before the output is touched, so that a typing error costs no earlier trace.
    if let Err(unrunnable) = program::find(program) {
        sys::say(&format!(
            "cannot run {}: {}",
            program.display(),
            unrunnable.reason
        ));
        return Ok(unrunnable.status.into());
    }
    let library = tool_library::path()?;
    let (place, trace) = start_trace(&options, &args.command)?;

    let mut command = Command::new(program);
    command.args(arguments);
    command.envs(handed_over(&args.flags, &options, &trace)?);
    for spent in SPENT_VARIABLES {
        command.env_remove(spent);
    }
    tool_library::load_into(&mut command, &library);
    if options.content.categories.admits(category::KOKKOS) {
        tool_library::offer_to_kokkos(&mut command, &library);
    }
    if options.content.categories.admits(category::RCCL_API) {
        tool_library::offer_to_rccl(&mut command, &library);
    }

    let (mut collector, monitor) = RunCollector::start(trace, &options);
    let mut untraced = UntracedWatch::default();
    let status = supervise::run(command, monitor, || {
        untraced.look();
        collector.gather();
    });
    let collected = collector.finish();
    let is_unused = collected.is_unused;
    let status = status.with_context(|| format!("cannot run {}", program.display()))?;
    if !is_unused && collected.report.is_none() && collected.is_complete && status.code().is_none()
    {
        sys::say(&format!(
            "the end of {} is missing: the program was killed, and its spool was removed",
            place.path.display()
        ));
    }
    if !is_unused {
        deliver::deliver(&place, &collected, &options);
    } else if options.output.traces_this_rank() {
        sys::say(&format!(
            "no trace was written to {}: {} never started the ROCm runtime under this run. If it should have, see `rocfetto doctor`",
            place.path.display(),
            program.display()
        ));
    }
    Ok(supervise::exit_like(status))
}

fn start_trace(
    options: &RunOptions,
    command: &[OsString],
) -> anyhow::Result<(OutputPath, TraceFile)> {
    let output = &options.output;
    let mut place = (output.place(command, &environment)).map_err(anyhow::Error::msg)?;
    ensure!(
        !(place.is_json() && matches!(options.keep.plan.retention, Retention::Rotate(_))),
        "--rotate writes Perfetto files; `rocfetto convert` makes JSON of each afterwards"
    );
    if output.uses_rank() && output.job.is_none() {
        sys::say(
            "%rank% is 0 here, and all processes share that file; for a file each, put mpirun or srun before rocfetto",
        );
    }
    // If another run is writing to a path that the user did not name for this one, this run takes
    // another.
    let started = if output.names_a_file() && output.launcher.is_none() {
        place.start(TraceFile::create)
    } else {
        place.start_or_move(TraceFile::create)
    };
    let mut trace = started.with_context(|| format!("cannot write {}", place.path.display()))?;
    // Without locks, each process reports for itself.
    let _ = trace.become_launcher();
    Ok((place, trace))
}

/// The options, in a form that holds wherever the program changes its directory to.
fn handed_over(flags: &Flags, options: &RunOptions, trace: &TraceFile) -> io::Result<Variables> {
    let mut variables = Variables::new();
    let mut set = |name: &str, value: OsString| variables.insert(name.into(), value);
    for setting in options::settings() {
        let variable = setting.variable();
        match (flags.lookup(&variable), &setting.takes) {
            _ if SPENT_VARIABLES.contains(&variable.as_str()) => None,
            (Some(path), Takes::Path(..)) if !path.is_empty() => {
                set(&variable, std::path::absolute(path)?.into())
            }
            (value, _) => value.and_then(|value| set(&variable, value)),
        };
    }
    if let Some(config) = &options.config {
        set(handover::CONFIG_VARIABLE, config.text.clone().into());
    }
    let warnings = options.warnings();
    if !warnings.is_empty() {
        set(handover::WARNED_VARIABLE, warnings.join("\n").into());
    }
    set("ROCFETTO_OUTPUT", trace.path().into());
    set(handover::RUN_VARIABLE, Handover::value(trace));
    Ok(variables)
}
