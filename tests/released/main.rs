//! What a release promised. Add to these files with each release, and never take from them.
#![cfg(all(feature = "cli", feature = "tracing"))]

mod api;
mod surface;
