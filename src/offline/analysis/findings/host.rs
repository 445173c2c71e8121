//! Findings about a GPU that stands idle.

use super::evidence::Evidence;
use super::finding::{Finding, FindingKind};
use super::hot_spots::{HotSpot, HotSpots, Lost};
use crate::offline::analysis::names::{Purpose, Seen, SliceKind};
use crate::offline::analysis::places::{NOWHERE, PlaceId};
use crate::offline::analysis::profile::Cause;
use crate::offline::analysis::site::Site;
use crate::offline::analysis::units::time;

/// A gap is a stall if it is this many times as long as any other.
const STALL_RATIO: u64 = 3;

/// A place that makes this many gaps in a step, each shorter than this, is slow at launching.
const MANY_GAPS: u64 = 10;
const SLOW_LAUNCH_NS: u64 = 500_000;

const NAME_THE_CALLER: &str =
    "Record with --call-stacks, or give the PyTorch profiler with_stack=True.";
const RECORD_LAUNCHES: &str = "Record the calls too, with --hip-trace.";

pub(super) struct Idle<'a> {
    evidence: Evidence<'a>,
    /// The parts of the gap that is a finding of its own, if one is.
    stall: &'a [(Cause, PlaceId, u64)],
}

impl<'a> Idle<'a> {
    /// What costs less than `least` is not worth a finding.
    pub fn new(evidence: Evidence<'a>, least: u64) -> Self {
        let idle = &evidence.profile.idle;
        let is_stall =
            idle.longest.length >= least.max(idle.second_longest.saturating_mul(STALL_RATIO));
        let stall = if is_stall {
            &idle.longest.parts[..]
        } else {
            &[]
        };
        Self { evidence, stall }
    }

    pub fn with(&self, causes: &[Cause]) -> HotSpots<'a> {
        self.evidence.idle(causes, self.stall)
    }

    /// One finding for all the time with these causes, which names the place that has most of it.
    fn at_largest(&self, causes: &[Cause], describe: impl Fn(PlaceId) -> Finding) -> Finding {
        let spots = self.with(causes);
        let (place, lost) = spots.largest();
        let mut finding = describe(place).costing(spots.total().time, lost.largest.1);
        if lost.time < finding.cost_ns / 2 {
            finding.text += " That is the largest of several such places.";
        }
        finding
    }

    pub fn findings(&self, least: u64) -> Vec<Finding> {
        let pieces = self.with(&[Cause::HostWork]).pieces(least.max(1));
        let many = MANY_GAPS * self.evidence.profile.steps as u64;
        let (launching, pieces): (Vec<_>, Vec<_>) = pieces.into_iter().partition(|piece| {
            let Lost { time, gaps, .. } = piece.lost;
            piece.is_vague && gaps >= many && time / gaps < SLOW_LAUNCH_NS
        });
        let host_work = pieces.iter().map(|piece| self.host_work(piece));
        let others = [
            self.no_core(),
            self.synchronization(),
            self.unseen_wait(),
            self.launch_bound(&launching),
            self.allocation(),
            self.host_function(),
            self.queued(),
        ];
        let rare = [self.unexplained(), self.stall()].into_iter().flatten();
        host_work.chain(others).chain(rare).collect()
    }

    fn advice_on_work(&self, place: PlaceId) -> &'static str {
        let Evidence { names, places, .. } = self.evidence;
        let is_in = |words: &str| {
            places
                .chain(place)
                .any(|name| names[name].text.contains(words))
        };
        if self.is_call(place) {
            "The time passes inside the runtime. The first launch of a kernel loads its code, so run a step before the one that counts. Otherwise make the call less often."
        } else if is_in("DataLoader") {
            "Load batches in the background: give the DataLoader more num_workers, or make a sample cheaper to load."
        } else if is_in("Python GC") {
            "Call gc.freeze() after start-up, or gc.disable() and collect at a time of your choice."
        } else if places[place].is_blocked {
            "The thread sleeps there, or waits for input, a lock or Python's GIL. Do that ahead of time, on another thread."
        } else {
            "Make that work faster, or do it on another thread while the GPU runs the step before."
        }
    }

    fn is_call(&self, place: PlaceId) -> bool {
        let Evidence { names, places, .. } = self.evidence;
        (places[place].name).is_some_and(|name| matches!(names[name].kind, SliceKind::Call(_)))
    }

    /// Whether the trace has no name for what the host did at a place.
    fn is_unnamed(&self, place: PlaceId) -> bool {
        let Evidence { names, places, .. } = self.evidence;
        let place = places.unblocked(place);
        places[place].launches
            && places[place]
                .name
                .is_none_or(|name| names[name].kind == SliceKind::Range)
    }

    fn how_to_name_the_host(&self) -> &'static str {
        let is_sampled = (self.evidence.names.iter())
            .any(|(_, it)| it.kind == SliceKind::Observed(Seen::Sample));
        match is_sampled {
            true => "No sample fell there: record more steps, or raise the rate of --cpu-sampling.",
            false => "Record with --cpu-sampling, or give the PyTorch profiler with_stack=True.",
        }
    }

    fn host_work(&self, piece: &HotSpot) -> Finding {
        let doing = self.evidence.busy_or_blocked(piece.place);
        let text = format!("The GPU waits for the host, which is {doing}.");
        let advice = self.advice_on_work(piece.place);
        let mut finding =
            self.evidence
                .finding_at(piece.place, FindingKind::HostWork, text, advice);
        let is_blocked = self.evidence.places[piece.place].is_blocked;
        if (piece.is_vague || is_blocked) && self.is_unnamed(piece.place) {
            finding.doubt = Some(format!(
                "The trace does not say what the host does there. {}",
                self.how_to_name_the_host()
            ));
        }
        finding.costing(piece.lost.time, piece.lost.largest.1)
    }

    fn advice_on_cores(&self, starved: u64) -> &'static str {
        let subject = self.evidence.subject;
        if subject.ledger.throttled[subject.process] > starved / 2 {
            "Its cgroup has used up its CPU quota, and is throttled. Raise the container's CPU limit, or run fewer threads in it."
        } else {
            "Other threads take its core. Give the job more cores, bind ranks to different ones, or run fewer threads, as with OMP_NUM_THREADS."
        }
    }

    fn no_core(&self) -> Finding {
        let starved = self.with(&[Cause::NoCore]).total();
        let text = "The GPU waits for a thread that is ready to launch, but has no core to run on.";
        Finding::new(
            FindingKind::NoCore,
            text.to_owned(),
            self.advice_on_cores(starved.time),
        )
        .costing(starved.time, starved.largest.1)
    }

    fn stall(&self) -> Option<Finding> {
        let evidence = self.evidence;
        let gap = &evidence.profile.idle.longest;
        let (cause, place) = evidence.main_cause(self.stall)?;
        let text = format!(
            "The GPU stands still once, for {}: {}.",
            time(gap.length),
            evidence.because(cause, place)
        );
        let advice = match cause {
            Cause::HostWork => self.advice_on_work(place),
            Cause::NoCore => self.advice_on_cores(gap.length),
            _ => "Look at what the threads do at that time, in the viewer.",
        };
        let mut finding = evidence.finding_at(place, FindingKind::Stall, text, advice);
        finding.doubt = match cause {
            Cause::Unknown | Cause::UnknownShort => Some(RECORD_LAUNCHES.to_owned()),
            Cause::HostWork
                if evidence.site(place).frame.is_none()
                    && evidence.places[evidence.places.unblocked(place)].launches
                    && !self.is_call(place) =>
            {
                Some(format!(
                    "The trace does not say what held the thread: it may be garbage collection, compilation or a wait for a core. {}",
                    self.how_to_name_the_host()
                ))
            }
            _ => None,
        };
        Some(finding.costing(gap.length, gap.start))
    }

    /// What the host then does while the GPU is idle, as the end of a sentence.
    fn after_waits(&self) -> String {
        let evidence = self.evidence;
        let times = evidence.profile.idle.after_waits.iter();
        let times = times.map(|(&place, &time)| (place, time));
        match HotSpots::of_times(times, evidence.places).dominant() {
            place if self.is_unnamed(place) => "gets the next work ready".to_owned(),
            place => format!("is {}", evidence.doing(place)),
        }
    }

    fn synchronization(&self) -> Finding {
        self.at_largest(&[Cause::Synchronization], |place| {
            let (call, then) = (self.evidence.call_at(place), self.after_waits());
            let text = format!("{call} makes the host wait for the GPU, which is then idle while the host {then}.");
            let advice = "Drop the wait, or read the result a step later. If it is needed at once, shorten the host's work after it.";
            let mut finding = self.evidence.finding_at(place, FindingKind::Synchronization, text, advice);
            if finding.site == Site::default() {
                finding.doubt = Some(format!("The trace does not say who calls it. {NAME_THE_CALLER}"));
            }
            finding
        })
    }

    fn unseen_wait(&self) -> Finding {
        self.at_largest(&[Cause::UnseenWait], |place| {
            let (doing, then) = (self.evidence.doing(place), self.after_waits());
            let text = format!("The host seems to wait for the GPU {doing}, and the GPU is then idle while the host {then}.");
            let advice = "Launch the next work before waiting for the last.";
            Finding {
                doubt: Some("No call shows that wait. The thread goes on just as the GPU finishes, which could also be work of the same length. --hsa-trace shows more waits.".to_owned()),
                ..self.evidence.finding_at(place, FindingKind::Synchronization, text, advice)
            }
        })
    }

    /// `slow` are places whose launches are further apart than most.
    fn launch_bound(&self, slow: &[HotSpot]) -> Finding {
        let Evidence {
            names,
            profile,
            places,
            subject,
        } = self.evidence;
        let slow = slow.iter().map(|piece| (piece.place, piece.lost));
        let on_host = HotSpots::new(
            self.with(&[Cause::Launching]).own_times().chain(slow),
            places,
        );
        let mut all = self.with(&[Cause::Dispatch, Cause::UnknownShort]).total();
        all.add(on_host.total());
        let work = names
            .iter()
            .filter(|(_, name)| matches!(name.kind, SliceKind::Work(_)));
        let count: u64 = work
            .map(|(id, _)| profile.items[usize::from(id.0)].count)
            .sum();
        let busy: u64 = profile.work.split.iter().sum();
        let [kernel, gap] = [busy, all.time].map(|total| time(total / count.max(1)));
        let verdict = match all.time > busy / 4 {
            true => "The code is bound by launches",
            false => "Many small gaps add up",
        };
        let text = format!(
            "{verdict}: a kernel runs for {kernel} on average, and the GPU then waits {gap} for the next."
        );
        let is_host = 2 * on_host.total().time >= all.time;
        let uses_graphs = names
            .iter()
            .any(|(_, name)| name.purpose == Purpose::GraphLaunch);
        let advice = match is_host || !uses_graphs {
            true => {
                "Launch fewer and larger kernels: fuse them, use larger batches, or replay them from a HIP graph."
            }
            false => "Launch fewer and larger kernels: fuse them, or use larger batches.",
        };
        let place = if is_host { on_host.dominant() } else { NOWHERE };
        let mut finding = self
            .evidence
            .finding_at(place, FindingKind::LaunchBound, text, advice);
        if !subject.has_launches() {
            finding.doubt = Some(format!(
                "The trace has no launches, so this rests on the short gaps alone. {RECORD_LAUNCHES}"
            ));
        }
        finding.costing(all.time, all.largest.1)
    }

    fn allocation(&self) -> Finding {
        self.at_largest(&[Cause::Allocation], |place| {
            let call = self.evidence.call_at(place);
            let text = format!("The GPU is idle because memory is allocated or freed while the program runs, by {call}.");
            let advice = "Allocate once before the loop and reuse the memory, or take it from a pool, as hipMallocAsync does. A free also waits for the GPU.";
            self.evidence.finding_at(place, FindingKind::Allocation, text, advice)
        })
    }

    fn host_function(&self) -> Finding {
        self.at_largest(&[Cause::HostFunction], |place| {
            let doing = self.evidence.doing(place);
            let text = format!("A stream stands still while the host runs a function that was put into it, {doing}.");
            let advice = "Make the function short: let it only wake another thread.";
            self.evidence.finding_at(place, FindingKind::HostWork, text, advice)
        })
    }

    fn queued(&self) -> Finding {
        let Evidence {
            subject, profile, ..
        } = self.evidence;
        let mut finding = self.at_largest(&[Cause::Queued], |place| {
            let text = "Work is launched in time, and does not start.".to_owned();
            let advice = "Look for another process on this GPU, or an event or signal that the stream waits for.";
            Finding {
                doubt: Some("The trace does not show what the work waits for. --barrier-trace shows more.".to_owned()),
                ..self.evidence.finding_at(place, FindingKind::Queued, text, advice)
            }
        });
        // A wait for another GPU is a finding of its own.
        let awaited = profile.work.awaited.iter();
        let elsewhere = awaited
            .filter(|((track, _), _)| subject.table.get(*track).device != Some(subject.device));
        let cost = elsewhere.fold(finding.cost_ns, |cost, (_, wait)| {
            cost.saturating_sub(wait.time)
        });
        (finding.cost_ns, finding.gain_ns) = (cost, Some(cost));
        finding
    }

    fn unexplained(&self) -> Option<Finding> {
        let [compute, communication, ..] = self.evidence.profile.work.split;
        // A file of collectives alone has left out the compute between them.
        if compute == 0 && communication > 0 {
            return None;
        }
        Some(self.at_largest(&[Cause::Unknown], |_| {
            let text = "The GPU is idle, and the trace cannot tell why.".to_owned();
            Finding {
                doubt: Some(
                    "The launches of the work after these gaps are not in the trace.".to_owned(),
                ),
                ..Finding::new(FindingKind::Unexplained, text, RECORD_LAUNCHES)
            }
        }))
    }
}
