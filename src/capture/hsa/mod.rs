//! The sources that hook HSA's tables of functions.

pub(super) mod calls;
pub(super) mod device;
mod event_thread;
pub(super) mod executables;
mod loader;
pub(super) mod memory;
pub(super) mod scratch;
pub(super) mod sdk;
pub(super) mod signal_waits;
pub(super) mod startup;

use super::lock;
