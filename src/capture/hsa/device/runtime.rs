//! The runtime's functions as they were before our hooks, so that our own calls are not traced.

use std::ops::Range;

use hsa_sys::{HSA_STATUS_SUCCESS, hsa_agent_t, hsa_signal_t};

use crate::capture::tables::{Tables, slot};

macro_rules! runtime {
    ($($name:ident: $table:ident.$function:ident,)*) => {
        pub(super) struct Runtime {
            $(pub(super) $name: hsa_sys::$function,)*
            /// Of the runtime's clock, which is `CLOCK_BOOTTIME` divided by its resolution.
            pub(super) nanos_per_tick: u64,
        }

        impl Runtime {
            fn bind(tables: Tables) -> Result<Self, &'static str> {
                Ok(Self {
                    $($name: slot!(tables.$table, $function).get().ok_or(stringify!($function))?,)*
                    nanos_per_tick: 1,
                })
            }
        }
    };
}

runtime! {
    system_info: core.hsa_system_get_info_fn,
    agent_info: core.hsa_agent_get_info_fn,
    signal_store: core.hsa_signal_store_screlease_fn,
    signal_create: amd.hsa_amd_signal_create_fn,
    signal_destroy: core.hsa_signal_destroy_fn,
    signal_subtract: core.hsa_signal_subtract_screlease_fn,
    queue_create: core.hsa_queue_create_fn,
    queue_destroy: core.hsa_queue_destroy_fn,
    queue_reserve: core.hsa_queue_add_write_index_screlease_fn,
    queue_write_index: core.hsa_queue_load_write_index_relaxed_fn,
    queue_store_write_index: core.hsa_queue_store_write_index_screlease_fn,
    queue_read_index: core.hsa_queue_load_read_index_scacquire_fn,
    queue_set_priority: amd.hsa_amd_queue_set_priority_fn,
    queue_set_cu_mask: amd.hsa_amd_queue_cu_set_mask_fn,
    intercept_create: amd.hsa_amd_queue_intercept_create_fn,
    intercept_register: amd.hsa_amd_queue_intercept_register_fn,
    iterate_pools: amd.hsa_amd_agent_iterate_memory_pools_fn,
    pool_info: amd.hsa_amd_memory_pool_get_info_fn,
    pool_allocate: amd.hsa_amd_memory_pool_allocate_fn,
    pool_free: amd.hsa_amd_memory_pool_free_fn,
    allow_access: amd.hsa_amd_agents_allow_access_fn,
    pointer_info: amd.hsa_amd_pointer_info_fn,
    memory_copy: core.hsa_memory_copy_fn,
    stamp_packets: amd.hsa_amd_profiling_set_profiler_enabled_fn,
    stamp_copies: amd.hsa_amd_profiling_async_copy_enable_fn,
    packet_time: amd.hsa_amd_profiling_get_dispatch_time_fn,
    copy_time: amd.hsa_amd_profiling_get_async_copy_time_fn,
}

impl Runtime {
    pub(super) fn new(tables: Tables) -> Result<Self, String> {
        let mut runtime = Self::bind(tables)
            .map_err(|slot| format!("this ROCr has no {}", slot.trim_end_matches("_fn")))?;
        let mut hertz = 0u64;
        // SAFETY: the attribute is 64 bits.
        unsafe {
            (runtime.system_info)(
                hsa_sys::HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY,
                (&raw mut hertz).cast(),
            );
        }
        runtime.nanos_per_tick = 1_000_000_000u64.checked_div(hertz).unwrap_or(1).max(1);
        Ok(runtime)
    }

    /// An attribute of up to 64 bits, or 0 if the runtime does not know it.
    pub(super) fn agent_number(&self, agent: hsa_agent_t, attribute: u32) -> u64 {
        let mut value = 0u64;
        // SAFETY: there is room for such an attribute.
        unsafe { (self.agent_info)(agent, attribute, (&raw mut value).cast()) };
        value
    }

    /// When the packet that completed `signal` ran, on the runtime's clock.
    pub(super) fn time_of_packet(
        &self,
        agent: hsa_agent_t,
        signal: hsa_signal_t,
    ) -> Option<Range<u64>> {
        let mut time = hsa_sys::hsa_amd_profiling_dispatch_time_t { start: 0, end: 0 };
        // SAFETY: the runtime checks the handles, and the pointer is to room for the result.
        let status = unsafe { (self.packet_time)(agent, signal, &mut time) };
        (status == HSA_STATUS_SUCCESS && time.end != 0).then_some(time.start..time.end)
    }

    /// The same for a copy.
    pub(super) fn time_of_copy(&self, signal: hsa_signal_t) -> Option<Range<u64>> {
        let mut time = hsa_sys::hsa_amd_profiling_async_copy_time_t { start: 0, end: 0 };
        // SAFETY: as above.
        let status = unsafe { (self.copy_time)(signal, &mut time) };
        (status == HSA_STATUS_SUCCESS && time.end != 0).then_some(time.start..time.end)
    }
}
