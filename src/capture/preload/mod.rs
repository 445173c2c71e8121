//! The tool library: the symbols that a runtime or the loader looks for, and the one trace of the
//! process that they feed.
//!
//! They are exported only when build.rs sets `tool_library`. In the rlib they would take over an
//! embedder's executable.
#![cfg_attr(not(tool_library), allow(dead_code))]

pub(crate) mod app;
mod attached;
mod definition;
mod exit;
mod hiprtc;
mod kokkos;
pub(crate) mod late;
mod per_thread;
mod rccl;
mod register;
mod roctx;
pub(crate) mod role;
mod skipped;
mod start;

use std::ffi::c_char;

use super::catch_panic;
use super::tables::Tables;
use crate::sys;
use crate::tracer::Source;

/// ROCr takes any loaded library with this symbol for a tool. libroctracer64 has 50.
#[cfg_attr(tool_library, unsafe(no_mangle))]
static HSA_AMD_TOOL_PRIORITY: u32 = 1050;

/// This runs in every process under the launcher, so it does next to nothing.
#[cfg_attr(tool_library, used, unsafe(link_section = ".init_array"))]
static CONSTRUCTOR: extern "C" fn() = {
    extern "C" fn construct() {
        sys::keeping_errno(|| {
            exit::prepare();
            if role::is_tool() {
                skipped::watch();
            }
            roctx::prepare();
            attached::prepare();
        });
    }
    construct
};

/// # Safety
/// Only ROCr calls this, from the first `hsa_init`.
#[cfg_attr(tool_library, unsafe(export_name = "OnLoad"))]
unsafe extern "C" fn on_load(
    table: *mut hsa_sys::HsaApiTable,
    _: u64,
    _: u64,
    _: *const *const c_char,
) -> bool {
    skipped::hook_was_called();
    // SAFETY: this is the runtime's table.
    let tables = unsafe { Tables::new(table) };
    catch_panic((), || match start::running() {
        Some(running) => {
            running.session.set_tables(tables);
            running.sources.start();
            roctx::callback::take();
        }
        None => late::runtime_starts(tables),
    });
    // Anything else makes ROCr print a complaint of its own.
    true
}

/// The last `hsa_shut_down` is about to destroy every agent, queue and signal.
/// The trace goes on, since the program may start the runtime again.
#[cfg_attr(tool_library, unsafe(export_name = "OnUnload"))]
extern "C" fn on_unload() {
    if let Some(running) = start::if_started() {
        running.sources.stop();
    }
}
