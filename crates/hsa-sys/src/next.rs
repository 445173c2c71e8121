//! What runtimes of 2026 add after ROCm 7.2. Written from AMD's source, and not yet run.

use core::ffi::c_void;
use core::mem::offset_of;

use crate::slot::{Returns::Status, Slot, slot};
use crate::{
    hsa_agent_t, hsa_amd_queue_priority_t, hsa_queue_t, hsa_queue_type32_t, hsa_signal_t,
    hsa_status_t,
};

/// The functions that follow [`AMD_EXT_SLOTS`](crate::AMD_EXT_SLOTS) in the AMD extension table.
/// A runtime may have fewer or more.
pub const MORE_AMD_EXT_SLOTS: &[Slot] = &[
    slot("hsa_amd_counted_queue_acquire", 7, Status, true),
    slot("hsa_amd_counted_queue_release", 1, Status, true),
    slot("hsa_amd_memory_async_batch_copy", 4, Status, true),
    slot("hsa_amd_agent_preload", 2, Status, true),
    slot("hsa_amd_svm_discard_batch_async", 6, Status, true),
    slot("hsa_amd_signal_get_event_id", 2, Status, true),
    slot("hsa_amd_external_semaphore_handle_open", 3, Status, true),
    slot("hsa_amd_external_semaphore_handle_close", 1, Status, true),
    slot("hsa_amd_vmem_export_fabric_handle", 3, Status, true),
    slot("hsa_amd_vmem_import_fabric_handle", 3, Status, true),
    slot("hsa_amd_queue_create", 3, Status, true),
    slot("hsa_amd_queue_signal_external_semaphore", 3, Status, true),
    slot("hsa_amd_queue_wait_external_semaphore", 3, Status, true),
    slot("hsa_amd_image_create_v2", 6, Status, true),
    slot("hsa_amd_interop_map_buffer_with_size", 9, Status, true),
    slot(
        "hsa_amd_svm_discard_and_prefetch_batch_async",
        8,
        Status,
        true,
    ),
];

/// The index of `hsa_amd_counted_queue_acquire` in the AMD extension table.
pub const COUNTED_QUEUE_ACQUIRE_SLOT: usize = 76;
/// The index of `hsa_amd_memory_async_batch_copy` in the AMD extension table.
pub const MEMORY_ASYNC_BATCH_COPY_SLOT: usize = 78;
/// The index of `hsa_amd_queue_create` in the AMD extension table.
pub const QUEUE_CREATE_SLOT: usize = 86;

/// Lends out a hardware queue that may be shared.
pub type hsa_amd_counted_queue_acquire_fn = unsafe extern "C" fn(
    agent: hsa_agent_t,
    type_: hsa_queue_type32_t,
    priority: hsa_amd_queue_priority_t,
    callback: Option<unsafe extern "C" fn(hsa_status_t, *mut hsa_queue_t, *mut c_void)>,
    data: *mut c_void,
    flags: u64,
    queue: *mut *mut hsa_queue_t,
) -> hsa_status_t;

/// Creates a queue for each descriptor. When it fails, some of them may still have been created.
pub type hsa_amd_queue_create_fn = unsafe extern "C" fn(
    agent: hsa_agent_t,
    descs: *mut hsa_amd_queue_create_desc_t,
    num_descs: u32,
) -> hsa_status_t;

/// The only descriptor version whose layout is declared here.
pub const HSA_AMD_QUEUE_CREATE_DESC_VERSION: u16 = 1;
pub const HSA_AMD_QUEUE_ENGINE_COMPUTE: u8 = 0;

/// One queue to create.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct hsa_amd_queue_create_desc_t {
    pub version: u16,
    pub flags: u16,
    pub engine_type: u8,
    pub reserved_header: [u8; 3],
    /// In bytes, where `hsa_queue_create` counts packets.
    pub queue_size_bytes: u32,
    pub priority: hsa_amd_queue_priority_t,
    pub callback: Option<unsafe extern "C" fn(hsa_status_t, *mut hsa_queue_t, *mut c_void)>,
    pub callback_data: *mut c_void,
    /// Receives the queue, or null.
    pub queue: *mut hsa_queue_t,
    /// Meaningful only for [`HSA_AMD_QUEUE_ENGINE_COMPUTE`].
    pub compute: hsa_amd_compute_queue_params_t,
    pub traffic_class: u32,
    pub reserved: [u8; 20],
}

/// The part of a descriptor that is specific to compute queues.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct hsa_amd_compute_queue_params_t {
    pub cu_mask: *const u32,
    pub type_: hsa_queue_type32_t,
    pub private_segment_size: u32,
    /// The mask's length in bits.
    pub cu_mask_count: u32,
    pub reserved: [u32; 3],
}

/// The `amd_format` of an [`hsa_amd_ext_kernel_dispatch_packet_t`].
pub const HSA_AMD_PACKET_TYPE_EXT_KERNEL_DISPATCH: u8 = 3;

/// A vendor packet that dispatches a kernel. Its grid is clusters of workgroups.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct hsa_amd_ext_kernel_dispatch_packet_t {
    pub header: u16,
    pub amd_format: u8,
    pub setup: u8,
    pub workgroup_size_x: u16,
    pub workgroup_size_y: u16,
    pub workgroup_size_z: u16,
    pub reserved0: u16,
    pub cluster_count_x: u32,
    pub cluster_count_y: u16,
    pub cluster_count_z: u16,
    pub cluster_size_x: u8,
    pub cluster_size_y: u8,
    pub cluster_size_z: u8,
    pub perf_hint: u8,
    pub private_segment_size: u32,
    pub group_segment_size: u32,
    pub kernel_object: u64,
    pub kernarg_address: *mut c_void,
    pub dep_signal: hsa_signal_t,
    pub completion_signal: hsa_signal_t,
}

const _: () = {
    type T = hsa_amd_ext_kernel_dispatch_packet_t;
    assert!(size_of::<T>() == 64);
    assert!(offset_of!(T, kernel_object) == 32 && offset_of!(T, completion_signal) == 56);
};

const _: () = {
    type T = hsa_amd_queue_create_desc_t;
    assert!(size_of::<T>() == 96);
    assert!(offset_of!(T, flags) == 2 && offset_of!(T, engine_type) == 4);
    assert!(offset_of!(T, queue_size_bytes) == 8 && offset_of!(T, priority) == 12);
    assert!(offset_of!(T, callback) == 16 && offset_of!(T, callback_data) == 24);
    assert!(offset_of!(T, queue) == 32 && offset_of!(T, compute.cu_mask) == 40);
    assert!(offset_of!(T, compute.type_) == 48);
    assert!(offset_of!(T, compute.private_segment_size) == 52);
    assert!(offset_of!(T, compute.cu_mask_count) == 56);
};
