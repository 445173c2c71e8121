//! `cargo xtask big-traces`: the input of the measurements in docs/performance.md.

use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::process::{ChildStdin, Command, Stdio};

use crate::{Outcome, Profile, Task};

pub(crate) const TASK: Task = Task {
    name: "big-traces",
    arguments: "",
    about: "write traces of millions of slices and 1,024 ranks into target/, to time the analyses",
    run,
};

/// Each trace's name, its slices, and the launches in each of its ranges.
const TRACES: [(&str, u64, u64); 3] = [
    ("1m", 1_000_000, 100),
    ("10m", 10_000_000, 100),
    ("10m-names", 10_000_000, 1),
];

/// Each job's name, its ranks, and the steps of each.
const JOBS: [(&str, u32, u64); 3] = [
    ("64-ranks", 64, 20),
    ("1024-ranks", 1024, 200),
    ("1024-ranks-long", 1024, 2000),
];

fn run(_: &[String]) -> Outcome {
    let rocfetto = crate::build_rocfetto(Profile::Release)?;
    for (name, slices, launches_in_step) in TRACES {
        let trace = crate::target_dir().join(format!("{name}.perfetto-trace"));
        convert(&rocfetto, &trace, |out| {
            write_json(out, slices, launches_in_step)
        })?;
    }
    for (name, ranks, steps) in JOBS {
        let folder = crate::target_dir().join(name);
        std::fs::create_dir_all(&folder).map_err(crate::about(&folder))?;
        for rank in 0..ranks {
            let trace = folder.join(format!("rank{rank}.perfetto-trace"));
            convert(&rocfetto, &trace, |out| write_rank(out, rank, ranks, steps))?;
        }
    }
    Ok(())
}

fn convert(
    rocfetto: &Path,
    trace: &Path,
    write: impl FnOnce(BufWriter<ChildStdin>) -> io::Result<()>,
) -> Outcome {
    let mut convert = Command::new(rocfetto);
    convert.args(["convert", "/dev/stdin", "-o"]).arg(trace);
    let mut convert = (convert.stdin(Stdio::piped()).spawn()).map_err(crate::about(rocfetto))?;
    let written = write(BufWriter::new(
        convert.stdin.take().expect("stdin is piped"),
    ));
    if !convert.wait().map_err(crate::about(rocfetto))?.success() {
        return Err(format!("cannot write {}", trace.display()));
    }
    written.map_err(crate::about(trace))
}

/// Each step has a kernel and an all-reduce, to which rank 5 is late. Times are microseconds.
fn write_rank(mut out: impl Write, rank: u32, ranks: u32, steps: u64) -> io::Result<()> {
    let header =
        format!(r#""distributedInfo":{{"rank":{rank}}},"baseTimeNanoseconds":1800000000000000000"#);
    writeln!(out, r#"{{{header},"traceEvents":["#)?;
    let gemm = if rank == 5 { 3000 } else { 2000 };
    for step in 0..steps {
        let start = 1_000_000 + 4000 * step;
        let collective = format!(
            r#","collective":"AllReduce","collective_bytes":1048576,"communicator":1,"communicator_rank":{rank},"ranks":{ranks},"sequence":{step}"#
        );
        let kernels = [
            ("gemm", 20, gemm, ""),
            ("ncclDevKernel", 20 + gemm, 3500 - gemm, &collective),
        ];
        for (id, (name, begin, duration, args)) in (2 * step + 1..).zip(kernels) {
            let (launched, begin) = (start + 6 * (id - 2 * step), start + begin);
            writeln!(
                out,
                r#"{{"ph":"X","cat":"cuda_runtime","name":"hipLaunchKernel","pid":100,"tid":100,"ts":{launched},"dur":5,"args":{{"correlation":{id}}}}},"#
            )?;
            writeln!(
                out,
                r#"{{"ph":"X","cat":"kernel","name":"{name}","pid":0,"tid":0,"ts":{begin},"dur":{duration},"args":{{"correlation":{id},"stream":0{args}}}}},"#
            )?;
        }
    }
    writeln!(out, "{{}}]}}")?;
    out.flush()
}

/// Steps of launches, each with its kernel, as Chrome JSON. An exponent turns ns into its µs.
fn write_json(mut out: impl Write, slices: u64, launches_in_step: u64) -> io::Result<()> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut now = 1_000_000_000_u64;
    let mut busy_until = 0;
    let mut id = 0;
    writeln!(out, "[")?;
    for step in 0..slices.div_ceil(2 * launches_in_step + 1) {
        let step_began = now;
        for _ in 0..launches_in_step {
            id += 1;
            let start = now + random.u64(100..4000);
            let duration = random.u64(2000..6000);
            now = start + duration;
            writeln!(
                out,
                r#"{{"ph":"X","cat":"cuda_runtime","name":"hipLaunchKernel","pid":100,"tid":100,"ts":{start}e-3,"dur":{duration}e-3,"args":{{"correlation":{id},"hip_stream":0}}}},"#
            )?;
            let start = (now + 3000).max(busy_until);
            let duration = random.u64(1000..9000);
            busy_until = start + duration;
            let layer = id % 100;
            writeln!(
                out,
                r#"{{"ph":"X","cat":"kernel","name":"void model::layer<{layer}, float>(float const*, float*, unsigned long)","pid":0,"tid":0,"ts":{start}e-3,"dur":{duration}e-3,"args":{{"correlation":{id},"stream":0}}}},"#
            )?;
        }
        let duration = now - step_began;
        writeln!(
            out,
            r#"{{"ph":"X","cat":"user_annotation","name":"step {step}","pid":100,"tid":100,"ts":{step_began}e-3,"dur":{duration}e-3}},"#
        )?;
    }
    writeln!(out, "{{}}]")?;
    out.flush()
}
