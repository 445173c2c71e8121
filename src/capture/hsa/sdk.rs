//! Shares the runtime with rocprofiler-sdk.
//!
//! While the SDK traces, it swaps the signals of kernels and copies for its own, and HIP's records
//! get the times of something else. Only what lies between the SDK and the device sees true times.
//! So the `hsa` source's hooks go into the table before the SDK copies it.

use std::sync::Mutex;

use super::{device, lock};
use crate::capture::catch_panic;
use crate::capture::runtime::HSA_LIBRARY;
use crate::capture::tables::{Tables, slot};
use crate::sys::library::{file_name, loaded_paths, path_of_library_at};

/// Where rocprofiler-sdk is, if it has hooked kernels or copies. It may begin to trace at any time.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sdk {
    Absent,
    /// Between the program and our hooks.
    Above,
    /// Between our hooks and the device, as the tool library was not preloaded.
    Below,
}

/// Ends a message about an SDK that is [`Sdk::Below`].
pub(crate) const PRELOAD_US: &str = "use `rocfetto run`, or put the tool library in LD_PRELOAD";

/// What the offer of the table showed, until the runtime starts its tools.
static AFTER_OFFER: Mutex<Option<Sdk>> = Mutex::new(None);

/// The functions through which work reaches the device.
fn submitters(tables: Tables) -> [Option<usize>; 2] {
    [
        (slot!(tables.core, hsa_queue_create_fn).get()).map(|create| create as usize),
        (slot!(tables.amd, hsa_amd_memory_async_copy_fn).get()).map(|copy| copy as usize),
    ]
}

/// `offer` hands the table to whoever wants it.
pub(crate) fn go_under<T>(tables: Tables, offer: impl FnOnce() -> T) -> T {
    catch_panic((), || device::hook_early(tables));
    let ours = submitters(tables);
    let answer = offer();
    let is_hooked = submitters(tables) != ours;
    *lock(&AFTER_OFFER) = Some(if is_hooked { Sdk::Above } else { Sdk::Absent });
    answer
}

/// Call it once for each start of the runtime, before any other hook is set.
pub(crate) fn locate(tables: Tables) -> Sdk {
    lock(&AFTER_OFFER).take().unwrap_or_else(|| {
        let libraries = submitters(tables).map(|function| path_of_library_at(function?));
        let is_hooked = (libraries.iter().flatten())
            .any(|path| !file_name(path.to_bytes()).starts_with(HSA_LIBRARY.as_bytes()));
        if is_hooked && !loaded_paths("librocprofiler-sdk.so").is_empty() {
            Sdk::Below
        } else {
            Sdk::Absent
        }
    })
}
