//! The memory that aqlprofile asks us for.

use std::ffi::c_void;

use hsa_sys::{HSA_STATUS_SUCCESS, hsa_agent_t, hsa_amd_memory_pool_t, hsa_status_t};

use super::super::runtime::Runtime;
use crate::capture::options::thread_trace::GPU_PAGE_BYTES;
use crate::capture::tables::push_item;

/// The pools of one GPU. aqlprofile keeps its address, as the data of the callbacks.
pub(super) struct BufferPools {
    runtime: &'static Runtime,
    pub(super) gpu: hsa_agent_t,
    host_pool: hsa_amd_memory_pool_t,
    device_pool: hsa_amd_memory_pool_t,
}

impl BufferPools {
    pub(super) fn new(runtime: &'static Runtime, gpu: hsa_agent_t) -> Option<Self> {
        let cpu = hsa_agent_t {
            handle: runtime.agent_number(gpu, hsa_sys::HSA_AMD_AGENT_INFO_NEAREST_CPU),
        };
        let coherent = hsa_sys::HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT;
        let fast = hsa_sys::HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED;
        Some(Self {
            runtime,
            gpu,
            host_pool: find_pool(runtime, cpu, coherent)?,
            device_pool: find_pool(runtime, gpu, fast)?,
        })
    }

    pub(super) fn as_data(&'static self) -> *mut c_void {
        std::ptr::from_ref(self).cast_mut().cast()
    }
}

fn find_pool(runtime: &Runtime, agent: hsa_agent_t, flag: u32) -> Option<hsa_amd_memory_pool_t> {
    let mut pools: Vec<hsa_amd_memory_pool_t> = Vec::new();
    // SAFETY: the callback takes its data for what it is.
    unsafe { (runtime.iterate_pools)(agent, Some(push_item), (&raw mut pools).cast()) };
    pools.into_iter().find(|&pool| {
        let attribute = hsa_sys::HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS;
        let mut flags = 0u32;
        // SAFETY: the attribute is 32 bits.
        unsafe { (runtime.pool_info)(pool, attribute, (&raw mut flags).cast()) };
        flags & flag != 0
    })
}

/// Whole pages, which the GPU may execute: they also hold its commands.
pub(super) unsafe extern "C" fn allocate(
    out: *mut *mut c_void,
    bytes: u64,
    flags: hsa_sys::aqlprofile_buffer_desc_flags_t,
    memory: *mut c_void,
) -> hsa_status_t {
    // SAFETY: that is the data that we gave aqlprofile.
    let memory = unsafe { &*memory.cast::<BufferPools>() };
    let on_host = flags.raw & hsa_sys::AQLPROFILE_BUFFER_HOST_ACCESS != 0;
    let pool = if on_host {
        memory.host_pool
    } else {
        memory.device_pool
    };
    let runtime = memory.runtime;
    let bytes = (bytes as usize).next_multiple_of(GPU_PAGE_BYTES as usize);
    let allocate = |flags| {
        // SAFETY: aqlprofile passes room for the address.
        unsafe { (runtime.pool_allocate)(pool, bytes, flags, out) }
    };
    let status = allocate(hsa_sys::HSA_AMD_MEMORY_POOL_EXECUTABLE_FLAG);
    if status != HSA_STATUS_SUCCESS || !on_host {
        return status;
    }
    // SAFETY: the memory is ours, and on the host.
    unsafe {
        (*out).write_bytes(0, bytes);
        (runtime.allow_access)(1, &memory.gpu, std::ptr::null(), *out)
    }
}

pub(super) unsafe extern "C" fn free(address: *mut c_void, memory: *mut c_void) {
    // SAFETY: that is the data that we gave aqlprofile, and the address is from `allocate`.
    unsafe { ((*memory.cast::<BufferPools>()).runtime.pool_free)(address) };
}

pub(super) unsafe extern "C" fn copy(
    to: *mut c_void,
    from: *const c_void,
    bytes: usize,
    memory: *mut c_void,
) -> hsa_status_t {
    // SAFETY: that is the data that we gave aqlprofile, which vouches for the ranges.
    unsafe { ((*memory.cast::<BufferPools>()).runtime.memory_copy)(to, from, bytes) }
}
