//! Recognises the HSA runtime and our tool library among the loaded libraries, and reads a
//! signal's condition as the runtime does.

use hsa_sys::{HSA_STATUS_SUCCESS, HSA_SYSTEM_INFO_VERSION_MAJOR, hsa_system_get_info_fn};

use crate::sys::library::{Library, file_name};

pub(crate) const HSA_LIBRARY: &str = "libhsa-runtime64";

/// Whether a path, as in `HSA_TOOLS_LIB`, names the tool library of any rocfetto.
pub(crate) fn is_tool_library(path: &[u8]) -> bool {
    let name = file_name(path);
    name == b"librocfetto.so" || (name.starts_with(b"librocfetto-") && name.ends_with(b".so"))
}

/// The HSA runtime, if it is loaded and initialised.
pub(crate) fn running_hsa() -> Option<Library> {
    let hsa = Library::find(HSA_LIBRARY)?;
    // SAFETY: that is the function's type.
    let get_info = unsafe { hsa.function::<hsa_system_get_info_fn>(c"hsa_system_get_info") }?;
    let mut version = 0u16;
    // SAFETY: the attribute has 16 bits. Before `hsa_init` the call only fails.
    let status = unsafe { get_info(HSA_SYSTEM_INFO_VERSION_MAJOR, (&raw mut version).cast()) };
    (status == HSA_STATUS_SUCCESS).then_some(hsa)
}

pub(super) fn meets(value: i64, condition: hsa_sys::hsa_signal_condition_t, wanted: i64) -> bool {
    match condition {
        hsa_sys::HSA_SIGNAL_CONDITION_EQ => value == wanted,
        hsa_sys::HSA_SIGNAL_CONDITION_NE => value != wanted,
        hsa_sys::HSA_SIGNAL_CONDITION_LT => value < wanted,
        _ => value >= wanted,
    }
}

/// RCCL loads the library that this names as its profiler plugin.
pub(crate) const RCCL_PLUGIN_VARIABLE: &str = "NCCL_PROFILER_PLUGIN";
