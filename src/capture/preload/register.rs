//! Stands between rocprofiler-register and the libraries of AMD's builds, which offer it their
//! tables of functions. Every offer goes on: to be its one receiver would shut out rocprofiler-sdk.

use std::ffi::{CStr, c_char, c_void};

use super::definition::Definition;
use super::{roctx, role};
use crate::capture::catch_panic;
use crate::capture::hsa::sdk;
use crate::capture::tables::Tables;

type Register = unsafe extern "C" fn(
    *const c_char,
    *const c_void,
    u32,
    *mut *mut c_void,
    u64,
    *mut c_void,
) -> u32;

const ACCEPTED: u32 = 0;
const NO_TOOLS: u32 = 1;
/// Without it, ROCr calls no tool's `OnLoad` or `OnUnload` once its table has been accepted.
const KEEP_TOOLS: &str = "HSA_TOOLS_ROCPROFILER_V1_TOOLS";

#[cfg_attr(tool_library, unsafe(no_mangle))]
unsafe extern "C" fn rocprofiler_register_library_api_table(
    library: *const c_char,
    import: *const c_void,
    version: u32,
    tables: *mut *mut c_void,
    count: u64,
    id: *mut c_void,
) -> u32 {
    const NAME: &str = "rocprofiler_register_library_api_table\0";
    // SAFETY: that is the function's type.
    static NEXT: Definition<Register> =
        unsafe { Definition::new(NAME, &["librocprofiler-register"]) };
    let pass_on = || {
        // SAFETY: the arguments are the caller's.
        let call = |next: Register| unsafe { next(library, import, version, tables, count, id) };
        catch_panic(None, || NEXT.get()).map_or(NO_TOOLS, call)
    };
    if library.is_null() || tables.is_null() {
        return pass_on();
    }
    // SAFETY: the caller names itself with a C string, and lends that many tables.
    let (library, tables) = unsafe {
        (
            CStr::from_ptr(library),
            std::slice::from_raw_parts(tables, count as usize),
        )
    };
    match (library.to_bytes(), tables) {
        (b"hsa", &[root, ..]) if role::is_tool() => {
            // SAFETY: a library of that name offers that table.
            offer_hsa(unsafe { Tables::new(root.cast()) }, pass_on)
        }
        (b"roctx", &[core, control, names, ..]) => {
            let status = pass_on();
            // SAFETY: likewise, and it does so before its first marker.
            unsafe { roctx::hook_tables([core, control, names]) };
            status
        }
        _ => pass_on(),
    }
}

fn offer_hsa(tables: Tables, pass_on: impl FnOnce() -> u32) -> u32 {
    // rocprofiler-sdk sets it to 0, unless the user has set it.
    let user_has_chosen = std::env::var_os(KEEP_TOOLS).is_some();
    let status = sdk::go_under(tables, pass_on);
    if status == ACCEPTED && !user_has_chosen {
        // SAFETY: the SDK has just set it, so this only swaps a pointer and frees nothing.
        unsafe { std::env::set_var(KEEP_TOOLS, "1") };
    }
    status
}
