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
#[cfg(feature = "read")]
pub mod dump;
#[cfg(feature = "cli")]
mod edit;
pub mod event;
mod perfetto;
#[cfg(feature = "read")]
mod read;
mod record;
mod timeline;
