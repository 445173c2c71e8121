//! Runs the workload in a process of its own, which may crash or hang.

use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{env, io, thread};

use anyhow::{Context, bail};
use tempfile::TempDir;

use super::workload::Observations;
use crate::cli::doctor::runtime::FoundHip;

/// HIP's first start compiles its own kernels, which takes seconds from a slow disk.
const TIME_LIMIT: Duration = Duration::from_secs(20);
const POLL_PERIOD: Duration = Duration::from_millis(10);
/// Options in these variables could leave out what the checks look for.
const OPTION_PREFIXES: [&str; 2] = ["ROCFETTO_", "OMNITRACE_"];
const QUOTED_LINES: usize = 5;

/// A run that has ended well. Its files go when it is dropped.
pub(super) struct Finished {
    pub(super) observations: Observations,
    folder: TempDir,
}

impl Finished {
    pub(super) fn trace(&self) -> PathBuf {
        trace_in(self.folder.path())
    }
}

fn trace_in(folder: &Path) -> PathBuf {
    folder.join("self-test.perfetto-trace")
}

/// Without a device source, it runs untraced.
pub(super) fn run(hip: &FoundHip, source: Option<&str>) -> anyhow::Result<Finished> {
    let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
    let [observations, log] = ["observations", "log"].map(|name| folder.path().join(name));
    let words = command_line(hip, source, folder.path(), &observations)?;
    let mut command = Command::new(&words[0]);
    for (name, _) in env::vars_os() {
        let has_prefix = |prefix: &&str| name.as_encoded_bytes().starts_with(prefix.as_bytes());
        if OPTION_PREFIXES.iter().any(has_prefix) {
            command.env_remove(name);
        }
    }
    let log_file = File::create(&log)?;
    command
        .args(&words[1..])
        .stdin(Stdio::null())
        .stdout(log_file.try_clone()?)
        .stderr(log_file);
    let status = wait(command.spawn().context("cannot start the workload")?)?;
    let quoted = last_lines(&log);
    match status {
        None => bail!("the workload did not end within {TIME_LIMIT:?}{quoted}"),
        Some(status) if !status.success() => bail!("the workload ended with {status}{quoted}"),
        Some(_) => Ok(Finished {
            observations: serde_json::from_slice(&fs::read(observations)?)?,
            folder,
        }),
    }
}

fn command_line(
    hip: &FoundHip,
    source: Option<&str>,
    folder: &Path,
    observations: &Path,
) -> anyhow::Result<Vec<OsString>> {
    let rocfetto = OsString::from(env::current_exe().context("cannot find this command's file")?);
    let mut words = Vec::new();
    if let Some(source) = source {
        words.push(rocfetto.clone());
        words.extend(["run", "--device-source", source].map(OsString::from));
        words.extend(["-o".into(), trace_in(folder).into()]);
        words.extend(["--spool-dir".into(), folder.into(), "--".into()]);
    }
    if let Some(linkage) = &hip.linkage {
        let folders = env::join_paths(&linkage.folders)?;
        words.extend([
            linkage.loader.clone().into(),
            "--library-path".into(),
            folders,
        ]);
    }
    words.extend([rocfetto, "doctor".into(), "--self-test-workload".into()]);
    words.extend([hip.path.clone().into(), observations.into()]);
    Ok(words)
}

/// `None` if it ran out of time.
fn wait(mut child: Child) -> io::Result<Option<ExitStatus>> {
    let deadline = Instant::now() + TIME_LIMIT;
    while Instant::now() < deadline {
        if let Some(status) = child.try_wait()? {
            return Ok(Some(status));
        }
        thread::sleep(POLL_PERIOD);
    }
    // A process that is stuck in the driver may never die, so this does not wait for it.
    child.kill()?;
    Ok(None)
}

/// Each on a line of its own, to follow a message.
fn last_lines(log: &Path) -> String {
    let bytes = fs::read(log).unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    let lines: Vec<_> = text.lines().collect();
    let last = &lines[lines.len().saturating_sub(QUOTED_LINES)..];
    last.iter().flat_map(|line| ["\n> ", line]).collect()
}
