//! Where the timeline's events go.

use smallvec::SmallVec;

use crate::event::{Argument, Event};

/// A sink that keeps its errors to itself, so that the timeline's state never depends on them.
pub(crate) trait Emit {
    fn emit(&mut self, event: Event<'_>);
}

/// The names that records refer to, and the sink for the events.
pub(crate) struct Output<'a, N, E> {
    pub(crate) names: &'a N,
    pub(crate) sink: &'a mut E,
}

/// The arguments of one slice, on the stack unless there are many.
pub(super) type ArgList<'a> = SmallVec<[Argument<'a>; 16]>;
