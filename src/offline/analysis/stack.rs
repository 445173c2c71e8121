//! The slices that are open on one thread during a sweep.

use super::names::NameId;
use super::span::Span;

/// Deeper slices count as part of the one around them.
const MAX_DEPTH: usize = 1024;

pub(super) struct Frame<T> {
    pub name: NameId,
    end: u64,
    /// What happens inside it is its own business: the HSA calls of a HIP call, say.
    pub opaque: bool,
    pub data: T,
}

pub(super) struct Stack<T> {
    frames: Vec<Frame<T>>,
    /// How far the thread's time has been handed out.
    now: Option<u64>,
}

impl<T> Default for Stack<T> {
    fn default() -> Self {
        Self {
            frames: Vec::new(),
            now: None,
        }
    }
}

impl<T> Stack<T> {
    pub fn top(&self) -> Option<&Frame<T>> {
        self.frames.last()
    }

    /// When the outermost open slice ends.
    pub fn end(&self) -> Option<u64> {
        self.frames.first().map(|frame| frame.end)
    }

    pub fn is_inside_opaque(&self, time: u64) -> bool {
        self.top().is_some_and(|top| top.opaque && time < top.end)
    }

    /// Closes what has ended by `time`. `stretch` gets each piece of the time since the last
    /// call, with the innermost slice that was open in it.
    pub fn advance(&mut self, time: u64, mut stretch: impl FnMut(u64, u64, Option<&Frame<T>>)) {
        let mut now = self.now.unwrap_or(time);
        loop {
            let top = self.frames.last();
            let until = top.map_or(time, |top| top.end.min(time));
            if now < until {
                stretch(now, until, top);
                now = until;
            }
            if self.frames.pop_if(|top| top.end <= time).is_none() {
                break;
            }
        }
        self.now = Some(now);
    }

    /// Opens a slice, once the stack has advanced to its start. If it outlasts the one around it,
    /// it is cut short.
    pub fn push(&mut self, span: &Span, opaque: bool, data: T) {
        if self.frames.len() < MAX_DEPTH {
            let end = self.top().map_or(span.end, |top| top.end.min(span.end));
            self.frames.push(Frame {
                name: span.name,
                end,
                opaque,
                data,
            });
        }
    }
}
