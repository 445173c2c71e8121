//! Where the timeline's events go.

use arrayvec::ArrayVec;

use crate::event::{Argument, Event};
use crate::spool::record::MAX_ARGS;

/// A sink that keeps its errors to itself, so that the timeline's state never depends on them.
pub(crate) trait Emit {
    fn emit(&mut self, event: Event<'_>);
}

/// The names that records refer to, and the sink for the events.
pub(crate) struct EventOutput<'a, N, E> {
    pub(crate) names: &'a N,
    pub(crate) sink: &'a mut E,
}

/// The arguments of one slice: those of two records, and the few that the timeline adds.
#[derive(Default)]
pub(super) struct EventArgs<'a>(pub(super) ArrayVec<Argument<'a>, { 2 * MAX_ARGS + 12 }>);

impl<'a> EventArgs<'a> {
    /// Only a damaged record has more than fit.
    #[inline(always)]
    pub(super) fn push(&mut self, arg: Argument<'a>) {
        let _ = self.0.try_push(arg);
    }

    /// Leaves an argument of the same key as it is.
    pub(super) fn push_if_new(&mut self, arg: Argument<'a>) {
        if self.0.iter().all(|known| known.key != arg.key) {
            self.push(arg);
        }
    }

    #[inline(always)]
    pub(super) fn push_some(&mut self, key: &'a str, number: Option<impl Into<u64>>) {
        if let Some(number) = number {
            self.push(Argument::new(key, number.into()));
        }
    }
}
