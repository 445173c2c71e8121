//! What the summary says of all GPUs side by side: who is late, throttled or evicted.

use std::io;
use std::ops::Range;

use super::gpu::GpuSummary;
use super::ranks::{self, Evidence as Basis, LateRank, Rank, Straggler};
use super::sweep::Sweep;
use crate::offline::analysis::SpanCollector;
use crate::offline::analysis::collectives::Job;
use crate::offline::analysis::findings::{self, Evidence, Finding};
use crate::offline::analysis::gauges::{self, GpuGauges, GpuMetrics};
use crate::offline::analysis::process_name::ProcessName;
use crate::offline::analysis::profile::Profile;

/// What came before is found for so many of the late ranks.
const EXPLAINED_RANKS: usize = 10;

#[derive(Clone, Copy)]
pub(super) struct JobView<'a> {
    pub trace: &'a SpanCollector,
    pub sweep: &'a Sweep<'a>,
    pub gpus: &'a [GpuSummary],
    pub ranks: &'a [Rank],
    pub job: &'a Job,
}

impl JobView<'_> {
    /// In the whole trace.
    pub fn straggler(&self) -> io::Result<Option<Straggler>> {
        if self.job.arrivals.is_empty() {
            return Ok(ranks::straggler(self.ranks));
        }
        let longest = self.gpus.iter().map(|gpu| gpu.duration_ns).max();
        let lateness = self.job.lateness(&(0..u64::MAX))?;
        Ok(ranks::last_to_join(
            self.job,
            &lateness,
            longest.unwrap_or(0),
        ))
    }

    /// `overall` stands if this time does not show all ranks.
    pub fn straggler_within(
        &self,
        window: &Range<u64>,
        overall: Option<Straggler>,
    ) -> io::Result<Option<Straggler>> {
        if !self.job.arrivals.is_empty() {
            let lateness = self.job.lateness(window)?;
            return Ok(ranks::last_to_join(
                self.job,
                &lateness,
                window.end - window.start,
            ));
        }
        if self.ranks.len() < 2 {
            return Ok(overall);
        }
        let inside = ranks::within(
            window,
            &self.sweep.ledger,
            &self.trace.table,
            &self.trace.names,
        )?;
        Ok(if inside.len() == self.ranks.len() {
            ranks::straggler(&inside)
        } else {
            overall
        })
    }

    /// Those of the profile's time, and the finding for the straggler.
    pub fn late_ranks(
        &self,
        evidence: Evidence<'_>,
        straggler: Option<Straggler>,
        steps: Option<usize>,
    ) -> io::Result<(Vec<LateRank>, Option<Finding>)> {
        let profile = evidence.profile;
        let window = steps.map_or(0..u64::MAX, |_| profile.window.clone());
        let mut lateness = self.job.lateness(&window)?;
        lateness.retain(|it| it.late > 0);
        let explained = &lateness[..lateness.len().min(EXPLAINED_RANKS)];
        let mut before =
            findings::what_came_before(evidence, self.job, explained, &window)?.into_iter();
        let rows = lateness.iter().map(|it| {
            let participant = self.job.participants.all[it.participant];
            LateRank {
                rank: participant.rank,
                process: ProcessName::of(&self.trace.table.processes[participant.process]),
                gpu: participant.gpu,
                late: it.late,
                collectives: it.collectives,
                cost_ns: it.cost_ns,
                before: before.next().flatten(),
            }
        });
        let rows: Vec<_> = rows.collect();
        let finding = straggler.map(|late| {
            let exact = (rows.iter().zip(&lateness))
                .find(|it| late.evidence == Basis::LastToJoin && it.0.rank == late.rank);
            let cost = exact
                .map_or(late.by_ns, |it| it.0.cost_ns)
                .min(profile.duration);
            let each = steps.map_or("", |_| " a step");
            let mut text = late.sentence(cost / profile.steps as u64, each);
            if let Some((row, _)) = exact {
                text += &format!(" It is the last in {} of {}.", row.late, row.collectives);
                text.extend(
                    row.before
                        .iter()
                        .map(|it| format!(" Before them, its GPU {it}.")),
                );
            }
            let is_a_process = exact.is_none_or(|it| it.0.process.rank == Some(late.rank));
            let at = exact.map_or(profile.window.start, |it| it.1.longest.1);
            findings::straggler(text, late.rank, is_a_process, cost, at)
        });
        Ok((rows, finding))
    }

    fn name_of(&self, gpu: &GpuSummary) -> String {
        match self.trace.table.processes.len() {
            1 => format!("GPU {}", gpu.gpu),
            _ => format!("GPU {} of {}", gpu.gpu, gpu.process),
        }
    }

    /// Those of the profile's time, and findings for the GPUs that throttling and evictions have
    /// cost the most.
    pub fn metrics(
        &self,
        profile: &Profile,
        steps: Option<usize>,
    ) -> io::Result<(Vec<GpuMetrics>, Vec<Finding>)> {
        let SpanCollector {
            table,
            names,
            evictions,
            ..
        } = self.trace;
        let Profile {
            window, duration, ..
        } = profile;
        let gauges = gauges::read(&self.sweep.ledger, table, names, window)?;
        let evicted = |gpu: &GpuSummary| evictions.total(gpu.index, window);
        let none = GpuGauges::default();
        let known = self
            .gpus
            .iter()
            .filter(|gpu| gauges.contains_key(&gpu.index) || evicted(gpu) > 0);
        let rows = known.map(|gpu| GpuMetrics {
            evicted_ns: evicted(gpu),
            ..(gauges.get(&gpu.index).unwrap_or(&none)).metrics(
                gpu.process.clone(),
                gpu.gpu,
                *duration,
                steps,
            )
        });
        let slowdowns = self
            .gpus
            .iter()
            .filter_map(|gpu| Some((gpu, gauges.get(&gpu.index)?.slowdown()?)));
        let throttling = (slowdowns.max_by_key(|it| it.1.cost_ns)).and_then(|(gpu, slowdown)| {
            findings::throttling(&self.name_of(gpu), &slowdown, *duration)
        });
        let eviction = self
            .gpus
            .iter()
            .max_by_key(|gpu| evicted(gpu))
            .and_then(|gpu| {
                let longest = evictions
                    .within(gpu.index, window)
                    .max_by_key(|it| it.end - it.start)?;
                findings::eviction(&self.name_of(gpu), evicted(gpu), longest.start, *duration)
            });
        Ok((
            rows.collect(),
            throttling.into_iter().chain(eviction).collect(),
        ))
    }
}
