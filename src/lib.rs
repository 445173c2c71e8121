//! A tracer for ROCm programs that streams [Perfetto](https://ui.perfetto.dev) traces, and a
//! library that gives your own tracer the same timeline, writer and crash safety.
//!
//! ```
//! use rocfetto::{Arg, Timestamp, Tracer};
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("app.perfetto-trace");
//!
//! let tracer = Tracer::to_file(path)?;
//! let (api, kernels) = (tracer.category("api"), tracer.category("kernel_dispatch"));
//! let queue = tracer.device(0, "Accelerator").queue(0, "Compute");
//!
//! // A call on this thread, the work that it launches, and an arrow between them.
//! let id = tracer.correlation_id();
//! api.slice("submit").args(&[Arg::new("batch", 32)]).launches(id).enter().end();
//! let start = Timestamp::now();
//! kernels.work(&queue, "matmul").launched_by(id).record(start..Timestamp::now());
//!
//! let report = tracer.finish()?;
//! assert_eq!((report.host_slices, report.kernels, report.lost), (1, 1, 0));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Start at [`Tracer`]. Everything is recorded through a [`Category`], and a [`Sink`] receives the
//! corrected events.
//!
//! | Feature | Adds |
//! |---|---|
//! | `rocm` | The module `rocm`: tracing of HIP in this process, or through a tracer of your own |
//! | `tracing` | The module `layer`, for `tracing-subscriber` |
//! | `read` | The modules `read`, which feeds a file to a [`Sink`], and `dump`, for golden tests |
//! | `cli` | The `rocfetto` command, with `rocm` and `read` |
//!
//! All are on by default. With `default-features = false` the library needs no ROCm.
#![warn(missing_docs, missing_debug_implementations)]
// The core has parts that only the hooks or the command use. The full build finds what is dead.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

mod c_api;
#[cfg(feature = "rocm")]
mod capture;
// Public only for src/main.rs, and no part of the API.
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
pub mod config;
#[cfg(feature = "read")]
pub mod dump;
pub mod event;
#[cfg(feature = "tracing")]
pub mod layer;
#[cfg(feature = "cli")]
mod monitor;
#[cfg(feature = "cli")]
mod offline;
mod perfetto;
#[cfg(feature = "rocm")]
mod python;
#[cfg(feature = "read")]
pub mod read;
mod run_tracer;
mod spool;
#[cfg(feature = "rocm")]
mod stacks;
mod sys;
mod timeline;
mod tracer;
mod writer;

pub use event::{Report, Sink, Unit, Value};
pub use run_tracer::{RunRange, RunTracer};
pub use spool::record::{Arg, Name, Text};
pub use sys::clock::Timestamp;
pub use tracer::{
    Builder, Category, CorrelationId, Counter, Device, DeviceTime, Error, ExternalIdGuard,
    OpenRange, OpenSlice, Queue, SliceBuilder, SliceGuard, Stream, Ticks, Tracer, WorkBuilder,
};

/// Tracing of the ROCm runtimes that this process has loaded.
#[cfg(feature = "rocm")]
pub mod rocm {
    pub use crate::capture::hip::embed::{AttachError, Forwarder, Options, attach};
}
