//! One watched thread: through perf events where they are allowed, and else through `/proc`.

use std::os::fd::BorrowedFd;
use std::sync::Once;

use super::perf::{Events, PerfRecord, Sampling};
use super::sampler::{Sampler, Subject};
use super::states::{FromCounters, FromSwitches};
use super::task::{Schedule, Task};
use crate::spool::record::{Frame, Observation, ThreadState};
use crate::spool::watch::{Observer, Slot};
use crate::stacks::Registers;
use crate::sys;
use crate::sys::clock::boottime;

#[derive(Clone, Copy)]
pub(super) struct Wanted {
    pub(super) states: bool,
    /// The time from one sample to the next.
    pub(super) sample_nanos: Option<u64>,
}

enum Source {
    Perf(Events, FromSwitches),
    Proc(FromCounters),
}

/// A thread that has not run since still has this stack.
struct BlockedAt {
    place: (Registers, Option<Schedule>),
    frames: Vec<Frame>,
}

pub(super) struct WatchedThread {
    pub(super) subject: Subject,
    task: Task,
    wanted: Wanted,
    has_python: bool,
    /// `None` during a pause, which so costs the thread nothing.
    source: Option<Source>,
    next_sample: u64,
    blocked_at: Option<BlockedAt>,
}

impl WatchedThread {
    pub(super) fn new(pid: u32, tid: u32, slot: Slot, wanted: Wanted, has_python: bool) -> Self {
        Self {
            subject: Subject { tid, slot },
            task: Task::new(pid, tid),
            wanted,
            has_python,
            source: None,
            next_sample: 0,
            blocked_at: None,
        }
    }

    fn open_source(&self) -> Source {
        static WARNED: Once = Once::new();
        let sampling = self.wanted.sample_nanos.map(|period| Sampling {
            period,
            // Python's frames are not on the stack that a sample copies.
            is_urgent: self.has_python,
        });
        let events = Events::open(self.subject.tid, sampling);
        let (now, schedule) = (boottime(), self.task.schedule());
        match events {
            Ok(events) => {
                let state = match self.task.is_runnable() {
                    Some(true) => ThreadState::Running,
                    _ => ThreadState::Blocked,
                };
                Source::Perf(events, FromSwitches::new(now, state, schedule))
            }
            Err(error) => {
                if sampling.is_some() && self.task.is_runnable().is_some() {
                    WARNED.call_once(|| sys::say(&format!(
                        "perf events are refused ({error}), so samples have native frames only while a thread is blocked; see `rocfetto doctor`"
                    )));
                }
                Source::Proc(FromCounters::new(now, schedule))
            }
        }
    }

    pub(super) fn urgent_events(&self) -> Option<BorrowedFd<'_>> {
        match &self.source {
            Some(Source::Perf(events, _)) => events.urgent(),
            _ => None,
        }
    }

    pub(super) fn read_events(&mut self, mut sampler: Option<&mut Sampler>, out: &mut Observer) {
        let Some(Source::Perf(events, switches)) = &mut self.source else {
            return;
        };
        let subject = self.subject;
        let mut newest = None;
        while let Some(record) = events.next() {
            match (record, &mut sampler) {
                (PerfRecord::Switch { time, to }, _) => switches.switch(time, to),
                (PerfRecord::Lost(count), _) => {
                    switches.lose_track();
                    out.count_lost(count);
                }
                // Python's frames can be read only as they are now.
                (PerfRecord::Sample(sample), Some(sampler)) if sampler.runs_python(subject) => {
                    out.count_lost(newest.replace(sample).is_some().into());
                }
                (PerfRecord::Sample(sample), Some(sampler)) => {
                    sampler.running(subject, Some(&sample), out)
                }
                (PerfRecord::Sample(_), None) => {}
            }
        }
        if let Some((sampler, sample)) = sampler.zip(newest) {
            sampler.running(subject, Some(&sample), out);
        }
    }

    /// False once the thread has ended.
    pub(super) fn look(
        &mut self,
        is_recording: bool,
        mut sampler: Option<&mut Sampler>,
        out: &mut Observer,
    ) -> bool {
        if !is_recording {
            self.source = None;
        } else if self.source.is_none() {
            self.source = Some(self.open_source());
        }
        let now = boottime();
        let (is_runnable, schedule) = (self.task.is_runnable(), self.task.schedule());
        // After the counters, so that each wait that they have is known.
        self.read_events(sampler.as_deref_mut(), out);
        let spans = match (&mut self.source, is_runnable, schedule) {
            (Some(Source::Perf(_, switches)), ..) => {
                switches.take(is_runnable.map(|_| now), schedule)
            }
            (Some(Source::Proc(counters)), Some(is_runnable), Some(schedule)) => {
                counters.take(now, is_runnable, schedule)
            }
            _ => Vec::new(),
        };
        for span in spans.into_iter().filter(|_| self.wanted.states) {
            out.record(Observation::State {
                tid: self.subject.tid,
                span,
            });
        }
        if let (Some(sampler), Some(period), Some(is_runnable)) =
            (sampler, self.wanted.sample_nanos, is_runnable)
            && is_recording
            && now + period / 2 >= self.next_sample
        {
            self.next_sample = self.next_sample.max(now - period / 2) + period;
            self.sample(is_runnable, schedule, sampler, out);
        }
        is_runnable.is_some()
    }

    /// Takes the samples that perf events do not.
    fn sample(
        &mut self,
        is_runnable: bool,
        schedule: Option<Schedule>,
        sampler: &mut Sampler,
        out: &mut Observer,
    ) {
        let subject = self.subject;
        if is_runnable {
            if let Some(Source::Proc(_)) = self.source {
                sampler.running(subject, None, out);
            }
            return;
        }
        let time = boottime();
        let Some(registers) = self.task.blocked_at() else {
            return;
        };
        let place = (registers, schedule);
        if schedule.is_none()
            || self
                .blocked_at
                .as_ref()
                .is_none_or(|last| last.place != place)
        {
            let frames = sampler.blocked(subject, registers);
            // If it has moved on meanwhile, they may be of two places.
            let is_sound = self.task.blocked_at() == Some(registers);
            self.blocked_at = frames
                .filter(|_| is_sound)
                .map(|frames| BlockedAt { place, frames });
        }
        if let Some(BlockedAt { frames, .. }) = &self.blocked_at {
            let tid = self.subject.tid;
            out.record(Observation::Sample { tid, time, frames });
        }
    }
}
