//! The process to attach to, and the reasons why that may not be possible.

use std::fs;
use std::io::ErrorKind;

use anyhow::{Context, anyhow, bail, ensure};

use crate::capture::hip;
use crate::stacks::memory::Checked;
use crate::sys;
use crate::sys::maps::Mapping;
use crate::writer::file::inode_at;

const START_PAUSED: &str =
    "start the program with `rocfetto run --start-paused`, and `attach` needs no ptrace";

pub(super) struct Target {
    pub(super) pid: u32,
    pub(super) memory: Checked,
}

/// A line of a process's or thread's `status`, without its key.
pub(super) fn status(id: u32, key: &str) -> Option<String> {
    let status = fs::read(format!("/proc/{id}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    let mut lines = status.lines();
    let value = lines.find_map(|line| line.strip_prefix(key)?.strip_prefix(':'))?;
    Some(value.trim().into())
}

/// Also true if we cannot tell, so that the user hears why.
pub(super) fn may_have_hip(pid: u32) -> bool {
    match Mapping::all_of(pid) {
        Ok(mappings) => mappings.iter().any(|it| it.is_of(hip::LIBRARY)),
        Err(error) => error.kind() == ErrorKind::PermissionDenied,
    }
}

/// The process and we must share the trace, the spools and the meaning of thread ids.
pub(super) fn check_is_ours(pid: u32) -> anyhow::Result<()> {
    let group = status(pid, "Tgid").context("there is no such process")?;
    ensure!(
        group == pid.to_string(),
        "that is a thread; its process is {group}"
    );
    let users = status(pid, "Uid").unwrap_or_default();
    let user = users.split_whitespace().nth(1).unwrap_or_default();
    ensure!(
        user == sys::user_id().to_string(),
        "it belongs to user {user}; run rocfetto as that user"
    );
    for (link, what) in [
        ("ns/mnt", "mount namespace"),
        ("ns/pid", "PID namespace"),
        ("root", "root folder"),
    ] {
        let [own, theirs] = ["self".into(), pid.to_string()]
            .map(|process| inode_at(format!("/proc/{process}/{link}").as_ref()));
        ensure!(
            theirs.is_none() || theirs == own,
            "it has another {what}, as in a container; run rocfetto in there, with `docker exec` or `nsenter`"
        );
    }
    Ok(())
}

impl Target {
    pub(super) fn open(pid: u32) -> anyhow::Result<Self> {
        check_is_ours(pid)?;
        if let Some(debugger) = status(pid, "TracerPid").filter(|tracer| tracer != "0") {
            bail!("process {debugger} is debugging it; detach that first");
        }
        let is_stopped = status(pid, "State").is_some_and(|state| state.starts_with('T'));
        ensure!(!is_stopped, "it is stopped; continue it first");
        let features = status(pid, "x86_Thread_features").unwrap_or_default();
        ensure!(
            !features.contains("shstk"),
            "it has a shadow stack, which forbids borrowing a thread; {START_PAUSED}"
        );
        // The kernel asks the same for this as for ptrace.
        match Checked::open(&format!("/proc/{pid}")) {
            Ok(memory) => Ok(Self { pid, memory }),
            Err(error) if error.kind() == ErrorKind::PermissionDenied => Err(ptrace_is_forbidden()),
            Err(error) => Err(error).context("cannot read its memory"),
        }
    }

    pub(super) fn mappings(&self) -> anyhow::Result<Vec<Mapping>> {
        let mappings = Mapping::all_of(self.pid).ok().filter(|it| !it.is_empty());
        mappings.context("it has ended")
    }
}

pub(super) fn ptrace_is_forbidden() -> anyhow::Error {
    let cause = match sys::kernel_setting("yama/ptrace_scope").as_str() {
        "" | "0" => "by the container, a security module or the process itself".into(),
        scope => {
            format!("by kernel.yama.ptrace_scope = {scope}, which only an administrator can lower")
        }
    };
    anyhow!("ptrace is forbidden {cause}; {START_PAUSED}")
}
