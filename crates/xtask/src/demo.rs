//! `cargo xtask demo`

use crate::{Outcome, Profile, Task};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;
use testbed::{Rocm, needs, workspace};

pub(crate) const TASK: Task = Task {
    name: "demo",
    arguments: "[STEPS]",
    about: "trace examples/hip/pipeline.hip, on a real GPU or the virtual one",
    run,
};

const SOURCE: &str = "examples/hip/pipeline.hip";

fn run(arguments: &[String]) -> Outcome {
    let hipcc = hipcc_for_real_gpu();
    let rocm = if hipcc.is_some() { &[] } else { needs::ROCM };
    needs::check(&[needs::LINKER, rocm])?;
    let (rocfetto, program) = thread::scope(|scope| {
        let program = scope.spawn(|| match &hipcc {
            Some(hipcc) => compile_with(hipcc),
            None => Ok(Rocm::V7_2.compile(SOURCE, &[])),
        });
        let failed = |_| Err(format!("cannot build {SOURCE}"));
        (
            crate::build_rocfetto(Profile::Demo),
            program.join().unwrap_or_else(failed),
        )
    });

    let trace = workspace().join("pipeline.perfetto-trace");
    let rocfetto = rocfetto?;
    let mut command = Command::new(&rocfetto);
    command
        .args(["run", "-o"])
        .arg(&trace)
        .arg("--")
        .arg(program?)
        .args(arguments);
    if hipcc.is_some() {
        println!("Tracing {SOURCE} on this machine's GPU.");
    } else {
        println!("Found no AMD GPU with hipcc: tracing {SOURCE} on ROCm 7.2 and the virtual GPU.");
        command.env("LD_PRELOAD", testbed::virtual_gpu());
    }
    crate::run(&mut command)?;
    println!(
        "\nOpen {} at https://ui.perfetto.dev\n\
         The demo's build is not optimised; `cargo install` gives one that costs far less.\n\
         `rocfetto summary` says:\n",
        trace.display()
    );
    crate::run(Command::new(rocfetto).arg("summary").arg(trace))
}

fn hipcc_for_real_gpu() -> Option<PathBuf> {
    let installed = Some(PathBuf::from("/opt/rocm/bin/hipcc")).filter(|path| path.exists());
    let hipcc = testbed::find_program("hipcc").or(installed);
    hipcc.filter(|_| Path::new("/dev/kfd").exists())
}

fn compile_with(hipcc: &Path) -> Result<PathBuf, String> {
    let folder = crate::target_dir().join("demo");
    std::fs::create_dir_all(&folder).map_err(crate::about(&folder))?;
    let program = folder.join("pipeline");
    let mut compiler = Command::new(hipcc);
    compiler
        .args(["-O2", "-std=c++17"])
        .arg(workspace().join(SOURCE))
        .arg("-o")
        .arg(&program);
    crate::run(&mut compiler)?;
    Ok(program)
}
