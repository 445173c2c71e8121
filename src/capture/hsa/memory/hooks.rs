//! Stands in for the runtime's functions that allocate and free.

use std::ffi::c_void;

use hsa_sys::{
    self as sys, HSA_STATUS_SUCCESS, hsa_amd_memory_pool_t, hsa_amd_vmem_alloc_handle_t,
    hsa_region_t, hsa_status_t,
};

use super::ledger::{AllocationKey, MemoryOwner};
use super::{MEMORY, Memory};
use crate::capture::catch_panic;
use crate::capture::gpus::all_agents;
use crate::capture::tables::{Next, Tables, call_next, push_item, slot};

static REGION_ALLOCATE: Next<sys::hsa_memory_allocate_fn> = Next::new();
static REGION_FREE: Next<sys::hsa_memory_free_fn> = Next::new();
static POOL_ALLOCATE: Next<sys::hsa_amd_memory_pool_allocate_fn> = Next::new();
static POOL_FREE: Next<sys::hsa_amd_memory_pool_free_fn> = Next::new();
static HANDLE_CREATE: Next<sys::hsa_amd_vmem_handle_create_fn> = Next::new();
static HANDLE_RELEASE: Next<sys::hsa_amd_vmem_handle_release_fn> = Next::new();
static HANDLE_RETAIN: Next<sys::hsa_amd_vmem_retain_alloc_handle_fn> = Next::new();
static HANDLE_IMPORT: Next<sys::hsa_amd_vmem_import_shareable_handle_fn> = Next::new();
static MAP: Next<sys::hsa_amd_vmem_map_fn> = Next::new();
static UNMAP: Next<sys::hsa_amd_vmem_unmap_fn> = Next::new();

pub(super) fn install(memory: &Memory) {
    let tables = memory.session.tables();
    learn_owners(memory, tables);
    let Tables { core, amd, .. } = tables;
    slot!(core, hsa_memory_allocate_fn).hook(region_allocate, &REGION_ALLOCATE);
    slot!(core, hsa_memory_free_fn).hook(region_free, &REGION_FREE);
    slot!(amd, hsa_amd_memory_pool_allocate_fn).hook(pool_allocate, &POOL_ALLOCATE);
    slot!(amd, hsa_amd_memory_pool_free_fn).hook(pool_free, &POOL_FREE);
    slot!(amd, hsa_amd_vmem_handle_create_fn).hook(handle_create, &HANDLE_CREATE);
    slot!(amd, hsa_amd_vmem_handle_release_fn).hook(handle_release, &HANDLE_RELEASE);
    slot!(amd, hsa_amd_vmem_retain_alloc_handle_fn).hook(handle_retain, &HANDLE_RETAIN);
    slot!(amd, hsa_amd_vmem_import_shareable_handle_fn).hook(handle_import, &HANDLE_IMPORT);
    slot!(amd, hsa_amd_vmem_map_fn).hook(map, &MAP);
    slot!(amd, hsa_amd_vmem_unmap_fn).hook(unmap, &UNMAP);
}

pub(super) fn learn_owners(memory: &Memory, tables: Tables) -> Option<()> {
    let session = memory.session;
    let pools_of = slot!(tables.amd, hsa_amd_agent_iterate_memory_pools_fn).get()?;
    let regions_of = slot!(tables.core, hsa_agent_iterate_regions_fn).get()?;
    let mut agents = all_agents(slot!(tables.core, hsa_iterate_agents_fn).get()?);
    // A GPU lists the system's regions among its own, so the processors come first.
    agents.sort_by_key(|&agent| session.gpus.of_agent(agent));
    for agent in agents {
        let mut pools: Vec<hsa_amd_memory_pool_t> = Vec::new();
        let mut regions: Vec<hsa_region_t> = Vec::new();
        // SAFETY: each callback takes its data for what it is.
        unsafe {
            pools_of(agent, Some(push_item), (&raw mut pools).cast());
            regions_of(agent, Some(push_item), (&raw mut regions).cast());
        }
        let pools = pools.iter().map(|pool| pool.handle);
        let handles = pools.chain(regions.iter().map(|region| region.handle));
        let owner = session
            .gpus
            .of_agent(agent)
            .map_or(MemoryOwner::Cpu, MemoryOwner::Gpu);
        memory.learn_pools(&session.recorder, owner, handles.collect());
    }
    Some(())
}

fn with_memory<T>(body: impl FnOnce(&'static Memory) -> T) -> Option<T> {
    // In a forked child, the lock may be held by a thread that is gone.
    let memory = MEMORY.get().filter(|memory| memory.session.is_open());
    catch_panic(None, || memory.map(body))
}

/// `result` is read only after a success: a failure leaves whatever was there.
fn allocate(
    function: &'static str,
    (pool, size): (u64, usize),
    call: impl FnOnce() -> hsa_status_t,
    result: impl FnOnce() -> AllocationKey,
) -> hsa_status_t {
    let open = with_memory(|memory| memory.begin_allocation(function, pool, size as u64));
    let status = call();
    let outcome = (status == HSA_STATUS_SUCCESS).then(result).ok_or(status);
    catch_panic(None, || open.map(|open| open.end(outcome)));
    status
}

fn free(
    function: &'static str,
    keys: impl IntoIterator<Item = AllocationKey>,
    call: impl FnOnce() -> hsa_status_t,
) -> hsa_status_t {
    let open = with_memory(|memory| memory.begin_free(function, keys.into_iter()));
    let status = call();
    catch_panic(None, || open.map(|open| open.end(status)));
    status
}

fn address(pointer: *mut c_void) -> AllocationKey {
    AllocationKey::Address(pointer.addr() as u64)
}

/// To free null is no event.
fn unless_null(pointer: *mut c_void) -> Option<AllocationKey> {
    (!pointer.is_null()).then(|| address(pointer))
}

unsafe extern "C" fn region_allocate(
    region: hsa_region_t,
    size: usize,
    out: *mut *mut c_void,
) -> hsa_status_t {
    let call = || call_next!(REGION_ALLOCATE(region, size, out));
    // SAFETY: the runtime has stored the address there.
    let result = || address(unsafe { *out });
    allocate("hsa_memory_allocate", (region.handle, size), call, result)
}

unsafe extern "C" fn pool_allocate(
    pool: hsa_amd_memory_pool_t,
    size: usize,
    flags: u32,
    out: *mut *mut c_void,
) -> hsa_status_t {
    let call = || call_next!(POOL_ALLOCATE(pool, size, flags, out));
    // SAFETY: the runtime has stored the address there.
    let result = || address(unsafe { *out });
    allocate(
        "hsa_amd_memory_pool_allocate",
        (pool.handle, size),
        call,
        result,
    )
}

unsafe extern "C" fn handle_create(
    pool: hsa_amd_memory_pool_t,
    size: usize,
    kind: sys::hsa_amd_memory_type_t,
    flags: u64,
    out: *mut hsa_amd_vmem_alloc_handle_t,
) -> hsa_status_t {
    let call = || call_next!(HANDLE_CREATE(pool, size, kind, flags, out));
    // SAFETY: the runtime has stored the handle there.
    let result = || AllocationKey::Handle(unsafe { *out }.handle);
    allocate(
        "hsa_amd_vmem_handle_create",
        (pool.handle, size),
        call,
        result,
    )
}

unsafe extern "C" fn region_free(pointer: *mut c_void) -> hsa_status_t {
    let call = || call_next!(REGION_FREE(pointer));
    free("hsa_memory_free", unless_null(pointer), call)
}

unsafe extern "C" fn pool_free(pointer: *mut c_void) -> hsa_status_t {
    let call = || call_next!(POOL_FREE(pointer));
    free("hsa_amd_memory_pool_free", unless_null(pointer), call)
}

unsafe extern "C" fn handle_release(handle: hsa_amd_vmem_alloc_handle_t) -> hsa_status_t {
    let call = || call_next!(HANDLE_RELEASE(handle));
    free(
        "hsa_amd_vmem_handle_release",
        [AllocationKey::Handle(handle.handle)],
        call,
    )
}

/// # Safety
/// After a success, `out` must hold a handle.
unsafe fn hold(status: hsa_status_t, out: *mut hsa_amd_vmem_alloc_handle_t) -> hsa_status_t {
    if status == HSA_STATUS_SUCCESS {
        // SAFETY: the caller vouches for it.
        let key = AllocationKey::Handle(unsafe { *out }.handle);
        with_memory(|memory| memory.with_ledger(|ledger| ledger.hold(key)));
    }
    status
}

unsafe extern "C" fn handle_retain(
    out: *mut hsa_amd_vmem_alloc_handle_t,
    pointer: *mut c_void,
) -> hsa_status_t {
    let status = call_next!(HANDLE_RETAIN(out, pointer));
    // SAFETY: that is where the runtime stores it.
    unsafe { hold(status, out) }
}

/// Another process's memory is not counted. Our own comes back as the same handle.
unsafe extern "C" fn handle_import(
    descriptor: i32,
    out: *mut hsa_amd_vmem_alloc_handle_t,
) -> hsa_status_t {
    let status = call_next!(HANDLE_IMPORT(descriptor, out));
    // SAFETY: that is where the runtime stores it.
    unsafe { hold(status, out) }
}

unsafe extern "C" fn map(
    pointer: *mut c_void,
    size: usize,
    offset: usize,
    handle: hsa_amd_vmem_alloc_handle_t,
    flags: u64,
) -> hsa_status_t {
    let status = call_next!(MAP(pointer, size, offset, handle, flags));
    if status == HSA_STATUS_SUCCESS {
        with_memory(|memory| {
            memory.with_ledger(|ledger| {
                if ledger.map(pointer.addr() as u64, handle.handle) {
                    ledger.hold(AllocationKey::Handle(handle.handle));
                }
            });
        });
    }
    status
}

unsafe extern "C" fn unmap(pointer: *mut c_void, size: usize) -> hsa_status_t {
    let start = pointer.addr() as u64;
    let range = start..start.saturating_add(size as u64);
    let mappings = with_memory(|memory| memory.with_ledger(|ledger| ledger.unmap(range)));
    let mappings = mappings.unwrap_or_default();
    let handles = mappings
        .iter()
        .map(|&(_, handle)| AllocationKey::Handle(handle));
    let call = || call_next!(UNMAP(pointer, size));
    let status = free("hsa_amd_vmem_unmap", handles, call);
    if status != HSA_STATUS_SUCCESS {
        for (address, handle) in mappings {
            with_memory(|memory| memory.with_ledger(|ledger| ledger.map(address, handle)));
        }
    }
    status
}
