//! One release for all tests here, installed as a user would.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use rocfetto::dump::{Detail, Dump};
use testbed::{PROGRAM_KERNELS, Perfetto, Rocm, Run, run_tool, workspace};

use crate::ROCFETTO;

pub(crate) const ROCM: Rocm = Rocm::V7_2;

pub(crate) struct Installed {
    pub(crate) results: Vec<PathBuf>,
    /// Where the archive was unpacked.
    pub(crate) prefix: PathBuf,
    /// An environment with the wheel.
    pub(crate) venv: PathBuf,
}

impl Installed {
    pub(crate) fn result(&self, ending: &str) -> &Path {
        let mut results = self.results.iter();
        results
            .find(|it| it.to_str().unwrap().ends_with(ending))
            .unwrap()
    }

    /// Makes an environment of this Python in `folder`, with the wheel.
    pub(crate) fn install_wheel(&self, python: &Path, folder: &Path) {
        run_tool(
            Command::new(python)
                .args(["-m", "venv", "--without-pip"])
                .arg(folder),
        );
        let mut pip = Command::new(testbed::python(&[]));
        pip.args(["-m", "pip", "--python"]).arg(folder);
        run_tool(pip.args(["install", "--no-index"]).arg(self.result(".whl")));
    }
}

pub(crate) fn get() -> &'static Installed {
    static INSTALLED: LazyLock<Installed> = LazyLock::new(|| {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("dist");
        let _ = fs::remove_dir_all(&folder);
        let mut dist = testbed::cargo();
        dist.args(["xtask", "dist", "--command", ROCFETTO, "--out"]);
        let installed = Installed {
            results: run_tool(dist.arg(&folder))
                .lines()
                .map(PathBuf::from)
                .collect(),
            prefix: folder.join("prefix"),
            venv: folder.join("venv"),
        };
        fs::create_dir(&installed.prefix).unwrap();
        let mut tar = Command::new("tar");
        tar.args(["--strip-components=1", "-xf"])
            .arg(installed.result(".tar.gz"));
        run_tool(tar.current_dir(&installed.prefix));
        installed.install_wheel(&testbed::python(&[]), &installed.venv);
        installed
    });
    &INSTALLED
}

pub(crate) fn program(name: &str) -> PathBuf {
    workspace().join("tests/dist/programs").join(name)
}

/// A library with the functions `launch` and `synchronize`, which brings HIP into its process.
pub(crate) fn gpu_library() -> PathBuf {
    ROCM.compile(program("gpu.hip"), &["-shared", "-fPIC"])
}

/// What differs between a launcher's trace and a late one, beyond the program's own events.
pub(crate) const WITHOUT_MEMORY: &str = "--memory-allocation-trace=no";

/// Perfetto accepts the trace, it has every kernel that ran, and it equals a golden file.
#[track_caller]
pub(crate) fn assert_golden(run: &Run, trace: &str, golden: &str) {
    let kernels = Perfetto::load(run.path(trace))
        .check()
        .count(PROGRAM_KERNELS);
    assert_eq!(kernels, run.truth().program_kernels().count());
    let dump = Dump::from_file(run.path(trace), Detail::NoTimes).unwrap();
    dump.assert_golden(workspace().join("tests/dist/golden").join(golden));
}
