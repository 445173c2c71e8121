//! Findings about a GPU that is busy.

use std::cmp::Reverse;

use super::evidence::{Evidence, NAME_COLUMNS};
use super::finding::{Finding, FindingKind};
use super::hot_spots::HotSpots;
use crate::offline::analysis::kernel_name::without_signature;
use crate::offline::analysis::ledger::Subject;
use crate::offline::analysis::names::{NameId, SliceKind, WorkKind};
use crate::offline::analysis::profile::Exposed;
use crate::offline::analysis::units::{share, shorten_apart};

const NAMED_KERNELS: usize = 3;

/// The work of one kind, that with the most time first.
fn exposed(evidence: Evidence<'_>, kind: WorkKind) -> Vec<(NameId, Exposed)> {
    let names = evidence
        .names
        .iter()
        .filter(|(_, name)| name.kind == SliceKind::Work(kind));
    let all = names.map(|(id, _)| (id, evidence.profile.work.exposed[usize::from(id.0)]));
    let mut all: Vec<_> = all.filter(|(_, exposed)| exposed.time > 0).collect();
    all.sort_by_key(|(_, exposed)| Reverse(exposed.time));
    all
}

/// A finding that names some work, and the place of its launch.
fn about(
    evidence: Evidence<'_>,
    (name, work): (NameId, Exposed),
    finding: Finding,
    cost: u64,
) -> Finding {
    Finding {
        name: Some(evidence.names.text(name)),
        site: evidence.site(work.place),
        ..finding.costing(cost, work.at)
    }
}

/// `in_calls` is the idle time that the host spent in copying calls.
pub(super) fn copies(evidence: Evidence<'_>, in_calls: &HotSpots<'_>) -> Option<Finding> {
    const PIN: &str = "Use pinned memory, from hipHostMalloc or pin_memory=True, and copy on another stream a step ahead.";
    let largest = *exposed(evidence, WorkKind::Copy).first()?;
    let (name, work) = largest;
    let says = |words: &[&str]| {
        words
            .iter()
            .any(|it| evidence.names[name].text.contains(it))
    };
    let with_host = says(&["Host", "HtoD", "DtoH"]);
    let copy = evidence.short(name);
    let finding = if says(&["Pageable"])
        || (with_host && !says(&["Pinned"]) && 2 * work.held_calls > work.time)
    {
        let text =
            format!("Copies with pageable memory hold up both the host and the GPU: {copy}.");
        let doubt = "The trace does not say what memory it is. But the asynchronous call lasts as long as its copy, as it does for pageable memory.";
        Finding {
            doubt: (!says(&["Pageable"])).then(|| doubt.to_owned()),
            ..Finding::new(FindingKind::PageableCopies, text, PIN)
        }
    } else {
        let text = format!("The GPU computes nothing while it copies: {copy}.");
        let advice = match with_host {
            true if says(&["Pinned"]) => {
                "Copy on another stream a step ahead, or keep the data on the GPU."
            }
            true => {
                "Keep the data on the GPU. Or use pinned memory in place of pageable, and copy with hipMemcpyAsync on another stream a step ahead."
            }
            false => "Work on the data where it is, or copy on another stream.",
        };
        Finding::new(FindingKind::Copies, text, advice)
    };
    let cost = evidence.profile.work.split[2] + in_calls.total().time;
    Some(about(evidence, largest, finding, cost))
}

/// `on_host` is the idle time that the host spent in collectives of its own.
pub(super) fn communication(evidence: Evidence<'_>, on_host: &HotSpots<'_>) -> Finding {
    let Subject { table, device, .. } = evidence.subject;
    let is_on_one_gpu =
        (evidence.subject.work_tracks()).all(|(track, _)| table.get(track).device == Some(device));
    let advice = match table.processes.len() {
        1 if is_on_one_gpu => {
            "Overlap it with compute, or send less. A collective also lasts until the last rank joins it: give summary the files of all ranks to see whether one is late."
        }
        _ => "Overlap it with compute, or send less.",
    };
    let sentence = |name| format!("The GPU computes nothing during communication: {name}.");
    let on_gpu = evidence.profile.work.split[1];
    let cost = on_gpu + on_host.total().time;
    match exposed(evidence, WorkKind::Communication).first() {
        Some(&largest) if 2 * on_gpu >= cost => {
            let finding = Finding::new(
                FindingKind::Communication,
                sentence(evidence.short(largest.0)),
                advice,
            );
            about(evidence, largest, finding, cost)
        }
        _ => {
            let (place, lost) = on_host.largest();
            let text = sentence(evidence.call_at(place));
            (evidence.finding_at(place, FindingKind::Communication, text, advice))
                .costing(cost, lost.largest.1)
        }
    }
}

pub(super) fn stream_wait(evidence: Evidence<'_>) -> Option<Finding> {
    let Evidence {
        subject, profile, ..
    } = evidence;
    let awaited = &profile.work.awaited;
    let (&(track, name), &work) = awaited
        .iter()
        .max_by_key(|(key, wait)| (wait.time, **key))?;
    let on_track = awaited.iter().filter(|(key, _)| key.0 == track);
    let cost: u64 = on_track.map(|(_, wait)| wait.time).sum();
    let [main, other] = [subject.main_track(), track].map(|track| subject.table.get(track));
    let gpu = other.device.filter(|&device| device != subject.device);
    let gpu = gpu.map_or(String::new(), |it| {
        format!(" of GPU {}", subject.table.devices[it].number)
    });
    let text = format!(
        "{}, which has most of the work, waits for {} on {}{gpu}.",
        main.track.name,
        evidence.short(name),
        other.track.name
    );
    let advice = "If it does not need that result yet, drop the wait between the streams or move it later. Otherwise launch that work earlier.";
    let mut finding = about(
        evidence,
        (name, work),
        Finding::new(FindingKind::StreamWait, text, advice),
        cost,
    );
    // However well the two overlap, a step takes as long as the other stream's work.
    finding.gain_ns = Some(cost.min(profile.work.free_time[&track]));
    Some(finding)
}

pub(super) fn kernels(evidence: Evidence<'_>, is_healthy: bool) -> Option<Finding> {
    let profile = evidence.profile;
    let mut kernels = exposed(evidence, WorkKind::Compute);
    // Of kernels side by side, the one that began first would have the time of both.
    for (name, work) in &mut kernels {
        work.time = work.time.max(profile.items[usize::from(name.0)].total);
    }
    kernels.sort_by_key(|(_, work)| Reverse(work.time));
    let all = kernels
        .iter()
        .map(|(_, work)| work.time)
        .fold(0, u64::saturating_add);
    kernels.truncate(NAMED_KERNELS);
    let names = kernels
        .iter()
        .map(|&(name, _)| without_signature(&evidence.names[name].text));
    let listed: Vec<_> = (shorten_apart(&names.collect::<Vec<_>>(), NAME_COLUMNS)
        .iter()
        .zip(&kernels))
    .map(|(name, (_, work))| format!("{name} ({})", share(work.time, all)))
    .collect();
    let compute = profile.work.split[0];
    let (busy, listed) = (share(compute, profile.duration), listed.join(", "));
    let text = match is_healthy {
        true => format!(
            "The run is healthy: the GPU computes {busy} of the time. It is bound by these kernels: {listed}."
        ),
        false => format!("Beyond that, it is bound by these kernels: {listed}."),
    };
    let advice = "Only faster kernels or less work help here. A kernel profiler, such as rocprof-compute, says what limits each.";
    let finding = Finding::new(FindingKind::Kernels, text, advice);
    Some(Finding {
        gain_ns: None,
        ..about(evidence, *kernels.first()?, finding, compute)
    })
}
