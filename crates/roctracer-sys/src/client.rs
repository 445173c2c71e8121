//! What libroctracer64 hands to the tracers that are built on it.

use core::ffi::{c_char, c_void};
use core::mem::offset_of;

use crate::hip::ApiLayout;

pub const ACTIVITY_API_PHASE_ENTER: u32 = 0;
pub const ACTIVITY_API_PHASE_EXIT: u32 = 1;

pub const HSA_OP_ID_DISPATCH: u32 = 0;
pub const HSA_OP_ID_COPY: u32 = 1;
pub const HSA_OP_ID_BARRIER: u32 = 2;

/// The `op` of a record that ties a correlation id to one that the client pushed.
pub const ACTIVITY_EXT_OP_EXTERN_ID: u32 = 1;

/// An activity buffer is an array of these.
pub type roctracer_record_t = crate::activity_record_t;

/// A client's API callback. `domain` says which type `data` points to.
pub type roctracer_rtapi_callback_t =
    unsafe extern "C" fn(domain: u32, op: u32, data: *const c_void, user: *mut c_void);
/// A client's activity callback, given the records from `begin` up to `end`.
pub type roctracer_buffer_callback_t =
    unsafe extern "C" fn(begin: *const c_char, end: *const c_char, user: *mut c_void);
/// Names an operation.
pub type roctracer_op_string_fn =
    unsafe extern "C" fn(domain: u32, op: u32, kind: u32) -> *const c_char;

/// The start of a `hip_api_data_t`. The arguments follow it.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct hip_api_data_head_t {
    pub correlation_id: u64,
    pub phase: u32,
}

/// The start of an `hsa_api_data_t`. The arguments follow it.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct hsa_api_data_head_t {
    pub correlation_id: u64,
    pub phase: u32,
    /// Uninitialised before [`ACTIVITY_API_PHASE_EXIT`], and for a function without a result.
    pub retval: HsaReturnValue,
}

/// What an HSA function returned.
#[repr(C)]
#[derive(Clone, Copy)]
pub union HsaReturnValue {
    pub status: u32,
    pub uint32: u32,
    pub uint64: u64,
    pub signal_value: i64,
}

const _: () = {
    assert!(offset_of!(hip_api_data_head_t, phase) == 8);
    assert!(size_of::<hip_api_data_head_t>() == ApiLayout::ARGUMENTS);
    assert!(offset_of!(hsa_api_data_head_t, phase) == 8);
    assert!(offset_of!(hsa_api_data_head_t, retval) == 16);
};
