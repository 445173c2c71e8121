//! Runs a script untraced and under each source, and holds the traces against the ground truth.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

use testbed::{Command, Output, Perfetto, Rocm, Row, Run, SOURCES, TRACE, Truth, Work};

use crate::script::Script;

/// Half of the scripts run with these.
const DETAIL: [&str; 4] = [
    "--call-stacks",
    "--cpu-sampling=1000",
    "--torch-trace",
    "--kokkos-trace",
];
const ROCFETTO: &str = env!("CARGO_BIN_EXE_rocfetto");
const TOLERANCE_NANOS: i64 = 2000;
const UPDATED: &str = "(kernel of an updated graph)";
/// See interpreter.hip.
const DIRECT_WORKGROUP: u64 = 61;
/// The runtimes move less than this for themselves.
const SMALLEST_OWN_COPY: u64 = 256 << 10;

pub enum Verdict {
    Right,
    /// HIP itself does not get through the script, or not in the same way twice.
    Unfit,
    Wrong(String),
}

/// What excuses work of the ground truth that is not in the trace.
#[derive(Clone, Copy, PartialEq)]
enum Absence {
    /// The trace counts lost records.
    Lost,
    /// That, or it counts launches without a record.
    LostOrMissing,
    Any,
}

struct Attempt {
    run: Run,
    output: Output,
}

impl Attempt {
    fn new(script: &Script, rocm: Rocm, source: Option<&str>) -> Self {
        static INTERPRETERS: LazyLock<[PathBuf; 2]> = LazyLock::new(|| {
            let flags = ["-std=c++20", "-lroctx64"];
            Rocm::RECENT.map(|rocm| rocm.compile("tests/random/interpreter.hip", &flags))
        });
        let run = Run::new();
        let mut command: Command = match source {
            Some(source) => {
                let detail = DETAIL
                    .iter()
                    .filter(|_| script.lines.len().is_multiple_of(2));
                let options: Vec<_> = detail.copied().chain(["--device-source", source]).collect();
                run.launcher(ROCFETTO, &options)
            }
            None => run.command("env"),
        };
        let interpreter = Rocm::RECENT
            .iter()
            .position(|&recent| recent == rocm)
            .unwrap();
        // A hang is then one more status.
        let output = (command.args(["timeout", "--signal=ALRM", "20"]))
            .arg(&INTERPRETERS[interpreter])
            .arg(run.write("script", script.to_string()))
            .env("VGPU_COUNT", script.gpus.to_string())
            .timeout(Duration::from_secs(90))
            .output();
        Self { run, output }
    }

    fn is_like(&self, other: &Self) -> bool {
        (self.output.status, &self.output.stdout) == (other.output.status, &other.output.stdout)
    }

    /// The numbers that follow this word on stderr.
    fn noted(&self, word: &str) -> Vec<i64> {
        let lines = self.output.stderr.lines();
        lines
            .filter_map(|line| line.strip_prefix(word)?.trim().parse().ok())
            .collect()
    }
}

/// The traced runs of a script, if they ended as the untraced one did.
fn run(script: &Script, rocm: Rocm) -> Result<[Attempt; 2], Verdict> {
    let untraced = Attempt::new(script, rocm, None);
    let status = untraced.output.status.code();
    let has_ended_well = matches!(status, Some(0 | 3 | 4)) || script.ends_in_a_kill();
    if !untraced.output.stdout.ends_with(" ended\n") || !has_ended_well {
        return Err(Verdict::Unfit);
    }
    let attempts = SOURCES.map(|source| Attempt::new(script, rocm, Some(source)));
    for (source, traced) in SOURCES.iter().zip(&attempts) {
        if !traced.is_like(&untraced) {
            if (0..10).any(|_| !Attempt::new(script, rocm, None).is_like(&untraced)) {
                return Err(Verdict::Unfit);
            }
            return Err(Verdict::Wrong(format!(
                "{source}: {}, but untraced {}",
                traced.output, untraced.output
            )));
        }
    }
    Ok(attempts)
}

/// The device's slices in all these traces, by their start, or what Perfetto objects to.
fn import<'a>(attempts: impl Iterator<Item = &'a Attempt>) -> Result<Vec<Row>, String> {
    let read = |attempt: &Attempt| std::fs::read(attempt.run.path(TRACE)).unwrap();
    let joined: Vec<u8> = attempts.flat_map(read).collect();
    if joined.is_empty() {
        return Ok(Vec::new());
    }
    let run = Run::new();
    let trace = Perfetto::load(run.write(TRACE, joined));
    let problems = trace.problems();
    if !problems.is_empty() {
        return Err(format!("Perfetto objects: {problems:?}"));
    }
    Ok(trace.query(
        "SELECT work.name, work.category, work.ts, work.dur, call.name AS call,
                extract_arg(work.arg_set_id, 'debug.stream') AS stream
         FROM slice work LEFT JOIN flow ON slice_in = work.id LEFT JOIN slice call ON call.id = slice_out
         WHERE work.category IN ('kernel_dispatch', 'memory_copy') ORDER BY work.ts",
    ))
}

/// Starting the importer takes longer than a run, so it gets the traces of many scripts at once.
pub fn judge(scripts: &[Script], rocm: Rocm) -> Vec<Verdict> {
    let runs: Vec<_> = scripts.iter().map(|script| run(script, rocm)).collect();
    let together = import(runs.iter().flatten().flatten());
    let verdict = |(script, run): (&Script, Result<[Attempt; 2], Verdict>)| {
        let attempts = match run {
            Ok(attempts) => attempts,
            Err(verdict) => return verdict,
        };
        let outcome = match &together {
            Ok(slices) => compare_both(script, &attempts, slices),
            Err(_) => {
                import(attempts.iter()).and_then(|slices| compare_both(script, &attempts, &slices))
            }
        };
        outcome.map_or_else(Verdict::Wrong, |()| Verdict::Right)
    };
    scripts.iter().zip(runs).map(verdict).collect()
}

fn compare_both(script: &Script, attempts: &[Attempt; 2], slices: &[Row]) -> Result<(), String> {
    for (source, traced) in SOURCES.iter().zip(attempts) {
        // HIP's records of work that has ended may not have come when the process is killed.
        // Before an `_exit`, some streams cannot be made to report; see docs/crashes.md.
        let allowed = match *source {
            "hip" if script.ends_in_a_kill() => Absence::Any,
            "hip" if script.ends_in_an_abrupt_exit() => Absence::LostOrMissing,
            _ => Absence::Lost,
        };
        compare(traced, &traced.run.truth(), slices, allowed)
            .map_err(|fault| format!("{source}: {fault}; {:?}", traced.output.said()))?;
    }
    Ok(())
}

fn has_times_of(slice: &Row, kernel: &Work) -> bool {
    (slice.int("ts") - kernel.start).abs() <= TOLERANCE_NANOS
        && (slice.int("dur") - kernel.duration()).abs() <= TOLERANCE_NANOS / 20
}

fn has_name_of(slice: &Row, kernel: &Work) -> bool {
    kernel.symbol.strip_suffix(".kd") == Some(slice.text("name"))
}

fn compare(
    traced: &Attempt,
    truth: &Truth,
    slices: &[Row],
    allowed: Absence,
) -> Result<(), String> {
    let said = traced.output.said().concat();
    let edges = traced.noted("pause-edge");
    let is_recorded =
        |work: &&Work| edges.iter().filter(|&&edge| edge < work.start).count() % 2 == 0;
    let admits_loss = !said.contains(" 0 lost");
    let may_lack = allowed == Absence::Any
        || (allowed == Absence::LostOrMissing && said.contains("without a record"));
    // An update cannot wait for a replay on another device's default stream, or another thread's.
    let may_be_unnamed =
        traced.output.stdout.contains(" replay 0 ") || traced.output.stdout.contains(" replay 1 ");
    let started = traced.noted("start")[0];
    let slices = &slices[slices.partition_point(|slice| slice.int("ts") < started)..];
    let mut absent = 0;
    // From the program's serial of a stream to the trace's number.
    let mut streams = BTreeMap::new();

    for kernel in truth.program_kernels().filter(is_recorded) {
        let is_near = |slice: &&Row| has_times_of(slice, kernel);
        // Branches of a graph can start together, and take equally long.
        let is_anothers = |slice: &Row| {
            let mut others = truth
                .program_kernels()
                .filter(|other| other.symbol != kernel.symbol);
            others.any(|other| has_times_of(slice, other) && has_name_of(slice, other))
        };
        let is_early = |slice: &&Row| slice.int("ts") <= kernel.start + TOLERANCE_NANOS;
        let near = slices.iter().take_while(is_early).filter(is_near);
        let mut near = near
            .filter(|slice| !is_anothers(slice) || has_name_of(slice, kernel))
            .peekable();
        if near.peek().is_none() && (may_lack || admits_loss) {
            absent += 1;
            continue;
        }
        let named = near.filter(|slice| {
            has_name_of(slice, kernel) || (slice.text("name") == UPDATED && may_be_unnamed)
        });
        let slice = (named.min_by_key(|slice| (slice.int("ts") - kernel.start).abs()))
            .ok_or_else(|| format!("no slice has the name and times of {kernel:?}"))?;
        if slice.is_null("call") {
            return Err(format!("{kernel:?} has no arrow"));
        }
        let is_direct =
            kernel.amount % DIRECT_WORKGROUP == 0 && slice.text("call") == "hipLaunchKernel";
        let workgroups = (kernel.amount / DIRECT_WORKGROUP).max(1);
        let serial = (workgroups >> workgroups.trailing_zeros()) / 2;
        if is_direct && serial > 0 {
            let number = slice.int("stream");
            if *streams.entry(serial).or_insert(number) != number
                || streams.values().filter(|&&known| known == number).count() > 1
            {
                return Err(format!(
                    "{kernel:?} is on stream {number}, beside {streams:?}"
                ));
            }
        }
    }
    for copy in truth.copies.iter().filter(is_recorded) {
        let covers = |slice: &Row| {
            slice.text("category") == "memory_copy"
                && slice.int("ts") - TOLERANCE_NANOS <= copy.start
                && copy.end <= slice.int("ts") + slice.int("dur") + TOLERANCE_NANOS
        };
        if copy.amount >= SMALLEST_OWN_COPY && !may_lack && !slices.iter().any(covers) {
            return Err(format!("no slice covers {copy:?}"));
        }
    }
    if absent == 0 && said.contains("without a") {
        return Err("work is said to be missing or unlinked, and none is".into());
    }
    Ok(())
}
