//! Chrome JSON, in and out, in the dialect of the PyTorch profiler. See docs/chrome-json.md.

mod conventions;
mod export;
mod ids;
mod import;
mod slim;

pub(crate) use export::JsonWriter;
pub(crate) use import::read;
pub(crate) use slim::Slim;
