//! What is known of a kernel apart from its times: its name, its resources and its shape.

pub(crate) mod args;
pub(crate) mod blit;
pub(crate) mod code_objects;
pub(crate) mod names;
pub(crate) mod resources;
mod symbols;
