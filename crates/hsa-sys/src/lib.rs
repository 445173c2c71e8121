#![doc = include_str!("../README.md")]
#![no_std]
#![allow(non_camel_case_types, non_snake_case, non_upper_case_globals)]

#[rustfmt::skip]
#[allow(clippy::all, clippy::undocumented_unsafe_blocks)]
mod generated {
    pub mod slots;
    pub mod types;
}
mod bits;
mod flat;
pub mod next;
mod slot;

pub use bits::*;
pub use flat::*;
pub use generated::{slots::*, types::*};
pub use slot::{Returns, Slot, slot_offset};

/// `OnLoad`, which the runtime calls in each tool library. Returning `false` unloads the tool.
pub type OnLoad_fn = unsafe extern "C" fn(
    table: *mut HsaApiTable,
    runtime_version: u64,
    failed_tool_count: u64,
    failed_tool_names: *const *const core::ffi::c_char,
) -> bool;

/// `OnUnload`, which the last `hsa_shut_down` calls in each tool library.
pub type OnUnload_fn = unsafe extern "C" fn();
