//! Masks for the C headers' bit fields, and the kernel descriptor, which HSA's headers lack.

use core::mem::offset_of;

/// In [`aqlprofile_buffer_desc_flags_t`](crate::aqlprofile_buffer_desc_flags_t): the GPU uses it.
pub const AQLPROFILE_BUFFER_DEVICE_ACCESS: u32 = 1 << 0;
/// In [`aqlprofile_buffer_desc_flags_t`](crate::aqlprofile_buffer_desc_flags_t): the host uses it.
pub const AQLPROFILE_BUFFER_HOST_ACCESS: u32 = 1 << 1;
/// In [`aqlprofile_att_codeobj_data_t`](crate::aqlprofile_att_codeobj_data_t): an unload.
pub const AQLPROFILE_CODEOBJ_IS_UNLOAD: u32 = 1 << 0;
/// In [`aqlprofile_att_codeobj_data_t`](crate::aqlprofile_att_codeobj_data_t): loaded before the
/// trace started.
pub const AQLPROFILE_CODEOBJ_FROM_START: u32 = 1 << 1;

/// In [`kernel_descriptor_t::kernel_code_properties`]: wavefronts have 32 lanes.
pub const KERNEL_CODE_PROPERTY_ENABLE_WAVEFRONT_SIZE32: u16 = 1 << 10;

/// What a dispatch packet's `kernel_object` points to, from code object version 3 on.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct kernel_descriptor_t {
    pub group_segment_fixed_size: u32,
    pub private_segment_fixed_size: u32,
    pub kernarg_size: u32,
    pub reserved0: [u8; 4],
    pub kernel_code_entry_byte_offset: i64,
    pub reserved1: [u8; 20],
    pub compute_pgm_rsrc3: u32,
    pub compute_pgm_rsrc1: u32,
    pub compute_pgm_rsrc2: u32,
    pub kernel_code_properties: u16,
    pub reserved2: [u8; 6],
}

const _: () = {
    type T = kernel_descriptor_t;
    assert!(size_of::<T>() == 64);
    assert!(offset_of!(T, compute_pgm_rsrc3) == 44);
    assert!(offset_of!(T, compute_pgm_rsrc1) == 48);
    assert!(offset_of!(T, kernel_code_properties) == 56);
};
