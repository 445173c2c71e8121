//! `cargo xtask dist`

mod check;
mod glibc;
mod pack;

use crate::{Outcome, TARGET, Task, about};
use glibc::OldGlibc;
use std::path::{Path, PathBuf};
use std::process::Command;

pub(crate) const TASK: Task = Task {
    name: "dist",
    arguments: "[OPTION...]",
    about: "build and try the crates, the release archive and the wheel",
    run,
};

const USAGE: &str = "usage: cargo xtask dist [--out FOLDER] [--command FILE]

  --out FOLDER    where the results go; target/dist unless given
  --command FILE  pack this rocfetto, and build none for the oldest glibc";

const VERSION: &str = env!("CARGO_PKG_VERSION");
const PUBLISHED_CRATES: [&str; 3] = ["hsa-sys", "roctracer-sys", "rocfetto"];

fn run(arguments: &[String]) -> Outcome {
    let mut out = crate::target_dir().join("dist");
    let mut given = None;
    for option in arguments.chunks(2) {
        let absolute = |path| std::path::absolute(path).map_err(|error| error.to_string());
        match option {
            [name, path] if name == "--out" => out = absolute(path)?,
            [name, path] if name == "--command" => given = Some(absolute(path)?),
            _ => return Err(USAGE.into()),
        }
    }
    let (command, old_glibc) = match given {
        Some(command) => (command, None),
        None => {
            let glibc = OldGlibc::fetch();
            let built = glibc.build(&["--package=rocfetto", "--bin=rocfetto"])?;
            (built.join("rocfetto"), Some(glibc))
        }
    };

    // Nothing reaches `out` until it has been tried.
    let scratch = testbed::Run::new();
    let release = pack::pack(&command, scratch.folder())?;
    check::install_and_trace(&release)?;
    if let Some(glibc) = old_glibc {
        check::trace_on(&glibc, &release)?;
        check_with_oldest_rust(&command)?;
    }
    let mut results = package_crates()?;
    results.extend([release.archive, release.wheel]);
    for file in results {
        let place = out.join(file.file_name().unwrap_or_default());
        pack::copy(&file, &place)?;
        println!("{}", place.display());
    }
    Ok(())
}

/// Packs a wheel around the command, installs it in the run's folder, and gives that environment.
pub(crate) fn install(command: &Path, run: &testbed::Run) -> Result<PathBuf, String> {
    Ok(check::pip_install(run, &pack::pack(command, run.folder())?))
}

/// Cargo builds each crate from its package, against the others' packages. The `cli` feature is
/// left out: its nested build of the tool library can see only crates that are published.
fn package_crates() -> Result<Vec<PathBuf>, String> {
    let mut cargo = testbed::cargo();
    cargo
        .args(["package", "--quiet", "--locked", "--allow-dirty"])
        .args(PUBLISHED_CRATES.map(|name| format!("--package={name}")))
        .arg("--no-default-features")
        .arg("--features=rocfetto/read,rocfetto/rocm,rocfetto/tracing");
    crate::run(&mut cargo)?;
    let file = |name| crate::target_dir().join(format!("package/{name}-{VERSION}.crate"));
    Ok(PUBLISHED_CRATES.map(file).into())
}

/// `any_file` stands in for the tool library, whose code is checked as part of the crate.
fn check_with_oldest_rust(any_file: &Path) -> Outcome {
    let manifest = testbed::workspace().join("Cargo.toml");
    let manifest = std::fs::read_to_string(&manifest).map_err(about(&manifest))?;
    let version = manifest
        .lines()
        .find_map(|line| line.strip_prefix("rust-version = "))
        .ok_or("Cargo.toml has no rust-version")?
        .trim_matches('"');
    let rust = testbed::conda(&format!("rust-{version}"), &[&format!("rust={version}")]);
    let mut cargo = Command::new(rust.join("bin/cargo"));
    cargo
        .current_dir(testbed::workspace())
        .args(["check", "--locked", "--all-features", "--target-dir"])
        .arg(crate::target_dir().join("oldest-rust"))
        .env("RUSTC", rust.join("bin/rustc"))
        .env("ROCFETTO_BUILD_TOOL_LIBRARY", any_file);
    crate::run(&mut cargo)
}

fn release_name() -> String {
    format!("rocfetto-{VERSION}-{TARGET}")
}
