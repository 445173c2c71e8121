//! Turns events into Perfetto's packets, and packets into chunks. docs/format.md has the format.

mod buffer;
pub(crate) mod chunk;
mod deflate;
mod encoder;
pub(crate) mod excerpt;
mod interner;
pub(crate) mod metadata;
#[cfg(feature = "read")]
pub(crate) mod proto {
    #![allow(dead_code, clippy::enum_variant_names)]
    include!(concat!(env!("OUT_DIR"), "/rocfetto.trace.rs"));
}
mod stream;
mod track_events;
pub(crate) mod tracks;
mod wire;

pub(crate) use encoder::Encoder;
pub(crate) use stream::TraceWriter;

/// The version of our conventions on top of Perfetto's format.
pub(crate) const FORMAT_VERSION: u32 = 1;
