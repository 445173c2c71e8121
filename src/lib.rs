//! A tracer for ROCm programs that streams Perfetto traces.
#![warn(missing_docs)]
#![allow(dead_code, unused_imports)]

#[cfg(feature = "cli")]
mod analysis;
#[cfg(feature = "cli")]
mod chrome;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod clock;
pub mod config;
#[cfg(feature = "read")]
pub mod dump;
#[cfg(feature = "cli")]
mod edit;
pub mod event;
#[cfg(feature = "tracing")]
pub mod layer;
#[cfg(feature = "rocm")]
mod options;
mod os;
mod output;
mod perfetto;
#[cfg(feature = "read")]
mod read;
mod record;
#[cfg(feature = "rocm")]
pub mod rocm;
mod spool;
mod timeline;
#[cfg(feature = "rocm")]
mod tool;
mod tracer;
mod writer;

pub use clock::Timestamp;
pub use event::{Report, Sink, Unit, Value};
pub use record::{Arg, Name, Text};
pub use tracer::{
    Builder, Category, CorrelationId, Counter, Device, DeviceTime, Error, ExternalIdGuard,
    OpenRange, OpenSlice, Queue, SliceBuilder, SliceGuard, Ticks, Tracer, WorkBuilder,
};
