//! The code objects of an executable, as the loader has placed them.

use std::ffi::c_void;

use hsa_sys::{
    HSA_STATUS_SUCCESS, hsa_agent_t, hsa_executable_t, hsa_loaded_code_object_t, hsa_status_t,
};

pub(super) struct LoadedCodeObject<'a> {
    pub(super) agent: hsa_agent_t,
    pub(super) address: u64,
    pub(super) size: u64,
    /// The ELF file.
    pub(super) image: &'a [u8],
}

/// Calls `visit` for each one. The executable must have just been frozen, as the program may free
/// the images afterwards.
pub(super) fn for_each(executable: hsa_executable_t, mut visit: impl FnMut(LoadedCodeObject<'_>)) {
    use hsa_sys::{
        HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_AGENT as AGENT,
        HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_CODE_OBJECT_STORAGE_MEMORY_BASE as IMAGE,
        HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_CODE_OBJECT_STORAGE_MEMORY_SIZE as IMAGE_SIZE,
        HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_DELTA as ADDRESS,
        HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_SIZE as SIZE,
    };
    unsafe extern "C" fn collect(
        _: hsa_executable_t,
        object: hsa_loaded_code_object_t,
        objects: *mut c_void,
    ) -> hsa_status_t {
        // SAFETY: the data is our vector.
        unsafe { &mut *objects.cast::<Vec<hsa_loaded_code_object_t>>() }.push(object);
        HSA_STATUS_SUCCESS
    }
    let loader = crate::capture::hsa::loader::loader();
    let (Some(iterate), Some(info)) = (
        loader.hsa_ven_amd_loader_executable_iterate_loaded_code_objects,
        loader.hsa_ven_amd_loader_loaded_code_object_get_info,
    ) else {
        return;
    };
    let mut objects: Vec<hsa_loaded_code_object_t> = Vec::new();
    // SAFETY: the callback takes its data for what it is.
    unsafe { iterate(executable, Some(collect), (&raw mut objects).cast()) };
    for object in objects {
        let [agent, address, size, image, length] =
            [AGENT, ADDRESS, SIZE, IMAGE, IMAGE_SIZE].map(|attribute| {
                let mut value = 0u64;
                // SAFETY: each of these is 64 bits.
                unsafe { info(object, attribute, (&raw mut value).cast()) };
                value
            });
        if image != 0 {
            visit(LoadedCodeObject {
                agent: hsa_agent_t { handle: agent },
                address,
                size,
                // SAFETY: the loader has just read the file from there.
                image: unsafe { std::slice::from_raw_parts(image as *const u8, length as usize) },
            });
        }
    }
}
