//! Python virtual environments.

use crate::cache;
use crate::host::{require, run_tool, try_tool};
use std::path::PathBuf;
use std::process::Command;

/// The `python` of a virtual environment with these pip requirements, such as `ruff==0.14.0`.
///
/// To use ROCm from it, run it through [`Rocm::wrap`](crate::Rocm::wrap).
pub fn python(requirements: &[&str]) -> PathBuf {
    let folder = cache::folder(
        &format!("python/{}", cache::digest(requirements)),
        |folder| {
            cache::announce(format_args!(
                "making a Python environment with {requirements:?}"
            ));
            let system = require("python3", "python3");
            if try_tool(Command::new(&system).args(["-c", "import ensurepip"])).is_err() {
                crate::apt::install(&["python3-venv"]);
            }
            run_tool(Command::new(system).args(["-m", "venv"]).arg(folder));
            if !requirements.is_empty() {
                run_tool(
                    Command::new(folder.join("bin/pip"))
                        .arg("install")
                        .args(requirements),
                );
            }
        },
    );
    folder.join("bin/python")
}
