//! `cargo xtask big-traces`: the input of the measurements in docs/performance.md.

use std::io::{self, BufWriter, Write};
use std::process::{Command, Stdio};

use crate::{Outcome, Profile, Task};

pub(crate) const TASK: Task = Task {
    name: "big-traces",
    arguments: "",
    about: "write traces of millions of slices into target/, to time the analyses",
    run,
};

/// Each trace's name, its slices, and the launches in each of its ranges.
const TRACES: [(&str, u64, u64); 3] = [
    ("1m", 1_000_000, 100),
    ("10m", 10_000_000, 100),
    ("10m-names", 10_000_000, 1),
];

fn run(_: &[String]) -> Outcome {
    let rocfetto = crate::build_rocfetto(Profile::Release)?;
    for (name, slices, launches_in_step) in TRACES {
        let trace = crate::target_dir().join(format!("{name}.perfetto-trace"));
        let mut convert = Command::new(&rocfetto);
        convert.args(["convert", "/dev/stdin", "-o"]).arg(&trace);
        let mut convert = convert
            .stdin(Stdio::piped())
            .spawn()
            .map_err(crate::about(&rocfetto))?;
        let pipe = convert.stdin.take().expect("stdin is piped");
        let written = write_json(BufWriter::new(pipe), slices, launches_in_step);
        if !convert.wait().map_err(crate::about(&rocfetto))?.success() {
            return Err(format!("cannot write {}", trace.display()));
        }
        written.map_err(crate::about(&trace))?;
    }
    Ok(())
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
