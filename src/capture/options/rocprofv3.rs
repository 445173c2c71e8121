//! The flags that are there only because rocprofv3's users will type them.

use super::content::{HsaPart, set, set_runtime};
use super::{Setting, Takes, setting};
use crate::event::category;

/// Their spelling of a flag, and ours.
pub(crate) const ALIASES: &[(&str, &str)] = &[
    ("output-file", "output"),
    ("summary", "stats"),
    ("advanced-thread-trace", "att"),
];

/// Their flags that take a list, each item as a word of its own.
pub(crate) const LISTS: &[&str] = &[
    "collection-period",
    "kernel-iteration-range",
    "output-format",
];

fn check_format(format: &str) -> Result<(), String> {
    const OTHERS: &str =
        "`-o NAME.json` gives Chrome JSON, and `rocfetto summary --format csv` gives tables";
    match format {
        "pftrace" => Ok(()),
        _ => Err(format!("expected pftrace; {OTHERS}")),
    }
}

pub(super) const SETTINGS: &[Setting] = &[
    setting(
        "runtime-trace",
        "HIP calls, markers, kernels, copies, memory and RCCL",
        Takes::Switch(set_runtime),
    )
    .short('r'),
    setting(
        "hip-runtime-trace",
        "HIP calls",
        Takes::Switch(|options, on| set(options, &[category::HIP_API], on)),
    ),
    setting(
        "output-format",
        "Only pftrace",
        Takes::Text("FORMAT", |_, format| check_format(format)),
    )
    .short('f'),
    setting(
        "mpi-world-rank-variable",
        "The variable that holds the rank",
        Takes::Text("NAME", |options, name| {
            options.output.rank_variable = Some(name.into());
            Ok(())
        }),
    ),
    setting(
        "mpi-world-size-variable",
        "The variable that holds the number of ranks",
        Takes::Text("NAME", |options, name| {
            options.output.size_variable = Some(name.into());
            Ok(())
        }),
    ),
];

/// These refine `--hsa-trace`, so they are applied after it.
pub(super) const HSA_SETTINGS: &[Setting] = &[
    setting(
        "hsa-core-trace",
        "HSA's core calls",
        Takes::Switch(|options, on| HsaPart::Core.set(options, on)),
    ),
    setting(
        "hsa-amd-trace",
        "AMD's HSA calls",
        Takes::Switch(|options, on| HsaPart::Amd.set(options, on)),
    ),
    setting(
        "hsa-image-trace",
        "HSA's image calls",
        Takes::Switch(|options, on| HsaPart::Image.set(options, on)),
    ),
];

/// Flags for what we lack, as `long` or `long/letter` with spaces between, and what to tell the user.
pub(crate) const LACKING: &[(&str, &str)] = &[
    (
        "pmc extra-counters/E list-avail/L",
        "it does not read hardware counters",
    ),
    (
        "pc-sampling-beta-enabled pc-sampling-method pc-sampling-unit pc-sampling-interval",
        "it does not sample program counters",
    ),
    (
        "hip-graph-trace hip-event-trace",
        "graph and event calls are traced with the other HIP calls, so leave the flag out",
    ),
    (
        "kfd-trace ompt-trace rocshmem-trace hipfile-trace rocdecode-trace rocjpeg-trace hsa-finalizer-trace",
        "it does not trace that interface",
    ),
    (
        "input/i output-config",
        "it takes options from flags, ROCFETTO_* variables and --config",
    ),
    (
        "summary-per-domain/D summary-groups summary-output-file summary-units/u",
        "use --stats, or `rocfetto summary` on the trace",
    ),
    (
        "perfetto-backend perfetto-buffer-size perfetto-buffer-fill-policy perfetto-shmem-size-hint",
        "it streams to the file, so no buffer fills up; to keep less, use --flight-recorder or --size-limit",
    ),
    (
        "kernel-rename",
        "it traces every kernel, under its own name",
    ),
    (
        "disable-signal-handlers",
        "it puts no signal handler in the program, so leave the flag out",
    ),
    ("preload", "set LD_PRELOAD, which it keeps"),
    ("doctor", "use `rocfetto doctor`"),
    (
        "agent-index/A minimum-output-data log-level process-sync",
        "it has no such setting",
    ),
    (
        "att-library-path att-serialize-all att-consecutive-kernels",
        "`rocfetto run --help` lists what it has for thread trace",
    ),
];
