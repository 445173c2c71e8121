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
#[cfg(feature = "read")]
pub mod dump;
#[cfg(feature = "cli")]
mod edit;
pub mod event;
mod os;
mod output;
mod perfetto;
#[cfg(feature = "read")]
mod read;
mod record;
mod spool;
mod timeline;
mod tracer;
mod writer;

pub use clock::Timestamp;
pub use event::{Report, Sink, Unit, Value};
pub use record::{Arg, Name, Text};
pub use tracer::{
    Builder, Category, CorrelationId, Counter, Device, DeviceTime, Error, ExternalIdGuard,
    OpenRange, OpenSlice, Queue, SliceBuilder, SliceGuard, Ticks, Tracer, WorkBuilder,
};
