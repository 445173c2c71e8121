//! All that starts from a file: reading it, analysing it and editing it.

pub(crate) mod analysis;
mod builder;
mod collectives;
mod decimal;
pub(crate) mod edit;
pub(crate) mod formats;
mod recent;
mod sort;
