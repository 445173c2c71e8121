//! Markers: the callback data of libroctx64, and the tables that rocprofiler-sdk's roctx registers.

use core::ffi::{c_char, c_void};

pub const OP_MARK: u32 = 0;
pub const OP_RANGE_PUSH: u32 = 1;
pub const OP_RANGE_POP: u32 = 2;
pub const OP_RANGE_START: u32 = 3;
pub const OP_RANGE_STOP: u32 = 4;

/// What libroctx64 passes to the tracer callback.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct roctx_api_data_t {
    /// Meaningful for a mark, a push and a start.
    pub message: *const c_char,
    /// Meaningful for a start and a stop.
    pub id: u64,
}

pub type roctxMarkA_fn = unsafe extern "C" fn(message: *const c_char);
pub type roctxRangePushA_fn = unsafe extern "C" fn(message: *const c_char) -> i32;
pub type roctxRangePop_fn = unsafe extern "C" fn() -> i32;
pub type roctxRangeStartA_fn = unsafe extern "C" fn(message: *const c_char) -> u64;
pub type roctxRangeStop_fn = unsafe extern "C" fn(id: u64);
pub type roctxGetThreadId_fn = unsafe extern "C" fn(thread: *mut u64) -> i32;
/// Thread 0 stands for the whole process.
pub type roctxProfilerPause_fn = unsafe extern "C" fn(thread: u64) -> i32;
/// Thread 0 stands for the whole process.
pub type roctxProfilerResume_fn = unsafe extern "C" fn(thread: u64) -> i32;
pub type roctxNameOsThread_fn = unsafe extern "C" fn(name: *const c_char) -> i32;
/// `agent` points to an `hsa_agent_t`.
pub type roctxNameHsaAgent_fn =
    unsafe extern "C" fn(name: *const c_char, agent: *const c_void) -> i32;
pub type roctxNameHipDevice_fn = unsafe extern "C" fn(name: *const c_char, device: i32) -> i32;
/// `stream` is a `hipStream_t`.
pub type roctxNameHipStream_fn =
    unsafe extern "C" fn(name: *const c_char, stream: *const c_void) -> i32;

/// The first table registered under the name `roctx`. Each table starts with its size in bytes.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct roctxCoreApiTable_t {
    pub size: u64,
    pub roctxMarkA_fn: Option<roctxMarkA_fn>,
    pub roctxRangePushA_fn: Option<roctxRangePushA_fn>,
    pub roctxRangePop_fn: Option<roctxRangePop_fn>,
    pub roctxRangeStartA_fn: Option<roctxRangeStartA_fn>,
    pub roctxRangeStop_fn: Option<roctxRangeStop_fn>,
    pub roctxGetThreadId_fn: Option<roctxGetThreadId_fn>,
}

/// The second table registered under the name `roctx`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct roctxControlApiTable_t {
    pub size: u64,
    pub roctxProfilerPause_fn: Option<roctxProfilerPause_fn>,
    pub roctxProfilerResume_fn: Option<roctxProfilerResume_fn>,
}

/// The third table registered under the name `roctx`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct roctxNameApiTable_t {
    pub size: u64,
    pub roctxNameOsThread_fn: Option<roctxNameOsThread_fn>,
    pub roctxNameHsaAgent_fn: Option<roctxNameHsaAgent_fn>,
    pub roctxNameHipDevice_fn: Option<roctxNameHipDevice_fn>,
    pub roctxNameHipStream_fn: Option<roctxNameHipStream_fn>,
}

/// What rocprofiler-register calls to offer a library's tables. Returning 0 accepts them.
pub type rocprofiler_set_api_table_fn = unsafe extern "C" fn(
    name: *const c_char,
    version: u64,
    instance: u64,
    tables: *mut *mut c_void,
    count: u64,
) -> i32;

const _: () = {
    assert!(size_of::<roctx_api_data_t>() == 16);
    assert!(size_of::<roctxCoreApiTable_t>() == 56);
    assert!(size_of::<roctxControlApiTable_t>() == 24);
    assert!(size_of::<roctxNameApiTable_t>() == 40);
};
