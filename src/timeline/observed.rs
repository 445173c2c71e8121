//! What was seen from outside: the states and samples of threads, and the metrics of GPUs.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::tracks::TrackKey;
use super::{Common, Emit, EventOutput};
use crate::event::frame::FrameText;
use crate::event::{Argument, Event, Slice, TrackId, argument, category, name};
use crate::spool::record::{CounterKey, Frame, Names, Observation, StateSpan};

/// A state that lasts longer gets a further slice, so that the file is not far behind.
const MAX_SLICE_NANOS: u64 = 1_000_000_000;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Observed {
    /// By thread: its latest state, which the next observation may extend.
    latest: BTreeMap<u32, StateSpan>,
}

impl Observed {
    pub(super) fn add<N: Names, E: Emit>(
        &mut self,
        observation: Observation<'_>,
        common: &mut Common,
        out: &mut EventOutput<'_, N, E>,
    ) {
        match observation {
            Observation::State { tid, span } => self.state(tid, span, common, out.sink),
            Observation::Sample { tid, time, frames } => sample(tid, time, frames, common, out),
            Observation::Gone { tid } => {
                if let Some(span) = self.latest.remove(&tid) {
                    emit_state(tid, span, common, out.sink);
                }
                common.tracks.close(&TrackKey::ThreadState(tid), out.sink);
            }
            Observation::Throttled { start, end } => {
                let args = [Argument::new(argument::ESTIMATED, true)];
                let what = (category::THREAD_STATE, name::THROTTLED);
                emit_on(
                    TrackKey::Throttling,
                    what,
                    (start, end),
                    &args,
                    common,
                    out.sink,
                );
            }
            Observation::Lost { count } => {
                let lost = &mut common.report.lost_cpu_events;
                *lost = lost.saturating_add(count);
            }
            Observation::Unwatched => common.report.unwatched_threads += 1,
            Observation::Reading {
                gpu,
                metric,
                time,
                value,
            } => {
                let (name, unit) = metric.counter();
                let counter = CounterKey {
                    device: Some(gpu),
                    unit,
                };
                common.emit_sample(counter, name, time, value, out.sink);
            }
            Observation::Evicted(eviction) => emit_on(
                TrackKey::Evictions(eviction.gpu),
                (category::GPU_METRICS, name::EVICTED),
                (eviction.start, eviction.end),
                &[Argument::new("cause", eviction.cause())],
                common,
                out.sink,
            ),
        }
    }

    fn state(&mut self, tid: u32, span: StateSpan, common: &mut Common, out: &mut impl Emit) {
        if let Some(latest) = self.latest.get_mut(&tid)
            && (latest.end, latest.state) == (span.start, span.state)
            && latest.is_estimated == span.is_estimated
            && latest.end.saturating_sub(latest.start) < MAX_SLICE_NANOS
        {
            latest.end = span.end;
        } else if let Some(ended) = self.latest.insert(tid, span) {
            emit_state(tid, ended, common, out);
        }
    }

    pub(super) fn flush(&mut self, common: &mut Common, out: &mut impl Emit) {
        for (tid, span) in std::mem::take(&mut self.latest) {
            emit_state(tid, span, common, out);
        }
    }
}

fn emit_state(tid: u32, span: StateSpan, common: &mut Common, out: &mut impl Emit) {
    let args = [
        Argument::new(argument::TID, tid),
        Argument::new(argument::ESTIMATED, true),
    ];
    let args = &args[..1 + usize::from(span.is_estimated)];
    let key = TrackKey::ThreadState(tid);
    emit_on(
        key,
        (category::THREAD_STATE, span.state.name()),
        (span.start, span.end),
        args,
        common,
        out,
    );
}

fn emit_on(
    key: TrackKey,
    (category, name): (&str, &str),
    (start, end): (u64, u64),
    args: &[Argument<'_>],
    common: &mut Common,
    out: &mut impl Emit,
) {
    let row = common.tracks.get(key, out);
    out.emit(Event::Slice(&Slice {
        lane: row.lanes.place(start, end.max(start)),
        duration: end.saturating_sub(start),
        ..slice(row.id(), category, name, start, args)
    }));
}

fn sample<N: Names, E: Emit>(
    tid: u32,
    time: u64,
    frames: &[Frame],
    common: &mut Common,
    out: &mut EventOutput<'_, N, E>,
) {
    // A thread may have ended, and closed its track, before its last samples come.
    let track = common.tracks.find(&TrackKey::Thread(tid));
    let Some((track, stack)) = track.zip(out.names.frames(frames)) else {
        common.report.lost_cpu_events += 1;
        return;
    };
    common.report.cpu_samples += 1;
    let name = FrameText::innermost_function(&stack);
    let args = [Argument::new(argument::STACK, &stack)];
    (out.sink).emit(Event::Instant(&slice(
        track,
        category::CPU_SAMPLE,
        name,
        time,
        &args,
    )));
}

fn slice<'a>(
    track: TrackId,
    category: &'a str,
    name: &'a str,
    start: u64,
    args: &'a [Argument<'a>],
) -> Slice<'a> {
    Slice {
        category,
        args,
        ..super::notice(track, name, start)
    }
}
