//! The C API. `include/rocfetto.h` is generated from these files, so their comments are for C.
//!
//! Every function has one contract, which the header states: a pointer is null or valid for its type.
//! As in `capture::preload`, they are exported only from the tool library.
#![allow(non_camel_case_types, clippy::missing_safety_doc)]
#![cfg_attr(not(tool_library), allow(dead_code))]

#[cfg(feature = "rocm")]
mod app;
#[cfg(feature = "rocm")]
mod builder;
#[cfg(feature = "rocm")]
mod handles;
#[cfg(feature = "rocm")]
mod hip;
#[cfg(feature = "rocm")]
mod record;
#[cfg(feature = "rocm")]
mod sink;
#[cfg(feature = "rocm")]
mod status;
#[cfg(feature = "rocm")]
mod tracer;
pub(crate) mod values;
