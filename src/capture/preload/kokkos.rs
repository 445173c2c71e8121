//! The functions of a Kokkos tool. Kokkos calls them if `KOKKOS_TOOLS_LIBS` names this library.

use std::ffi::{c_char, c_void};

use super::roctx::{text, with_markers};
use crate::capture::{catch_panic, roctx};

/// # Safety
/// `label` must be null or a C string.
unsafe fn push(label: *const c_char) {
    // SAFETY: the caller vouches for it.
    let label = unsafe { text(label) };
    catch_panic((), || with_markers(|markers| roctx::push(markers, &label)));
}

fn pop() {
    catch_panic((), roctx::pop);
}

macro_rules! pattern {
    ($($begin:ident $end:ident;)*) => {$(
        #[cfg_attr(tool_library, unsafe(no_mangle))]
        unsafe extern "C" fn $begin(label: *const c_char, _device: u32, _id: *mut u64) {
            // SAFETY: Kokkos passes a C string.
            unsafe { push(label) }
        }

        #[cfg_attr(tool_library, unsafe(no_mangle))]
        extern "C" fn $end(_id: u64) {
            pop();
        }
    )*};
}

pattern! {
    kokkosp_begin_parallel_for kokkosp_end_parallel_for;
    kokkosp_begin_parallel_reduce kokkosp_end_parallel_reduce;
    kokkosp_begin_parallel_scan kokkosp_end_parallel_scan;
}

#[cfg_attr(tool_library, unsafe(no_mangle))]
unsafe extern "C" fn kokkosp_push_profile_region(name: *const c_char) {
    // SAFETY: Kokkos passes a C string.
    unsafe { push(name) }
}

#[cfg_attr(tool_library, unsafe(no_mangle))]
extern "C" fn kokkosp_pop_profile_region() {
    pop();
}

#[cfg_attr(tool_library, unsafe(no_mangle))]
unsafe extern "C" fn kokkosp_profile_event(name: *const c_char) {
    // SAFETY: Kokkos passes a C string.
    let name = unsafe { text(name) };
    catch_panic(None, || {
        with_markers(|markers| markers.map(|it| roctx::mark(it, &name)))
    });
}

/// Unless a tool declines here, Kokkos waits for the GPU before and after each kernel.
#[cfg_attr(tool_library, unsafe(no_mangle))]
unsafe extern "C" fn kokkosp_request_tool_settings(count: u32, settings: *mut c_void) {
    // SAFETY: the first of the settings is `bool requires_global_fencing`.
    if let (1.., Some(requires_fencing)) = (count, unsafe { settings.cast::<bool>().as_mut() }) {
        *requires_fencing = false;
    }
}
