//! `rocfetto doctor --self-test`: whether traces are true on this machine's own GPU.

mod checks;
mod child;
mod hip;
mod workload;

use std::path::Path;

use anyhow::Context;

use super::runtime::FoundHip;
use super::{Findings, Verdict};
use checks::Trace;
use workload::Observations;

/// Each device source, and the topic of its lines.
const SOURCES: [(&str, &str); 2] = [("hip", "hip source"), ("hsa", "hsa source")];

pub(super) fn examine(findings: &mut Findings, hip: Option<&FoundHip>) {
    let Some(hip) = hip else {
        let text =
            "it needs HIP, and none was found; set ROCM_PATH, or name a program that has its own";
        return findings.add(Verdict::Problem, "self-test", text);
    };
    let untraced = match child::run(hip, None) {
        Ok(finished) => finished.observations,
        Err(error) => {
            let text = format!("HIP fails here without rocfetto: {error:#}");
            return findings.add(Verdict::Problem, "untraced", text);
        }
    };
    findings.add(Verdict::Fine, "untraced", describe(&untraced));
    for (source, topic) in SOURCES {
        if let Err(error) = examine_source(findings, hip, source, topic, &untraced) {
            findings.add(Verdict::Problem, topic, format!("{error:#}"));
        }
    }
}

/// The child's part: runs the workload, and writes what it saw to a file.
pub(super) fn run_workload(hip: &Path, observations: &Path) -> anyhow::Result<()> {
    let json = serde_json::to_vec(&workload::run(hip)?)?;
    Ok(std::fs::write(observations, json)?)
}

fn describe(untraced: &Observations) -> String {
    let version = untraced.hip_version;
    format!(
        "HIP {}.{} runs fills, copies, events and a graph on GPU 0, {:?}",
        version / 10_000_000,
        version / 100_000 % 100,
        untraced.gpu
    )
}

/// An error is a problem that leaves nothing more to check.
fn examine_source(
    findings: &mut Findings,
    hip: &FoundHip,
    source: &str,
    topic: &'static str,
    untraced: &Observations,
) -> anyhow::Result<()> {
    let finished = child::run(hip, Some(source))?;
    let traced = &finished.observations;
    let trace = Trace::read(&finished.trace())?;
    let steps = trace.find(&traced.steps).context("counts")?;
    findings.add(Verdict::Fine, topic, checks::counts(&steps));
    findings.judge(topic, Verdict::Problem, checks::order(&steps));
    findings.judge(
        topic,
        Verdict::Problem,
        checks::causality(&steps, &trace.report),
    );
    findings.judge(topic, Verdict::Problem, checks::durations(&steps));
    let overhead = format!(
        "overhead: a call takes {:.0} ns in place of {:.0}, and a launch {:.1} µs in place of {:.1}",
        traced.call_nanos,
        untraced.call_nanos,
        traced.launch_nanos / 1e3,
        untraced.launch_nanos / 1e3
    );
    findings.add(Verdict::Fine, topic, overhead);
    Ok(())
}
