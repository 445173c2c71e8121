//! Why a job hangs: a rank that never joined a collective, or ranks that disagree on one.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::finding::{Finding, FindingKind};
use crate::offline::analysis::SpanCollector;
use crate::offline::analysis::collectives::Job;
use crate::offline::analysis::units::{percentage, ranks, size, time};
use crate::offline::analysis::whereabouts::ThreadAtEnd;
use crate::offline::collectives::{Part, Series};

/// A job that is killed at work has ranks that have waited for less.
const HANG_NS: u64 = 1_000_000_000;
const MAX_HANGS: usize = 20;
/// Of each hang, the threads of so many missing ranks are given.
const MAX_DESCRIBED_RANKS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum HangKind {
    Mismatch,
    NeverJoined,
    /// Every rank in the trace has launched it.
    Unfinished,
}

/// Its fields are keys of the JSON output.
#[derive(Debug, Serialize)]
pub(crate) struct Hang {
    pub kind: HangKind,
    pub communicator: String,
    pub collective: String,
    pub sequence: u64,
    /// The ranks that have launched it, and those that have not.
    pub launched: Vec<u32>,
    pub missing: Vec<u32>,
    pub at_ns: u64,
    pub waited_ns: u64,
    pub threads: Vec<ThreadAtEnd>,
}

/// A collective that some members wait in, and the members that they wait for.
struct Case {
    kind: HangKind,
    launched: Vec<Part>,
    missing: Vec<u32>,
}

#[derive(Clone, Copy)]
struct Inquiry<'a> {
    job: &'a Job,
    trace: &'a SpanCollector,
}

impl Inquiry<'_> {
    fn process(self, member: u32) -> usize {
        self.job.roster.members[member as usize].process
    }

    fn end_of(self, member: u32) -> u64 {
        self.trace.whereabouts.end_of(self.process(member)).time
    }

    /// For how long its communicator has stood still since this was launched.
    fn waited(self, launched: &Part) -> u64 {
        let progress = &self.job.stalls.progress[launched.member as usize];
        let since = launched.start.max(progress.last_end);
        self.end_of(launched.member).saturating_sub(since) * u64::from(progress.has_unfinished())
    }

    fn longest_wait(self, case: &Case) -> u64 {
        case.launched
            .iter()
            .map(|it| self.waited(it))
            .max()
            .unwrap_or(0)
    }

    /// Whether it may have launched an operation at this time that the trace does not show as such.
    fn is_excused(self, member: u32, time: u64) -> bool {
        let numbered = self.job.stalls.progress[member as usize]
            .last_launched
            .map(|it| it.start);
        let since_then = numbered.unwrap_or(0).min(time)..u64::MAX;
        self.job.roster.members[member as usize].last_unnumbered > numbered
            || self.trace.pauses.total(self.process(member), &since_then) > 0
    }

    fn never_joined(self) -> impl Iterator<Item = Case> {
        let cases = self.job.stalls.unjoined.iter().map(move |unjoined| {
            let missing = unjoined.missing.iter().copied();
            Case {
                kind: HangKind::NeverJoined,
                launched: unjoined.launched.to_vec(),
                missing: missing
                    .filter(|&it| !self.is_excused(it, unjoined.launched[0].start))
                    .collect(),
            }
        });
        cases.filter(move |case| !case.missing.is_empty() && self.longest_wait(case) >= HANG_NS)
    }

    /// A kernel's record may come late, so this also needs a wait that never returned.
    fn unfinished(self) -> Option<Case> {
        let waits = |&member: &u32| {
            let last = self.job.stalls.progress[member as usize].last_launched?;
            let end = self.trace.whereabouts.end_of(self.process(member));
            (self.waited(&last) >= HANG_NS && end.time - end.waits_since? >= HANG_NS)
                .then_some(last)
        };
        let communicators = self.job.roster.communicators.iter();
        let stuck =
            communicators.filter_map(|it| it.members.iter().map(waits).collect::<Option<Vec<_>>>());
        let launched = stuck.min_by_key(|launched| launched[0].start)?;
        Some(Case {
            kind: HangKind::Unfinished,
            launched,
            missing: Vec::new(),
        })
    }

    /// The likeliest cause comes first: one whose missing ranks do not wait for others in turn.
    fn cases(self) -> Vec<Case> {
        let mismatches = self.job.stalls.mismatches.values().map(|launched| Case {
            kind: HangKind::Mismatch,
            launched: launched.to_vec(),
            missing: Vec::new(),
        });
        let mut cases: Vec<_> = mismatches.chain(self.never_joined()).collect();
        if cases.is_empty() {
            cases.extend(self.unfinished());
        }
        let participant = |member| self.job.participants.index(member);
        let waiting: BTreeSet<_> = cases
            .iter()
            .flat_map(|case| &case.launched)
            .map(|it| participant(it.member))
            .collect();
        let is_consequence = |case: &Case| {
            case.missing
                .iter()
                .all(|&it| waiting.contains(&participant(it)))
        };
        cases.sort_by_cached_key(|case| (case.kind, is_consequence(case), case.launched[0].start));
        cases
    }

    fn ranks(self, members: impl IntoIterator<Item = u32>) -> Vec<u32> {
        let ranks = members
            .into_iter()
            .map(|it| self.job.participants.of(it).rank);
        ranks.collect::<BTreeSet<_>>().into_iter().collect()
    }

    fn communicator(self, part: &Part) -> String {
        format!("{:#x}", self.job.roster.communicator(part).hash)
    }

    /// As in "AllReduce #5 of communicator 0x1a".
    fn name(self, part: &Part) -> String {
        let (sequence, communicator) = (part.sequence, self.communicator(part));
        match part.series {
            Series::Collective(kind) => format!(
                "{} #{sequence} of communicator {communicator}",
                self.job.roster.text(kind)
            ),
            Series::Transfer { from, to } => format!(
                "transfer #{sequence} from rank {from} to rank {to} of communicator {communicator}"
            ),
        }
    }

    fn hang(self, case: &Case) -> Hang {
        let first = &case.launched[0];
        let SpanCollector {
            whereabouts,
            table,
            names,
            ..
        } = self.trace;
        let threads_of =
            |&member: &u32| whereabouts.threads_of(self.job.participants.of(member), table, names);
        let mut missing = case.missing.clone();
        missing.sort_by_key(|&member| self.job.participants.of(member).rank);
        Hang {
            kind: case.kind,
            communicator: self.communicator(first),
            collective: self.job.roster.text(first.kinds).into(),
            sequence: first.sequence,
            launched: self.ranks(case.launched.iter().map(|it| it.member)),
            missing: self.ranks(missing.iter().copied()),
            at_ns: case.launched.iter().map(|it| it.start).min().unwrap_or(0),
            waited_ns: self.longest_wait(case),
            threads: missing
                .iter()
                .take(MAX_DESCRIBED_RANKS)
                .flat_map(threads_of)
                .collect(),
        }
    }

    fn mismatch(self, case: &Case) -> Finding {
        let mut versions = BTreeMap::<_, Vec<u32>>::new();
        for part in &case.launched {
            versions
                .entry((part.bytes, part.datatype))
                .or_default()
                .push(part.member);
        }
        let mut versions: Vec<_> = versions
            .into_iter()
            .map(|(what, members)| (self.ranks(members), what))
            .collect();
        versions.sort_by_key(|(ranks, _)| (ranks.len(), ranks[0]));
        let describe = |(who, (bytes, datatype)): &(Vec<u32>, (u64, u16))| {
            let datatype = Some(self.job.roster.text(*datatype)).filter(|it| !it.is_empty());
            format!(
                "{bytes} bytes{} on {}",
                datatype.map_or(String::new(), |it| format!(" of {it}")),
                ranks(who)
            )
        };
        let versions: Vec<_> = versions.iter().take(4).map(describe).collect();
        let text = format!(
            "The ranks disagree on {}: {}.",
            self.name(&case.launched[0]),
            versions.join(", and ")
        );
        let advice = "That hangs the job or corrupts its data. Give every rank the same count and type. A rank that skips a collective also shifts all that follow.";
        let has_graphs = case
            .launched
            .iter()
            .any(|it| self.job.roster.member(it).has_captured);
        let doubt = "RCCL does not count collectives in graphs, so this is no fault if only some ranks use graphs.";
        Finding {
            doubt: has_graphs.then(|| doubt.into()),
            ..Finding::new(FindingKind::Hang, text, advice)
        }
    }

    fn absence(self, case: &Case, hang: &Hang, all: &[Case]) -> Finding {
        let first = &case.launched[0];
        let mut text = format!(
            "The job hangs: {} never joined {} ({}), in which {} waited for {}.",
            ranks(&hang.missing),
            self.name(first),
            size(first.bytes),
            ranks(&hang.launched),
            time(hang.waited_ns)
        );
        let rank = hang.missing[0];
        let is_its = |member: u32| self.job.participants.of(member).rank == rank;
        let member = case
            .missing
            .iter()
            .copied()
            .find(|&it| is_its(it))
            .unwrap_or_default();
        let process = self.process(member);
        let end = self.trace.whereabouts.end_of(process);
        let lead = self.end_of(first.member).saturating_sub(end.time);
        if let Some(other) = all
            .iter()
            .flat_map(|case| &case.launched)
            .find(|it| is_its(it.member))
        {
            text += &format!(" Rank {rank} waits in {} instead.", self.name(other));
        }
        if end.is_observed && lead >= HANG_NS {
            text += &format!(
                " The trace of rank {rank} ends {} earlier, so it may have died.",
                time(lead)
            );
        } else if let Some(thread) = hang.threads.first().filter(|it| it.rank == rank) {
            text += &format!(
                " Rank {rank}'s thread {} was {}.",
                thread.tid,
                thread.place()
            );
        }
        let advice = "Every rank must launch the same collectives in the same order. Look for a branch, an exception or an uneven batch on that rank, here or earlier. --cpu-sampling gives its line.";
        let longest = |it: &Part| self.job.stalls.progress[it.member as usize].longest_kernel;
        let longest = case.launched.iter().map(longest).max().unwrap_or(0);
        let is_whole = self.trace.table.processes[process]
            .report
            .as_ref()
            .is_some_and(|it| it.lost == 0);
        let doubt = match is_whole {
            true => (hang.waited_ns / 2 < longest).then(|| {
                format!(
                    "An earlier collective took {}, so it may only be late.",
                    time(longest)
                )
            }),
            false => {
                Some("That rank's trace lacks events, so it may have joined after all.".into())
            }
        };
        Finding {
            name: Some(format!("rank {rank}")),
            doubt,
            ..Finding::new(FindingKind::Hang, text, advice)
        }
    }

    fn standstill(self, case: &Case, hang: &Hang) -> Finding {
        let first = &case.launched[0];
        let communicator = self.job.roster.communicator(first);
        let present: BTreeSet<_> = case
            .launched
            .iter()
            .filter_map(|it| self.job.roster.member(it).rank)
            .collect();
        let absent: Vec<_> = (0..communicator.ranks.unwrap_or(0).min(1 << 20))
            .filter(|it| !present.contains(it))
            .collect();
        let mut text = format!(
            "The job seems to hang: {} launched all up to {}, and that did not end in {}.",
            ranks(&hang.launched),
            self.name(first),
            time(hang.waited_ns)
        );
        let mut advice =
            "No rank is missing, so look at the network, the GPUs, and the kernels before it.";
        if !absent.is_empty() {
            text += &format!(" The trace lacks that communicator's {}.", ranks(&absent));
            advice = "Give summary the files of all ranks. If one has none, look at its host.";
        }
        let doubt = "A long kernel before it would look the same.";
        Finding {
            doubt: Some(doubt.into()),
            ..Finding::new(FindingKind::Hang, text, advice)
        }
    }
}

/// The hangs, and a finding for the first of each kind.
pub(in crate::offline::analysis) fn hangs(
    job: &Job,
    trace: &SpanCollector,
) -> (Vec<Hang>, Vec<Finding>) {
    let inquiry = Inquiry { job, trace };
    let cases = inquiry.cases();
    let (start, end) = trace.extent.unwrap_or_default();
    let (mut hangs, mut findings) = (Vec::<Hang>::new(), Vec::new());
    for case in cases.iter().take(MAX_HANGS) {
        let hang = inquiry.hang(case);
        if hangs.last().is_none_or(|last| last.kind != case.kind) {
            let finding = match case.kind {
                HangKind::Mismatch => inquiry.mismatch(case),
                HangKind::NeverJoined => inquiry.absence(case, &hang, &cases),
                HangKind::Unfinished => inquiry.standstill(case, &hang),
            };
            findings.push(Finding {
                percent: percentage(hang.waited_ns, end - start).min(100.0),
                ..finding.costing(hang.waited_ns, hang.at_ns)
            });
        }
        hangs.push(hang);
    }
    (hangs, findings)
}
