//! The ways to start rocfetto, and to hear what it says.
//!
//! Cargo tells only a package's own tests where its command is, so they pass that path in.

use crate::{Command, Output, Run};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

/// The trace, in a run's folder, of [`Run::launcher`] and [`Run::without_launcher`].
pub const TRACE: &str = "out.perfetto-trace";

/// The values of `--device-source`.
pub const SOURCES: [&str; 2] = ["hip", "hsa"];

/// The tool library of this command.
pub fn tool_library(rocfetto: impl AsRef<OsStr>) -> PathBuf {
    let run = Run::new();
    let output = run.command_without_gpu(rocfetto).arg("lib-path").succeeds();
    output.stdout.trim_end().into()
}

impl Run {
    /// `rocfetto run` with these options on the virtual GPU, up to the program.
    pub fn launcher(&self, rocfetto: impl AsRef<OsStr>, options: &[&str]) -> Command {
        let mut command = self.command(rocfetto);
        command.args(["run", "-o", TRACE]).args(options).arg("--");
        command
    }

    /// A program on the virtual GPU, into which HSA itself loads the [`tool_library`].
    pub fn without_launcher(&self, library: &Path, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.command(program);
        command
            .env("HSA_TOOLS_LIB", library)
            .env("ROCFETTO_OUTPUT", TRACE);
        command
    }
}

impl Output {
    /// rocfetto's own lines on stderr, where the runtimes have their say too.
    pub fn said(&self) -> Vec<&str> {
        let lines = self.stderr.lines();
        lines.filter(|line| line.starts_with("rocfetto")).collect()
    }

    /// Panics unless stderr holds `text`.
    #[track_caller]
    pub fn assert_says(&self, text: &str) {
        assert!(self.stderr.contains(text), "no {text:?} in {self}");
    }
}
