//! From the records of one process to the events of its trace.
//!
//! This is pure logic, with no I/O, threads, clocks or globals. It maps clocks, joins device work
//! to its launch, corrects skew, and gives slices their lanes. All that it holds is bounded, and
//! serialises into the spool's checkpoint.

mod arrows;
mod clock_map;
mod device_slice;
mod devices;
mod host_slice;
#[cfg(test)]
mod in_memory;
mod lanes;
mod observed;
mod output;
mod projection;
mod ranges;
mod replays;
mod skew;
#[cfg(test)]
mod tests;
mod threads;
mod tracks;
mod waits;

use serde::{Deserialize, Serialize};

use arrows::LaunchTable;
use clock_map::ClockMap;
use devices::Devices;
use host_slice::HostSlice;
#[cfg(test)]
pub(crate) use in_memory::MemoryTimeline;
#[cfg(feature = "cli")]
pub(crate) use lanes::Lanes;
use observed::Observed;
pub(crate) use output::{Emit, EventOutput};
use projection::Projections;
use ranges::Ranges;
use replays::Replays;
use threads::Threads;
use tracks::{TrackKey, Tracks};
use waits::Waits;

use crate::event::{Event, Process, Report, Sample, Slice, TrackId, category};
use crate::spool::record::{CounterKey, Names, RawRecord, RecordKind, Records, Subject, Time};

/// Who is being traced, and how.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Origin {
    /// The name of the process's track.
    pub(crate) name: String,
    pub(crate) process: Process,
    /// Track and flow ids count from here. A random one keeps them apart from other processes'.
    pub(crate) first_id: u64,
    /// Whether to move device work whose times break causality.
    pub(crate) correct_skew: bool,
}

/// What host slices, ranges and device work all need.
#[derive(Serialize, Deserialize)]
struct Common {
    host_clock: ClockMap,
    /// How long the machine has been suspended since its boot.
    time_asleep: u64,
    tracks: Tracks,
    launches: LaunchTable,
    waits: Waits,
    projections: Projections,
    replays: Replays,
    /// Counts since [`Timeline::take_report`].
    report: Report,
    /// The time of the last [`Timeline::advance`].
    now: u64,
}

impl Common {
    fn nanos(&mut self, time: Time) -> u64 {
        match time {
            Time::Ticks(ticks) => self.host_clock.nanos(ticks),
            Time::Nanos(nanos) => nanos,
        }
    }

    fn emit_sample(
        &mut self,
        counter: CounterKey,
        name: &str,
        time: u64,
        value: f64,
        out: &mut impl Emit,
    ) {
        let track = self
            .tracks
            .get(TrackKey::Counter(counter, name.into()), out)
            .id();
        self.report.samples += 1;
        out.emit(Event::Sample(Sample { track, time, value }));
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Timeline {
    common: Common,
    threads: Threads,
    ranges: Ranges,
    devices: Devices,
    observed: Observed,
}

impl Timeline {
    pub(crate) fn new(origin: Origin) -> Self {
        Self {
            devices: Devices::new(origin.correct_skew),
            threads: Threads::new(origin.process.pid),
            ranges: Ranges::default(),
            observed: Observed::default(),
            common: Common {
                host_clock: ClockMap::default(),
                time_asleep: 0,
                launches: LaunchTable::new(origin.first_id),
                tracks: Tracks::new(origin),
                waits: Waits::default(),
                projections: Projections::default(),
                replays: Replays::default(),
                report: Report::default(),
                now: 0,
            },
        }
    }

    /// Tells a sink of every track so far. Call it before the first records, also after a restore.
    pub(crate) fn announce(&self, out: &mut impl Emit) {
        self.common.tracks.announce(out);
    }

    /// Says what `CLOCK_BOOTTIME` read when the tracer's clock read `ticks`.
    pub(crate) fn host_clock_pair(&mut self, ticks: u64, nanos: u64) {
        self.common.host_clock.add(ticks, nanos);
    }

    pub(crate) fn set_time_asleep(&mut self, nanos: u64) {
        self.common.time_asleep = nanos;
    }

    /// Ends a pass over the spool. A whole one has fed all that was recorded before it began.
    pub(crate) fn end_pass(&mut self, is_whole: bool) {
        self.devices.end_pass(is_whole);
    }

    /// Takes the next records of one thread.
    pub(crate) fn feed<N: Names, E: Emit>(
        &mut self,
        tid: u32,
        words: &[u64],
        out: &mut EventOutput<'_, N, E>,
    ) {
        let mut records = Records::new(words);
        while !records.is_empty() {
            // Work comes in runs, which need none of their thread's state.
            while let Some((work, label)) = records.take_work() {
                self.devices.hold(work, label, &mut self.common, out);
            }
            match self.threads.feed(tid, &mut records, &mut self.common, out) {
                Some(entry) => self.other_record(tid, entry, out),
                None if records.is_empty() => {}
                None => return self.common.report.lost += 1,
            }
        }
        if self.common.projections.is_crowded() {
            self.advance(self.common.now, out);
        }
    }

    /// Takes a record that is not a slice of its thread.
    fn other_record<N: Names, E: Emit>(
        &mut self,
        tid: u32,
        entry: RawRecord<'_>,
        out: &mut EventOutput<'_, N, E>,
    ) {
        let Self {
            common,
            threads,
            ranges,
            devices,
            observed,
        } = self;
        let label = entry.label;
        match entry.kind {
            RecordKind::Begin { .. }
            | RecordKind::End { .. }
            | RecordKind::Complete { .. }
            | RecordKind::Instant { .. } => {}
            RecordKind::CompleteOn {
                tid,
                start,
                end,
                links,
            } => {
                let time = start.min(end)..start.max(end);
                threads.add_complete(tid, time, links, label, common, out);
            }
            RecordKind::RangeStart { time, id, links } => {
                let start = common.nanos(time);
                let around = &mut threads.get(tid).ranges;
                let slice = HostSlice::begin(start, links, label, around, common, out.names);
                slice.detach(common);
                ranges.start(id, slice, label, common, out);
            }
            RecordKind::RangeEnd { time, id } => {
                ranges.end(id, common.nanos(time), label, common, out)
            }
            RecordKind::Work(work) => devices.hold(work, label, common, out),
            RecordKind::ReplayPieces { serial, count } => {
                (common.replays).expect(serial, count, &mut common.tracks, out.sink);
            }
            RecordKind::Sample {
                time,
                counter,
                value,
            } => {
                let (name, time) = (label.decode(out.names).1, common.nanos(time));
                common.emit_sample(counter, name, time, value, out.sink);
            }
            RecordKind::Named(subject) => {
                let name = label.decode(out.names).1;
                match subject {
                    Subject::Thread => {
                        threads.get(tid).ranges.note_thread_name(name);
                        common.tracks.rename(TrackKey::Thread(tid), name, out.sink)
                    }
                    Subject::OtherThread(tid) => {
                        threads.get_other(tid, common, out);
                        common.tracks.rename(TrackKey::Thread(tid), name, out.sink)
                    }
                    Subject::Launch(slice, id) => threads.get(tid).set_launch(slice, id, common),
                    Subject::Device(device) => {
                        common
                            .tracks
                            .rename(TrackKey::Device(device), name, out.sink)
                    }
                    Subject::Queue(queue) => {
                        common.tracks.rename(TrackKey::Queue(queue), name, out.sink)
                    }
                    Subject::Stream(stream) => common.tracks.rename_stream(stream, name, out.sink),
                    Subject::Work(correlation) => common.launches.add_args(correlation, label),
                    Subject::RcclThread => threads.get(tid).fold(&mut common.tracks, out.sink),
                    Subject::RcclStream(stream) => common.tracks.fold_stream(stream),
                }
            }
            RecordKind::ClockPair(pair) => devices.clock_pair(pair),
            RecordKind::Observation => match label.observation() {
                Some(observation) => observed.add(observation, common, out),
                None => common.report.lost_cpu_events += 1,
            },
            RecordKind::ThreadExit => threads.exit(tid, common, out),
            RecordKind::HiddenRange => {
                (threads.get(tid).ranges).note_range(|| label.decode(out.names).1);
            }
            RecordKind::Pause { start, end } => {
                let [start, end] = [start, end].map(|ticks| common.host_clock.nanos(ticks));
                let row = common.tracks.get(TrackKey::Notices, out.sink);
                out.sink.emit(Event::Slice(&Slice {
                    lane: row.lanes.place(start, end.max(start)),
                    duration: end.saturating_sub(start),
                    ..notice(row.id(), category::PAUSED, start)
                }));
            }
        }
    }

    /// Lets time pass: emits what has waited long enough for the records that could affect it.
    pub(crate) fn advance<N: Names, E: Emit>(&mut self, now: u64, out: &mut EventOutput<'_, N, E>) {
        self.common.now = now;
        self.threads.place_due(&mut self.common, out);
        self.devices.release_due(&mut self.common, out);
        self.common
            .projections
            .emit_due(now, &self.common.launches, &mut self.common.tracks, out);
    }

    /// Emits all that has ended, though more records might have placed it better.
    pub(crate) fn flush<N: Names, E: Emit>(&mut self, out: &mut EventOutput<'_, N, E>) {
        self.threads.place_all(&mut self.common, out);
        self.devices.flush(&mut self.common, out);
        self.observed.flush(&mut self.common, out.sink);
    }

    /// Emits everything. What is still open ends at `now`, marked unfinished.
    pub(crate) fn finish<N: Names, E: Emit>(&mut self, now: u64, out: &mut EventOutput<'_, N, E>) {
        self.threads.close_all(now, &mut self.common, out);
        self.ranges.close_all(now, &mut self.common, out);
        self.devices.release_all(&mut self.common, out);
        self.observed.flush(&mut self.common, out.sink);
        (self.common.replays).emit_all(&mut self.common.tracks, out.sink);
        self.common
            .projections
            .emit_all(now, &mut self.common.tracks, out);
        let missing = self.common.launches.take_missing(out.names);
        self.common.report.absorb(Report {
            missing,
            ..Report::default()
        });
    }

    /// Emits the end marker. `report` is the sum of what [`Timeline::take_report`] gave.
    pub(crate) fn emit_end_marker(&mut self, now: u64, report: &Report, out: &mut impl Emit) {
        if report.lost > 0 {
            // The marker is easy to miss in the viewer, and a trace with holes must not look whole.
            let track = self.common.tracks.get(TrackKey::Notices, out).id();
            let name = format!("{} events lost", report.lost);
            out.emit(Event::Instant(&notice(track, &name, now)));
        }
        out.emit(Event::Finished(self.common.tracks.process(), report));
    }

    /// The counts of what was emitted since the last call.
    pub(crate) fn take_report(&mut self) -> Report {
        let common = &mut self.common;
        common.report.evicted_launches += std::mem::take(&mut common.launches.evicted);
        common.report.evicted_ranges += std::mem::take(&mut common.projections.evicted);
        common.report.evicted_ranges += std::mem::take(&mut common.replays.evicted);
        std::mem::take(&mut common.report)
    }

    /// Draws no more arrows from the launches emitted so far, because the trace has lost them.
    pub(crate) fn forget_emitted_launches(&mut self) {
        self.common.launches.forget_emitted();
    }
}

/// What the tracer says about the trace itself. No report counts it.
fn notice(track: TrackId, name: &str, start: u64) -> Slice<'_> {
    Slice {
        track,
        lane: 0,
        category: category::ROCFETTO,
        name,
        start,
        duration: 0,
        args: &[],
        flow_out: None,
        flow_in: None,
    }
}
