//! Installs a release outside the checkout as a user would, and traces a program with it.

use super::glibc::{OLDEST, OldGlibc};
use super::pack::{COMMAND, LIBRARY, Release};
use super::release_name;
use crate::Outcome;
use std::path::PathBuf;
use testbed::{PROGRAM_KERNELS, Perfetto, Rocm, Run, TRACE};

const PROGRAM: &str = "examples/hip/pipeline.hip";

pub(super) fn install_and_trace(release: &Release) -> Outcome {
    for install in [extract, pip_install] {
        let run = Run::new();
        let prefix = install(&run, release);
        let rocfetto = || {
            let mut command = run.command(prefix.join(COMMAND));
            command.env("XDG_CACHE_HOME", run.path("cache"));
            command
        };
        let found = rocfetto().arg("lib-path").succeeds().stdout;
        let program = Rocm::V7_2.compile(PROGRAM, &[]);
        let arguments = ["run", "-o", TRACE, "--"];
        rocfetto().args(arguments).arg(program).succeeds();
        if run.path("cache/rocfetto").exists() || !found.trim_end().ends_with(LIBRARY) {
            return Err(format!(
                "{} unpacked its library: {found}",
                prefix.display()
            ));
        }
        has_every_kernel(&run)?;
    }
    Ok(())
}

/// The command, the tool library, ROCm and the program all run on the old C library.
pub(super) fn trace_on(glibc: &OldGlibc, release: &Release) -> Outcome {
    if release.glibc > OLDEST {
        let needed = release.glibc;
        return Err(format!(
            "the release needs glibc 2.{needed}, not 2.{OLDEST}"
        ));
    }
    let virtual_gpu = glibc.build(&["--package=virtual-gpu"])?;
    // Of the runtimes, only conda-forge's is built for so old a system.
    let rocm = Rocm::V6_3;
    let options = glibc.link_options();
    let program = rocm.compile(PROGRAM, &options.each_ref().map(String::as_str));

    let run = Run::new();
    let command = extract(&run, release).join(COMMAND);
    let [loader, rocfetto @ ..] = glibc.wrap(&command, &rocm.libraries());
    run.command(loader)
        .args(rocfetto)
        .args(["run", "-o", TRACE, "--"])
        .args(glibc.wrap(&program, &rocm.libraries()))
        .env("LD_PRELOAD", virtual_gpu.join("libvirtual_gpu.so"))
        .env("LD_BIND_NOW", "1")
        .env("XDG_CACHE_HOME", run.path("cache"))
        .succeeds();
    has_every_kernel(&run)
}

fn extract(run: &Run, release: &Release) -> PathBuf {
    let mut tar = run.command_without_gpu("tar");
    tar.arg("-xf").arg(&release.archive).succeeds();
    run.path(release_name())
}

pub(super) fn pip_install(run: &Run, release: &Release) -> PathBuf {
    // One pip serves a bare environment, since giving that its own takes seconds.
    let python = || run.command_without_gpu(testbed::python(&[]));
    let create = ["-m", "venv", "--without-pip", "venv"];
    python().args(create).succeeds();
    python()
        .args(["-m", "pip", "--python=venv", "install", "--no-index"])
        .arg(&release.wheel)
        .succeeds();
    run.path("venv")
}

fn has_every_kernel(run: &Run) -> Outcome {
    let trace = Perfetto::load(run.path(TRACE));
    trace.check();
    let traced = trace.count(PROGRAM_KERNELS);
    match run.truth().program_kernels().count() {
        ran if ran == traced && ran > 0 => Ok(()),
        ran => Err(format!("{ran} kernels ran, and the trace has {traced}")),
    }
}
