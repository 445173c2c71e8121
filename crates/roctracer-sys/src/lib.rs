#![doc = include_str!("../README.md")]
#![no_std]
#![allow(non_camel_case_types, non_snake_case, non_upper_case_globals)]

pub mod client;
#[rustfmt::skip]
mod generated {
    pub mod hip_functions;
}
pub mod hip;
pub mod roctx;

use core::ffi::{c_char, c_void};
use core::mem::offset_of;

pub const ACTIVITY_DOMAIN_HSA_API: u32 = 0;
pub const ACTIVITY_DOMAIN_HSA_OPS: u32 = 1;
pub const ACTIVITY_DOMAIN_HIP_OPS: u32 = 2;
pub const ACTIVITY_DOMAIN_HIP_API: u32 = 3;
pub const ACTIVITY_DOMAIN_EXT_API: u32 = 5;
pub const ACTIVITY_DOMAIN_ROCTX: u32 = 6;

/// What a runtime calls to report an event, or to ask whether it is wanted.
///
/// | `domain` | `data` |
/// |---|---|
/// | [`ACTIVITY_DOMAIN_HIP_API`] | Uninitialised memory with a [`hip::ApiLayout`] |
/// | [`ACTIVITY_DOMAIN_HIP_OPS`] | Null to ask, [`hip::RECORD_PROMISED`], or an [`activity_record_t`] |
/// | [`ACTIVITY_DOMAIN_ROCTX`] | A [`roctx::roctx_api_data_t`] |
pub type TracerCallback = unsafe extern "C" fn(domain: u32, op: u32, data: *mut c_void) -> i32;

/// A [`TracerCallback`]'s answer when it traces this operation.
pub const TRACER_ENABLED: i32 = 0;
/// A [`TracerCallback`]'s answer when it does not.
pub const TRACER_DISABLED: i32 = -1;

/// `hipRegisterTracerCallback` and `roctxRegisterTracerCallback`. Each keeps only one callback.
pub type RegisterTracerCallback_fn = unsafe extern "C" fn(callback: Option<TracerCallback>);

/// One finished piece of device work, or in libroctracer64's buffers also a finished call.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct activity_record_t {
    pub domain: u32,
    /// For HIP's device work, one of the `hip::COMMAND_` constants.
    pub kind: u32,
    pub op: u32,
    pub correlation_id: u64,
    pub begin_ns: u64,
    pub end_ns: u64,
    pub place: ActivityPlace,
    pub detail: ActivityDetail,
}

/// Where an activity happened. The record's domain says which member is set.
#[repr(C)]
#[derive(Clone, Copy)]
pub union ActivityPlace {
    /// In the `_OPS` domains.
    pub device: DevicePlace,
    /// In the HIP and HSA `_API` domains.
    pub host: HostPlace,
    /// In [`ACTIVITY_DOMAIN_EXT_API`].
    pub external_id: u64,
}

/// The device and queue that did some work.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct DevicePlace {
    /// The driver's node id, not the HIP ordinal.
    pub device_id: i32,
    /// An index inside the runtime, not a `hipStream_t`.
    pub queue_id: u64,
}

/// The thread that made a call.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct HostPlace {
    pub process_id: u32,
    pub thread_id: u32,
}

/// What else is known of some device work. The record's `op` says which member is set.
#[repr(C)]
#[derive(Clone, Copy)]
pub union ActivityDetail {
    /// Of a copy or fill. Zero for images.
    pub bytes: usize,
    /// Of a dispatch. It may be null, and lives only as long as the record is lent.
    pub kernel_name: *const c_char,
}

const _: () = {
    type T = activity_record_t;
    assert!(size_of::<T>() == 64);
    assert!(offset_of!(T, kind) == 4 && offset_of!(T, op) == 8);
    assert!(offset_of!(T, correlation_id) == 16);
    assert!(offset_of!(T, begin_ns) == 24 && offset_of!(T, end_ns) == 32);
    assert!(offset_of!(T, place.device.device_id) == 40);
    assert!(offset_of!(T, place.device.queue_id) == 48);
    assert!(offset_of!(T, detail) == 56);
};
