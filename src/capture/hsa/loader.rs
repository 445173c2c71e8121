//! Asks the runtime's loader about executables, their kernels and their targets.

use std::ffi::{CStr, c_void};

use hsa_sys::{
    HSA_STATUS_SUCCESS, hsa_agent_t, hsa_executable_symbol_t, hsa_executable_t, hsa_status_t,
};
use rustc_hash::FxHashMap;

use crate::capture::kernels::code_objects::Kernel;
use crate::capture::kernels::resources::Resources;
use crate::capture::tables::{Next, Tables, call_next, slot};

static ITERATE_SYMBOLS: Next<hsa_sys::hsa_executable_iterate_symbols_fn> = Next::new();
static SYMBOL_INFO: Next<hsa_sys::hsa_executable_symbol_get_info_fn> = Next::new();
static AGENT_INFO: Next<hsa_sys::hsa_agent_get_info_fn> = Next::new();
static EXTENSION_TABLE: Next<hsa_sys::hsa_system_get_major_extension_table_fn> = Next::new();

/// Keeps the runtime's functions as they are before our hooks.
pub(super) fn bind(tables: Tables) {
    let core = tables.core;
    ITERATE_SYMBOLS.set(slot!(core, hsa_executable_iterate_symbols_fn).get());
    SYMBOL_INFO.set(slot!(core, hsa_executable_symbol_get_info_fn).get());
    AGENT_INFO.set(slot!(core, hsa_agent_get_info_fn).get());
    EXTENSION_TABLE.set(slot!(core, hsa_system_get_major_extension_table_fn).get());
}

/// The functions of AMD's loader extension.
pub(crate) fn loader() -> hsa_sys::hsa_ven_amd_loader_1_01_pfn_t {
    // SAFETY: its fields are optional functions.
    let mut table: hsa_sys::hsa_ven_amd_loader_1_01_pfn_t = unsafe { std::mem::zeroed() };
    let extension = hsa_sys::HSA_EXTENSION_AMD_LOADER as u16;
    let size = size_of_val(&table);
    call_next!(EXTENSION_TABLE(extension, 1, size, (&raw mut table).cast()));
    table
}

/// Whether ROCr has found aqlprofile. It may load the library only now.
pub(crate) fn rocr_has_aqlprofile() -> bool {
    let extension = hsa_sys::HSA_EXTENSION_AMD_AQLPROFILE as u16;
    let mut table = [0usize; 32];
    let room = table.as_mut_ptr().cast();
    call_next!(EXTENSION_TABLE(extension, 1, size_of_val(&table), room)) == HSA_STATUS_SUCCESS
}

/// A name such as `gfx90a`.
pub(crate) fn target_of(agent: hsa_agent_t) -> String {
    let mut name = [0u8; 65];
    let attribute = hsa_sys::HSA_AGENT_INFO_NAME;
    call_next!(AGENT_INFO(agent, attribute, name.as_mut_ptr().cast()));
    let name = CStr::from_bytes_until_nul(&name).unwrap_or_default();
    name.to_string_lossy().into_owned()
}

/// Each kernel with the address of its descriptor.
pub(super) fn read_kernels(executable: hsa_executable_t) -> Vec<(u64, Kernel)> {
    unsafe extern "C" fn collect(
        _: hsa_executable_t,
        symbol: hsa_executable_symbol_t,
        symbols: *mut c_void,
    ) -> hsa_status_t {
        // SAFETY: the data is our vector.
        unsafe { &mut *symbols.cast::<Vec<hsa_executable_symbol_t>>() }.push(symbol);
        HSA_STATUS_SUCCESS
    }
    let mut symbols: Vec<hsa_executable_symbol_t> = Vec::new();
    let list = (&raw mut symbols).cast();
    call_next!(ITERATE_SYMBOLS(executable, Some(collect), list));

    let to_host = loader().hsa_ven_amd_loader_query_host_address;
    let mut targets = FxHashMap::default();
    let kernel_of = |symbol| {
        // None of these is wider than 64 bits.
        let number = |attribute| {
            let mut value = 0u64;
            let status = call_next!(SYMBOL_INFO(symbol, attribute, (&raw mut value).cast()));
            (status == HSA_STATUS_SUCCESS).then_some(value)
        };
        number(hsa_sys::HSA_EXECUTABLE_SYMBOL_INFO_TYPE)
            .filter(|&kind| kind == u64::from(hsa_sys::HSA_SYMBOL_KIND_KERNEL))?;
        let address = number(hsa_sys::HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT)?;
        let length = number(hsa_sys::HSA_EXECUTABLE_SYMBOL_INFO_NAME_LENGTH)? as usize;
        // The name comes without a terminator, but there is room for one.
        let mut name = vec![0u8; length + 1];
        let attribute = hsa_sys::HSA_EXECUTABLE_SYMBOL_INFO_NAME;
        call_next!(SYMBOL_INFO(symbol, attribute, name.as_mut_ptr().cast()));
        name.truncate(length);

        let mut descriptor = std::ptr::null();
        // SAFETY: the loader only looks the address up, and stores one pointer.
        to_host.map(|to_host| unsafe { to_host(address as *const c_void, &mut descriptor) });
        // SAFETY: it is null, or the host's copy of the kernel's descriptor.
        let descriptor = unsafe { descriptor.cast::<hsa_sys::kernel_descriptor_t>().as_ref() };
        let agent = number(hsa_sys::HSA_EXECUTABLE_SYMBOL_INFO_AGENT);
        // Code objects before version 3 have another descriptor, and no such suffix.
        let resources = (descriptor.filter(|_| name.ends_with(b".kd")).zip(agent)).map(
            |(descriptor, handle)| {
                let target = targets.entry(handle);
                Resources::new(
                    descriptor,
                    target.or_insert_with(|| target_of(hsa_agent_t { handle })),
                )
            },
        );
        let kernel = Kernel::new(name.into(), resources);
        Some((address, kernel))
    };
    symbols.into_iter().filter_map(kernel_of).collect()
}
