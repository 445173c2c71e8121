//! The kernel, its GPU driver and its clock.

use std::collections::BTreeMap;
use std::fs::{self, OpenOptions};
use std::io::ErrorKind;

use anyhow::{Context, bail, ensure};

use super::{Findings, Verdict};
use crate::capture::options::Content;
use crate::sys::clock::FastClock;

const NODES: &str = "/sys/class/kfd/kfd/topology/nodes";

/// What a bug report needs first.
pub(super) fn versions() -> String {
    let linux = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
    format!("{}, on Linux {}", env!("CARGO_PKG_VERSION"), linux.trim())
}

fn open_device(path: &str) -> anyhow::Result<()> {
    let Err(error) = OpenOptions::new().read(true).write(true).open(path) else {
        return Ok(());
    };
    match error.kind() {
        ErrorKind::NotFound => bail!(
            "there is no {path}: load the amdgpu driver, or give the container /dev/kfd and /dev/dri"
        ),
        ErrorKind::PermissionDenied => {
            bail!("you may not open {path}: join its group, which is often render or video")
        }
        _ => bail!("cannot open {path}: {error}"),
    }
}

/// Counts the GPUs that this user can open. A container or a job may be given only some.
pub(super) fn gpus() -> anyhow::Result<String> {
    open_device("/dev/kfd")?;
    let mut counts = BTreeMap::<String, u32>::new();
    let mut refusal = None;
    for node in fs::read_dir(NODES).with_context(|| format!("cannot read {NODES}"))? {
        let properties = fs::read_to_string(node?.path().join("properties")).unwrap_or_default();
        let property = |name| {
            let value = properties
                .lines()
                .find_map(|line| line.strip_prefix(name))?;
            value.trim().parse::<u32>().ok().filter(|value| *value > 0)
        };
        let (Some(version), Some(minor)) = (
            property("gfx_target_version "),
            property("drm_render_minor "),
        ) else {
            continue;
        };
        let name = format!(
            "gfx{}{:x}{:x}",
            version / 10_000,
            version / 100 % 100,
            version % 100
        );
        match open_device(&format!("/dev/dri/renderD{minor}")) {
            Ok(()) => *counts.entry(name).or_default() += 1,
            Err(error) => refusal = Some(error),
        }
    }
    if counts.is_empty() {
        return Err(refusal.context("amdgpu is loaded, and has no GPU")?);
    }
    let kinds: Vec<_> = (counts
        .iter()
        .map(|(name, count)| format!("{count} x {name}")))
    .collect();
    Ok(format!("amdgpu, with {}", kinds.join(", ")))
}

pub(super) fn clock() -> anyhow::Result<String> {
    ensure!(
        FastClock::detect() == FastClock::CycleCounter,
        "the kernel does not keep time by the cycle counter, so each call reads CLOCK_BOOTTIME, which costs more"
    );
    Ok("the cycle counter".into())
}

/// Says where thread states and samples will come from.
pub(super) fn perf_events(findings: &mut Findings, content: &Content) {
    let Err(error) = crate::monitor::try_perf_events() else {
        let text = "allowed: thread states are exact, and samples have native and Python frames";
        return findings.add(Verdict::Fine, "perf events", text);
    };
    let text = format!(
        "refused: {error}\n\
         Thread states are estimated from /proc. Samples have Python frames, and native ones only while a thread is blocked.\n\
         They need kernel.perf_event_paranoid of 2 or less, and in Docker --cap-add PERFMON."
    );
    let verdict = match content.samples_a_second() {
        Some(_) => Verdict::Warning,
        None => Verdict::Fine,
    };
    findings.add(verdict, "perf events", text);
}
