//! The structs whose C form has bit fields, a flexible array or a union without a name. Here a word
//! of bit fields is `bits`, and such a union stands as its first member.

use core::mem::offset_of;

use crate::generated::types::*;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct hsa_kernel_dispatch_packet_t {
    pub full_header: u32,
    pub workgroup_size_x: u16,
    pub workgroup_size_y: u16,
    pub workgroup_size_z: u16,
    pub reserved0: u16,
    pub grid_size_x: u32,
    pub grid_size_y: u32,
    pub grid_size_z: u32,
    pub private_segment_size: u32,
    pub group_segment_size: u32,
    pub kernel_object: u64,
    pub kernarg_address: *mut core::ffi::c_void,
    pub reserved2: u64,
    pub completion_signal: hsa_signal_t,
}

const _: () = {
    type T = hsa_kernel_dispatch_packet_t;
    assert!(size_of::<T>() == 64 && align_of::<T>() == 8);
    assert!(offset_of!(T, workgroup_size_x) == 4);
    assert!(offset_of!(T, workgroup_size_y) == 6);
    assert!(offset_of!(T, workgroup_size_z) == 8);
    assert!(offset_of!(T, reserved0) == 10);
    assert!(offset_of!(T, grid_size_x) == 12);
    assert!(offset_of!(T, grid_size_y) == 16);
    assert!(offset_of!(T, grid_size_z) == 20);
    assert!(offset_of!(T, private_segment_size) == 24);
    assert!(offset_of!(T, group_segment_size) == 28);
    assert!(offset_of!(T, kernel_object) == 32);
    assert!(offset_of!(T, kernarg_address) == 40);
    assert!(offset_of!(T, reserved2) == 48);
    assert!(offset_of!(T, completion_signal) == 56);
};

#[repr(C)]
#[derive(Clone, Copy)]
pub struct hsa_amd_aie_ert_packet_t {
    pub header: hsa_amd_vendor_packet_header_t,
    pub reserved0: u64,
    pub reserved1: u64,
    pub reserved2: u64,
    pub reserved3: u64,
    pub reserved4: u64,
    pub reserved5: u64,
    pub payload_data: u64,
}

const _: () = {
    type T = hsa_amd_aie_ert_packet_t;
    assert!(size_of::<T>() == 64 && align_of::<T>() == 8);
    assert!(offset_of!(T, reserved0) == 8);
    assert!(offset_of!(T, reserved1) == 16);
    assert!(offset_of!(T, reserved2) == 24);
    assert!(offset_of!(T, reserved3) == 32);
    assert!(offset_of!(T, reserved4) == 40);
    assert!(offset_of!(T, reserved5) == 48);
    assert!(offset_of!(T, payload_data) == 56);
};

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct hsa_amd_ais_file_handle_t {
    pub handle: *mut core::ffi::c_void,
}

const _: () = {
    type T = hsa_amd_ais_file_handle_t;
    assert!(size_of::<T>() == 8 && align_of::<T>() == 8);
};

#[repr(C, align(64))]
#[derive(Clone, Copy)]
pub struct amd_signal_t {
    pub kind: amd_signal_kind64_t,
    pub value: i64,
    pub event_mailbox_ptr: u64,
    pub event_id: u32,
    pub reserved1: u32,
    pub start_ts: u64,
    pub end_ts: u64,
    pub queue_ptr: *mut amd_queue_v2_t,
    pub reserved3: [u32; 2],
}

const _: () = {
    type T = amd_signal_t;
    assert!(size_of::<T>() == 64 && align_of::<T>() == 64);
    assert!(offset_of!(T, value) == 8);
    assert!(offset_of!(T, event_mailbox_ptr) == 16);
    assert!(offset_of!(T, event_id) == 24);
    assert!(offset_of!(T, reserved1) == 28);
    assert!(offset_of!(T, start_ts) == 32);
    assert!(offset_of!(T, end_ts) == 40);
    assert!(offset_of!(T, queue_ptr) == 48);
    assert!(offset_of!(T, reserved3) == 56);
};

#[repr(C)]
#[derive(Clone, Copy)]
pub struct aqlprofile_buffer_desc_flags_t {
    pub raw: u32,
}

const _: () = {
    type T = aqlprofile_buffer_desc_flags_t;
    assert!(size_of::<T>() == 4 && align_of::<T>() == 4);
};

#[repr(C)]
#[derive(Clone, Copy)]
pub struct aqlprofile_att_parameter_t {
    pub parameter_name: hsa_ven_amd_aqlprofile_parameter_name_t,
    pub value: u32,
}

const _: () = {
    type T = aqlprofile_att_parameter_t;
    assert!(size_of::<T>() == 8 && align_of::<T>() == 4);
    assert!(offset_of!(T, value) == 4);
};

#[repr(C)]
#[derive(Clone, Copy)]
pub struct aqlprofile_att_codeobj_data_t {
    pub id: u64,
    pub addr: u64,
    pub size: u64,
    pub agent: hsa_agent_t,
    pub bits: u32,
}

const _: () = {
    type T = aqlprofile_att_codeobj_data_t;
    assert!(size_of::<T>() == 40 && align_of::<T>() == 8);
    assert!(offset_of!(T, addr) == 8);
    assert!(offset_of!(T, size) == 16);
    assert!(offset_of!(T, agent) == 24);
};

#[repr(C)]
#[derive(Clone, Copy)]
pub struct hsa_amd_aie_ert_start_kernel_data_t {
    pub pdi_addr: *mut core::ffi::c_void,
    pub data: [u32; 0],
}

const _: () = {
    type T = hsa_amd_aie_ert_start_kernel_data_t;
    assert!(size_of::<T>() == 8 && align_of::<T>() == 8);
    assert!(offset_of!(T, data) == 8);
};

/// The headers define this function and the next inline, so bindgen leaves them out.
pub type hsa_flag_isset64_fn = unsafe extern "C" fn(value: *mut u8, bit: u32) -> bool;
pub type hsa_flag_set64_fn = unsafe extern "C" fn(value: *mut u8, bit: u32);
