//! What is kept of one process.

use std::io;

use rustc_hash::FxHashMap;

use super::survey::{Rule, Window};
use crate::event::track_table::KnownTrack;
use crate::event::{
    Event, FlowId, Report, Sample, Sink, Slice, TrackId, Value, argument, category,
};
use crate::offline::edit::overview::Hull;

/// What the slices of a track are.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum SliceRole {
    Host,
    /// Kernels, copies and barriers.
    Work,
    /// Anything else on a device, such as ranges drawn over their work.
    Overlay,
}

impl SliceRole {
    pub(super) fn of(track: &KnownTrack) -> Self {
        if track.holds_work() {
            Self::Work
        } else if track.device.is_some() {
            Self::Overlay
        } else {
            Self::Host
        }
    }
}

pub(super) struct KeptPart {
    window: Window,
    /// The launches that are kept, and whether the trace has any work of each.
    launches: FxHashMap<FlowId, bool>,
    /// Each counter's last value before the window or at its start.
    last_samples: FxHashMap<TrackId, Sample>,
    /// When the kept work runs.
    work: Hull,
    has_events: bool,
    report: Report,
}

impl KeptPart {
    pub(super) fn new(window: Window) -> Self {
        Self {
            window,
            launches: FxHashMap::default(),
            last_samples: FxHashMap::default(),
            work: Hull::default(),
            has_events: false,
            report: Report::default(),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        !self.has_events
    }

    pub(super) fn into_report(self) -> Report {
        self.report
    }

    fn keeps(&self, slice: &Slice<'_>, role: SliceRole) -> bool {
        let Window { start, end, rule } = self.window;
        let starts_inside = (start..end).contains(&slice.start);
        match (rule, role, slice.flow_in) {
            (Rule::Everything, ..) => true,
            (Rule::Running, ..) => starts_inside || (slice.start < start && slice.end() > start),
            (Rule::Started, SliceRole::Work, Some(flow)) => self.launches.contains_key(&flow),
            (Rule::Started, SliceRole::Overlay, _) => (self.work.0)
                .is_some_and(|(first, last)| first <= slice.start && slice.end() <= last),
            (Rule::Started, ..) => starts_inside,
        }
    }

    /// Counters go on for as long as a range's work does.
    fn keeps_sample(&self, sample: Sample) -> bool {
        let Window { start, end, rule } = self.window;
        let work = self.work.0.filter(|_| rule == Rule::Started);
        (start..work.map_or(end, |(_, last)| end.max(last))).contains(&sample.time)
    }

    /// Takes each event before any is copied, as work may come before its launch.
    pub(super) fn prepare(&mut self, event: Event<'_>, role: SliceRole) {
        match event {
            Event::Slice(slice) | Event::Instant(slice) if self.keeps(slice, role) => {
                self.has_events = true;
                (self.launches).extend(slice.flow_out.map(|flow| (flow, false)));
                if role == SliceRole::Work {
                    self.work.add(slice.start, slice.end());
                }
            }
            Event::Sample(sample) => {
                self.has_events |= self.keeps_sample(sample);
                if sample.time <= self.window.start {
                    let last = self.last_samples.entry(sample.track).or_insert(sample);
                    if sample.time >= last.time {
                        *last = sample;
                    }
                }
            }
            _ => {}
        }
    }

    pub(super) fn copy(
        &mut self,
        event: Event<'_>,
        role: SliceRole,
        out: &mut dyn Sink,
    ) -> io::Result<()> {
        match event {
            Event::Track(track) => {
                out.event(event)?;
                let time = self.window.start;
                match self.last_samples.remove(&track.id) {
                    Some(last) if last.time < time => self.sample(Sample { time, ..last }, out),
                    _ => Ok(()),
                }
            }
            Event::TrackClosed(_) => out.event(event),
            Event::Slice(slice) => {
                (self.slice(slice, role)).map_or(Ok(()), |kept| out.event(Event::Slice(&kept)))
            }
            Event::Instant(slice) => {
                (self.slice(slice, role)).map_or(Ok(()), |kept| out.event(Event::Instant(&kept)))
            }
            Event::Sample(sample) if self.keeps_sample(sample) => self.sample(sample, out),
            Event::Sample(_) => Ok(()),
            Event::Finished(process, whole) => {
                self.inherit(whole);
                out.event(Event::Finished(process, &self.report))
            }
        }
    }

    fn sample(&mut self, sample: Sample, out: &mut dyn Sink) -> io::Result<()> {
        self.report.samples += 1;
        out.event(Event::Sample(sample))
    }

    /// The slice as the part has it, if it does.
    fn slice<'a>(&mut self, slice: &Slice<'a>, role: SliceRole) -> Option<Slice<'a>> {
        let flow_in = slice.flow_in.filter(|flow| {
            let launch = self.launches.get_mut(flow);
            launch.map(|has_work| *has_work = true).is_some()
        });
        if !self.keeps(slice, role) {
            return None;
        }
        let report = &mut self.report;
        match (role, slice.category) {
            (SliceRole::Overlay, _) | (_, category::ROCFETTO) => {}
            (SliceRole::Host, _) => {
                report.count_on_host(slice.category);
                let unfinished = slice.arg(argument::UNFINISHED) == Some(Value::Bool(true));
                report.unfinished += u64::from(unfinished);
            }
            (SliceRole::Work, category) => {
                report.count_work(category);
                report.unlinked += u64::from(flow_in.is_none());
                report.clamped += u64::from(slice.arg(argument::CLAMPED_NS).is_some());
            }
        }
        Some(Slice { flow_in, ..*slice })
    }

    /// A trace does not say when events were lost or moved, so the part gets upper bounds: the
    /// whole trace's counts, cut down to what fits the part.
    fn inherit(&mut self, whole: &Report) {
        let report = &mut self.report;
        if self.window.rule == Rule::Everything {
            let unlinked = report.unlinked;
            *report = Report {
                unlinked,
                ..whole.clone()
            };
            return;
        }
        report.lost = whole.lost;
        report.lost_cpu_events = whole.lost_cpu_events;
        report.unwatched_threads = whole.unwatched_threads;
        report.shifted = (whole.shifted).min(report.kernels + report.copies + report.barriers);
        if report.shifted > 0 {
            report.max_shift_ns = whole.max_shift_ns;
        }
        let without_work = self
            .launches
            .values()
            .filter(|&&has_work| !has_work)
            .count() as u64;
        if without_work > 0 {
            report.missing.clone_from(&whole.missing);
            (report.missing.iter_mut()).for_each(|work| work.count = work.count.min(without_work));
        }
    }
}
