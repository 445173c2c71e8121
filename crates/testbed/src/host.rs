//! The checkout, and the tools of the machine.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

/// The root of the checkout.
pub fn workspace() -> &'static Path {
    let this_crate = Path::new(env!("CARGO_MANIFEST_DIR"));
    this_crate
        .ancestors()
        .nth(2)
        .expect("this crate is in crates/")
}

/// Cargo, at the root of the checkout.
pub fn cargo() -> Command {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.current_dir(workspace());
    cargo
}

/// The virtual GPU's library, for `LD_PRELOAD`. It is brought up to date once in each process.
pub fn virtual_gpu() -> &'static Path {
    static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
        // A folder of its own, so that this waits for no other build. Cargo locks it.
        let target = workspace().join("target/virtual-gpu");
        run_tool(
            cargo()
                .args([
                    "build",
                    "--release",
                    "--package=virtual-gpu",
                    "--target-dir",
                ])
                .arg(&target),
        );
        target.join("release/libvirtual_gpu.so")
    });
    &LIBRARY
}

/// Looks for a program on `PATH`.
pub fn find_program(name: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH")?;
    std::env::split_paths(&path)
        .map(|folder| folder.join(name))
        .find(|file| file.is_file())
}

/// A program on `PATH`. If it is not there, this installs the Debian package that has it.
pub fn require(program: &str, package: &str) -> PathBuf {
    find_program(program).unwrap_or_else(|| {
        crate::apt::install(&[package]);
        find_program(program).unwrap_or_else(|| panic!("{package} did not put {program} on PATH"))
    })
}

/// Runs a tool quietly and returns its stdout. If it fails, this panics with all that it printed.
#[track_caller]
pub fn run_tool(command: &mut Command) -> String {
    match try_tool(command) {
        Ok(stdout) => stdout,
        Err(report) => panic!("{report}"),
    }
}

pub(crate) fn try_tool(command: &mut Command) -> Result<String, String> {
    let output = command.stdin(Stdio::null()).output();
    let output =
        output.map_err(|error| format!("cannot run {:?}: {error}", command.get_program()))?;
    let [stdout, stderr] =
        [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    if output.status.success() {
        return Ok(stdout.into_owned());
    }
    Err(format!(
        "{command:?} failed ({}):\n{stdout}{stderr}",
        output.status
    ))
}

/// Says that a test cannot run on this machine. Where `CI` is set, that fails the test.
#[track_caller]
pub fn skip(reason: &str) {
    assert!(
        std::env::var_os("CI").is_none(),
        "a test cannot run, and CI skips none: {reason}"
    );
    crate::cache::announce(format_args!("SKIPPED: {reason}"));
}
