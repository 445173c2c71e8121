//! All that runs inside a traced ROCm process. docs/architecture.md has a map.

mod cache;
mod driver;
mod global;
mod gpus;
mod graphs;
pub(crate) mod hip;
mod hsa;
pub(crate) mod kernels;
mod open_ranges;
pub(crate) mod options;
pub(crate) mod pointers;
mod preload;
mod rccl;
mod roctx;
pub(crate) mod runtime;
mod session;
mod sources;
mod stacks;
mod tables;
mod torch;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, MutexGuard, PoisonError};

use session::Session;

/// Runs a hook's body. A panic must not unwind into the runtime, so it gives `fallback`.
#[inline(always)]
fn catch_panic<T>(fallback: T, body: impl FnOnce() -> T) -> T {
    catch_unwind(AssertUnwindSafe(body)).unwrap_or(fallback)
}

/// Ignores poisoning: a hook that panicked has caught that, and left our data usable.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
