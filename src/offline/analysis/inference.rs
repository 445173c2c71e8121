//! Waits that no slice shows, told from the moment at which a thread or a stream goes on.

use std::collections::VecDeque;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::span::Span;
use super::stack::Stack;

/// A shorter silence that ends with something else may well do so by chance.
const SHORTEST_WAIT_NS: u64 = 100_000;
/// A thread that sleeps may take this long to run again.
const WAKE_UP_NS: u64 = 300_000;
const REMEMBERED_SLICES: usize = 16;
const MAX_HOST_FUNCTIONS: usize = 1 << 16;

/// Whether something that stood still for this time went on soon after `end`.
fn went_on_after(still: &Range<u64>, end: u64) -> bool {
    let waited = end.saturating_sub(still.start);
    waited >= SHORTEST_WAIT_NS && end <= still.end && still.end - end <= waited / 4
}

/// Whether a thread that was silent for this time had been waiting for work that ended at `end`.
/// Nothing else speaks for that, so it must have gone on at once.
#[inline]
pub(super) fn waited_for(silence: &Range<u64>, end: u64) -> bool {
    went_on_after(silence, end) && silence.end - end <= WAKE_UP_NS.max((end - silence.start) / 20)
}

/// A thread that begins a slice, and the other thread that made its process's latest launch.
pub(super) struct HandOver<'a, T> {
    pub resuming: &'a Stack<T>,
    pub launcher: &'a Stack<T>,
    /// When that launch began.
    pub launched: u64,
    /// The launcher had itself taken over from this thread, as PyTorch's autograd thread does.
    pub is_return: bool,
}

impl<T: Copy> HandOver<'_, T> {
    /// The time from which the resuming thread carries on the other's work, if it does.
    pub fn time(&self, now: u64, begins_a_call: bool) -> Option<u64> {
        let Some(last_begin) = self.resuming.last_begin else {
            return Some(now);
        };
        let silent_since = last_begin.max(self.resuming.last_opaque_end);
        if silent_since >= self.launched || self.launcher.is_inside_opaque(now) {
            return None;
        }
        // A bare call after a silence is what any independent thread makes.
        if self.resuming.last_end <= self.launched && !begins_a_call {
            return Some(now);
        }
        let done = self.launcher.last_end;
        let resumed = self.resuming.next_end(done).map_or(now, |end| end.min(now));
        (self.is_return && went_on_after(&(silent_since..resumed), done)).then_some(done)
    }
}

/// What a process's host does beside its launches, and that a thread or a stream may wait for.
#[derive(Default)]
pub(super) struct Bystanders {
    /// The latest long slices of threads that launch nothing.
    slices: VecDeque<Span>,
    /// By stream: the calls that put a function into it, until work that was launched after them starts.
    calls: FxHashMap<Option<u32>, VecDeque<Span>>,
    count: usize,
}

impl Bystanders {
    pub fn queued_function(&mut self, call: &Span) {
        if self.count < MAX_HOST_FUNCTIONS {
            self.count += 1;
            self.calls
                .entry(call.stream())
                .or_default()
                .push_back(*call);
        }
    }

    pub fn began(&mut self, span: &Span) {
        if span.duration() >= SHORTEST_WAIT_NS {
            self.slices.truncate(REMEMBERED_SLICES - 1);
            self.slices.push_front(*span);
        }
    }

    /// The slice of another thread that fills most of a thread's silence, and ends it.
    #[inline]
    pub fn awaited_by(&self, track: u32, silence: &Range<u64>) -> Option<Span> {
        let is_awaited = |span: &&Span| {
            span.track != track && waited_for(silence, span.end) && fills(span, silence)
        };
        self.slices.iter().find(is_awaited).copied()
    }

    /// The slice or call that stands for the function which held up this work from `ready` on.
    /// Call it for all work that has a launch.
    #[inline]
    pub fn function_before(&mut self, work: &Span, launched: u64, ready: u64) -> Option<Span> {
        let mut call = None;
        for stream in [None, work.stream()] {
            while self.count > 0
                && let Some(calls) = self.calls.get_mut(&stream)
                && let Some(earlier) = calls.front().filter(|call| call.start < launched)
            {
                self.count -= 1;
                call = Some(*earlier);
                calls.pop_front();
            }
        }
        if work.start.saturating_sub(ready) < SHORTEST_WAIT_NS {
            return None;
        }
        // The host node of a graph has no call of its own, so its slice must speak for it.
        let still = ready..work.start;
        let is_function = |span: &&Span| {
            span.start >= ready && fills(span, &still) && went_on_after(&still, span.end)
        };
        self.slices.iter().find(is_function).copied().or(call)
    }
}

/// Whether a slice that ends within this time takes more than half of it.
fn fills(span: &Span, time: &Range<u64>) -> bool {
    span.end.saturating_sub(span.start.max(time.start)) > (time.end - time.start) / 2
}
