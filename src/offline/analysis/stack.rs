//! The slices that are open on one thread during a sweep.

use std::ops::Range;

use super::span::Span;

/// Deeper slices count as part of the one around them.
const MAX_DEPTH: usize = 1024;

#[derive(Clone, Copy)]
pub(super) struct Frame<T> {
    end: u64,
    /// When it or a slice around it ends.
    until: u64,
    /// What happens inside it is its own business: the HSA calls of a HIP call, say.
    pub opaque: bool,
    pub data: T,
}

/// A piece of a thread's time in which no slice begins or ends, with the innermost open slice.
pub(super) struct Stretch<T> {
    pub time: Range<u64>,
    pub frame: Option<Frame<T>>,
}

/// Slices need not nest. A PyTorch range begins inside the Python frame `__enter__`, and outlasts it.
pub(super) struct Stack<T> {
    frames: Vec<Frame<T>>,
    /// How far the thread's time has been handed out.
    now: Option<u64>,
    /// When its latest slice began.
    pub last_begin: Option<u64>,
    /// When the last of its slices so far ends, and the last opaque one.
    pub last_end: u64,
    pub last_opaque_end: u64,
}

impl<T> Default for Stack<T> {
    fn default() -> Self {
        Self {
            frames: Vec::new(),
            now: None,
            last_begin: None,
            last_end: 0,
            last_opaque_end: 0,
        }
    }
}

impl<T: Copy> Stack<T> {
    pub fn top(&self) -> Option<&Frame<T>> {
        self.frames.last()
    }

    /// The innermost open slice that lasts beyond this time.
    pub fn innermost_at(&self, time: u64) -> Option<T> {
        let open = self.frames.iter().rfind(|frame| frame.end > time);
        open.map(|frame| frame.data)
    }

    /// The first end of an open slice at or after this time.
    pub fn next_end(&self, time: u64) -> Option<u64> {
        let ends = self.frames.iter().map(|frame| frame.end);
        ends.filter(|&end| end >= time).min()
    }

    pub fn is_inside_opaque(&self, time: u64) -> bool {
        time < self.last_opaque_end
    }

    /// The time up to this is not handed out.
    pub fn skip_to(&mut self, time: u64) {
        self.now = self.now.max(Some(time));
    }

    /// Gives the next piece of the time before `time`, and closes what has ended. A slice that
    /// outlasts one around it stays open: `move_into` gets its data and that of what is now around it.
    #[inline]
    pub fn advance(
        &mut self,
        time: u64,
        mut move_into: impl FnMut(T, Option<T>) -> T,
    ) -> Option<Stretch<T>> {
        let now = *self.now.get_or_insert(time);
        loop {
            let frame = self.frames.last().copied();
            let until = frame.map_or(time, |top| top.until.min(time));
            if now < until {
                self.now = Some(until);
                let time = now..until;
                return Some(Stretch { time, frame });
            }
            match frame {
                Some(top) if top.end <= now => _ = self.frames.pop(),
                Some(top) if top.until <= now => self.close_outer(now, &mut move_into),
                _ => return None,
            }
        }
    }

    #[cold]
    fn close_outer(&mut self, now: u64, move_into: &mut impl FnMut(T, Option<T>) -> T) {
        let first = self.frames.partition_point(|frame| frame.until > now);
        for frame in self.frames.split_off(first) {
            if frame.end > now {
                let data = move_into(frame.data, self.top().map(|top| top.data));
                self.push_frame(frame.end, frame.opaque, data);
            }
        }
    }

    /// Opens a slice, once the stack has advanced to its start.
    pub fn push(&mut self, span: &Span, opaque: bool, data: T) {
        self.last_begin = Some(span.start);
        self.last_end = self.last_end.max(span.end);
        if opaque {
            self.last_opaque_end = span.end;
        }
        if self.frames.len() < MAX_DEPTH || opaque {
            self.push_frame(span.end, opaque, data);
        }
    }

    fn push_frame(&mut self, end: u64, opaque: bool, data: T) {
        self.frames.push(Frame {
            end,
            until: self.top().map_or(end, |top| top.until.min(end)),
            opaque,
            data,
        });
    }
}
