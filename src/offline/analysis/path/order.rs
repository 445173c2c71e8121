//! What the work and the waiting calls of one process have to wait for.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::node::NodeId;
use crate::event::calls::CallEffect;
use crate::offline::analysis::span::Span;

/// Work that holds up other work has only just ended, so little of the past matters.
const RECENT_WORK: usize = 64;
const MAX_RUNNING_WORK: usize = 256;
const MAX_EVENTS: usize = 100_000;
const MAX_AWAITED_BY_STREAM: usize = 16;
/// Work that stands still this long for no known reason, and starts once other work has ended,
/// is taken to have waited for it. The PyTorch profiler does not say what a stream waits for.
const UNEXPLAINED_WAIT_NS: u64 = 50_000;

/// A piece of device work.
#[derive(Clone, Copy)]
pub(super) struct DeviceWork {
    pub span: Span,
    pub device: usize,
    /// When its launch began, and on which track.
    pub launch: Option<(u64, u32)>,
    pub node: NodeId,
}

impl DeviceWork {
    fn launched_by(&self, time: u64) -> bool {
        self.launch.is_none_or(|(launched, _)| launched < time)
    }

    /// Real hardware stamps the neighbours of one queue with a slight overlap.
    fn is_over_at(&self, next: &Span) -> bool {
        self.span.end.saturating_sub(next.start) <= self.span.duration().min(next.duration()) / 2
    }
}

/// The work that was launched on a stream before some time.
#[derive(Clone, Copy)]
struct Mark {
    stream: u32,
    time: u64,
}

impl Mark {
    /// The default stream waits for the others.
    fn covers(&self, job: &DeviceWork) -> bool {
        let on_stream = self.stream == 0 || job.span.stream().is_none_or(|s| s == self.stream);
        on_stream && job.launched_by(self.time)
    }
}

/// An open call that may be waiting for the device.
pub(super) struct OpenWait {
    pub call: Span,
    marks: SmallVec<[Mark; 2]>,
    /// The awaited work that ended last.
    pub last: Option<DeviceWork>,
}

impl OpenWait {
    fn consider(&mut self, job: &DeviceWork) {
        let call = &self.call;
        let own = job
            .launch
            .is_some_and(|(time, track)| track == call.track && time >= call.start);
        let latest = self.last.map_or(call.start, |last| last.span.end);
        if (latest + 1..=call.end).contains(&job.span.end)
            && (own || self.marks.iter().any(|mark| mark.covers(job)))
        {
            self.last = Some(*job);
        }
    }
}

#[derive(Default)]
pub(super) struct WorkOrder {
    running: Vec<DeviceWork>,
    /// The work that has ended, the latest last.
    ended: VecDeque<DeviceWork>,
    events: FxHashMap<u32, Mark>,
    /// By stream: what it was told to wait for, and when.
    awaited: FxHashMap<u32, VecDeque<(Mark, u64)>>,
    waits: Vec<OpenWait>,
}

impl WorkOrder {
    pub fn call(&mut self, span: &Span, call: CallEffect) {
        let stream = span.stream();
        let time = span.start;
        let event = span.event_or_queue();
        let recorded = event.and_then(|event| self.events.get(&event).copied());
        let marks = match (call, stream, event, recorded) {
            (CallEffect::RecordsEvent, Some(stream), Some(event), _) => {
                if self.events.len() == MAX_EVENTS {
                    self.events.clear();
                }
                self.events.insert(event, Mark { stream, time });
                return;
            }
            (CallEffect::StreamWaitsForEvent, Some(stream), _, Some(mark)) => {
                let awaited = self.awaited.entry(stream).or_default();
                awaited.truncate(MAX_AWAITED_BY_STREAM - 1);
                awaited.push_front((mark, time));
                return;
            }
            _ if call.blocks() => {
                let stream = stream.unwrap_or(0);
                let mark = recorded.unwrap_or(Mark { stream, time });
                self.awaited_by(mark).chain([mark]).collect()
            }
            (CallEffect::AsyncCopy, ..) => SmallVec::new(),
            _ => return,
        };
        let mut wait = OpenWait {
            call: *span,
            marks,
            last: None,
        };
        self.running.iter().for_each(|job| wait.consider(job));
        self.waits.push(wait);
    }

    /// The events that a stream was told to wait for before a mark.
    fn awaited_by(&self, mark: Mark) -> impl Iterator<Item = Mark> {
        let awaited = self.awaited.get(&mark.stream).into_iter().flatten();
        awaited.filter_map(move |&(event, told)| (told < mark.time).then_some(event))
    }

    /// The waiting call of a thread, now that it has returned.
    pub fn take_wait(&mut self, track: u32) -> Option<OpenWait> {
        let at = self.waits.iter().position(|w| w.call.track == track)?;
        Some(self.waits.swap_remove(at))
    }

    /// The work that held up `job`, if any ended after `ready`, when its launch was done with it.
    pub fn blocker(&mut self, job: &DeviceWork, ready: u64) -> Option<DeviceWork> {
        let span = &job.span;
        self.retire(span.start);
        let time = job.launch.map_or(span.start, |(time, _)| time);
        let mark = span.stream().map(|stream| Mark { stream, time });
        let shares = |other: &DeviceWork, key: fn(&Span) -> Option<u32>| {
            other.device == job.device && key(span).is_some() && key(span) == key(&other.span)
        };
        let orders = |other: &&DeviceWork| {
            shares(other, Span::stream)
                || shares(other, Span::event_or_queue)
                || mark.is_some_and(|mark| self.awaited_by(mark).any(|event| event.covers(other)))
        };
        let overlapping = self.running.iter().filter(|other| other.is_over_at(span));
        let ended = || (self.ended.iter().rev()).take_while(|other| other.span.end > ready);
        let known = (overlapping.filter(orders).max_by_key(|o| o.span.end))
            .or_else(|| ended().find(orders));
        let ready = known.map_or(ready, |known| known.span.end);
        let inferred = ended().next().filter(|other| {
            let stood_still = other.span.end.saturating_sub(ready);
            let delay = span.start - other.span.end;
            match (job.launch, known) {
                // It was launched before the trace began, so nothing says when it was ready.
                (None, None) => delay < UNEXPLAINED_WAIT_NS,
                _ => stood_still > UNEXPLAINED_WAIT_NS.max(delay),
            }
        });
        inferred.or(known).copied()
    }

    fn retire(&mut self, now: u64) {
        while let Some(job) = self.running.pop_if(|job| job.span.end <= now) {
            if self.ended.len() == RECENT_WORK {
                self.ended.pop_front();
            }
            self.ended.push_back(job);
        }
    }

    pub fn start(&mut self, job: DeviceWork) {
        self.waits.iter_mut().for_each(|wait| wait.consider(&job));
        if self.running.len() < MAX_RUNNING_WORK {
            // The first to end is kept last.
            let at = (self.running).partition_point(|other| other.span.end > job.span.end);
            self.running.insert(at, job);
        }
    }
}
