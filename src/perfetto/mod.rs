//! Our Perfetto files, written and read. docs/format.md has the format.

pub(crate) mod chunk;
#[cfg(feature = "read")]
pub(crate) mod decode;
mod deflate;
mod encode;
pub(crate) mod excerpt;
pub(crate) mod metadata;
#[cfg(feature = "read")]
pub(crate) mod proto {
    #![allow(dead_code, clippy::enum_variant_names)]
    // Written from proto/trace.proto by tests/schema.rs.
    include!("generated/trace.rs");
}
mod field;
mod inflate;
mod wire;

pub(crate) use encode::Encoder;
pub(crate) use encode::stream::TraceWriter;
pub(crate) use inflate::MAX_CHUNK_BYTES;

/// The version of our conventions on top of Perfetto's format.
pub(crate) const FORMAT_VERSION: u32 = 1;

/// A longer stack is written as an ordinary instant, and a reader refuses it in a sample.
const MAX_SAMPLE_BYTES: usize = 1 << 20;
