//! The stack of the calling thread, and what the launcher needs to sample it from outside.

mod calls;
mod python;
mod walks;
mod watch;

pub(super) use calls::CallStacks;
pub(super) use python::OwnPython;
pub(super) use watch::Watch;
