//! Stacks: how they are read from a process, our own or another, and how they become text.
//!
//! A [`StackReader`] turns a thread's native and Python frames into words, whose sources are in the
//! spool. The writer's [`Resolver`] gives those their functions, files and lines.

mod binary;
pub(crate) mod demangle;
pub(crate) mod memory;
mod modules;
pub(crate) mod python;
mod reader;
mod resolver;

pub(crate) use modules::ModuleRole;
pub(crate) use reader::{NativeFrame, Registers, StackReader};
pub(crate) use resolver::Resolver;
