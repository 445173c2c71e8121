//! Chrome JSON, in and out, in the dialect of the PyTorch profiler. See docs/chrome-json.md.

mod conventions;
mod ids;
mod read;
mod slim;
mod write;

pub(super) use read::ChromeJson;
pub(crate) use slim::Slim;
pub(crate) use write::JsonWriter;
