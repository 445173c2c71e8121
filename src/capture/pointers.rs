//! Whose memory an address is in.

use std::ffi::c_void;

use hsa_sys::{HSA_STATUS_SUCCESS, hsa_amd_pointer_info_fn, hsa_amd_pointer_info_t};

use super::gpus::Gpus;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum MemoryOwner {
    Host,
    Gpu(u16),
}

/// `None` for memory that has no fixed owner, or that the runtime does not know.
pub(super) fn owner_of(
    pointer_info: hsa_amd_pointer_info_fn,
    gpus: &Gpus,
    address: *const c_void,
) -> Option<MemoryOwner> {
    // SAFETY: all zeros is a valid value of it.
    let mut info: hsa_amd_pointer_info_t = unsafe { std::mem::zeroed() };
    info.size = size_of_val(&info) as u32;
    let no_list = (std::ptr::null_mut(), std::ptr::null_mut());
    // SAFETY: the address is only looked up, and the result has the size that it states.
    let status = unsafe { pointer_info(address, &mut info, None, no_list.0, no_list.1) };
    match (status, info.type_) {
        (HSA_STATUS_SUCCESS, hsa_sys::HSA_EXT_POINTER_TYPE_LOCKED) => Some(MemoryOwner::Host),
        (HSA_STATUS_SUCCESS, hsa_sys::HSA_EXT_POINTER_TYPE_HSA) if info.agentOwner.handle != 0 => {
            Some((gpus.of_agent(info.agentOwner)).map_or(MemoryOwner::Host, MemoryOwner::Gpu))
        }
        _ => None,
    }
}
