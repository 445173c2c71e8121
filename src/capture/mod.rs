//! All that runs inside a traced ROCm process. docs/architecture.md has a map.

pub(crate) mod attach_line;
mod cache;
mod driver;
mod global;
mod gpus;
mod graphs;
pub(crate) mod hip;
mod hsa;
pub(crate) mod kernels;
mod live_tables;
mod open_ranges;
pub(crate) mod options;
pub(crate) mod pointers;
mod preload;
mod rccl;
mod roctx;
pub(crate) mod runtime;
mod scope;
mod session;
mod sources;
mod stacks;
mod tables;
mod torch;
mod tracer_slot;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, MutexGuard, PoisonError};

pub(crate) use preload::{app, late, role};
use session::Session;

/// Runs a hook's body. A panic must not unwind into the runtime, so it gives `fallback`.
#[inline(always)]
pub(crate) fn catch_panic<T>(fallback: T, body: impl FnOnce() -> T) -> T {
    catch_unwind(AssertUnwindSafe(body)).unwrap_or(fallback)
}

/// Ignores poisoning: a hook that panicked has caught that, and left our data usable.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
