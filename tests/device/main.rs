//! The `hsa` device source and thread trace, on the real runtimes.

mod bare;
mod common;
mod copies;
mod endings;
mod field;
mod foreign;
mod hip;
mod registered;
mod thread_trace;
mod waits;
