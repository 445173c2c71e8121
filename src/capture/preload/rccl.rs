//! RCCL's profiler plugin. RCCL takes the newest version that it knows, if `NCCL_PROFILER_PLUGIN`
//! names this library.

use std::ffi::{c_char, c_int, c_void};

use crate::capture::catch_panic;
use crate::capture::rccl::abi::{Descriptor, Event, WANTED_EVENTS};
use crate::capture::rccl::{Communicator, Membership, Rccl};

/// Any other result would make RCCL print a warning.
const SUCCESS: c_int = 0;

/// What RCCL keeps for each communicator.
type Context = *mut Communicator;
type StartEvent = unsafe extern "C" fn(Context, *mut *mut c_void, *const c_void) -> c_int;

/// An `ncclProfiler_t`. The versions differ in the parameters of `init`.
#[repr(C)]
struct Plugin<Init> {
    name: &'static [u8; 9],
    init: Init,
    start_event: StartEvent,
    stop_event: extern "C" fn(*mut c_void) -> c_int,
    record_event_state: extern "C" fn(*mut c_void, c_int, *mut c_void) -> c_int,
    finalize: unsafe extern "C" fn(Context) -> c_int,
}

type InitV1 = unsafe extern "C" fn(*mut Context, *mut c_int) -> c_int;
type InitV4 =
    unsafe extern "C" fn(*mut Context, *mut c_int, *const c_char, u64, c_int, u32, u32) -> c_int;
type InitV5 =
    unsafe extern "C" fn(*mut Context, u64, *mut c_int, *const c_char, c_int, u32, u32) -> c_int;

macro_rules! plugins {
    ($($symbol:ident $version:literal: $init:ident as $signature:ty;)*) => {$(
        #[allow(non_upper_case_globals)]
        #[cfg_attr(tool_library, unsafe(no_mangle))]
        static $symbol: Plugin<$signature> = Plugin {
            name: b"rocfetto\0",
            init: $init::<$version>,
            start_event: start_event::<$version>,
            stop_event,
            record_event_state,
            finalize,
        };
    )*};
}

plugins! {
    ncclProfiler_v1 1: init_v1 as InitV1;
    ncclProfiler_v2 2: init_v1 as InitV1;
    ncclProfiler_v3 3: init_v1 as InitV1;
    ncclProfiler_v4 4: init_v4 as InitV4;
    ncclProfiler_v5 5: init_v5 as InitV5;
    ncclProfiler_v6 6: init_v5 as InitV5;
}

/// # Safety
/// Both pointers must be RCCL's places for the results.
unsafe fn init(
    context: *mut Context,
    mask: *mut c_int,
    membership: Option<Membership>,
    version: u8,
) -> c_int {
    let communicator = catch_panic(None, || {
        Some(Box::new(Rccl::current()?.join(membership, version)))
    });
    // SAFETY: the caller vouches for them.
    unsafe {
        mask.write(if communicator.is_some() {
            WANTED_EVENTS
        } else {
            0
        });
        context.write(communicator.map(Box::into_raw).unwrap_or_default());
    }
    SUCCESS
}

unsafe extern "C" fn init_v1<const VERSION: u8>(context: *mut Context, mask: *mut c_int) -> c_int {
    // SAFETY: RCCL has passed them.
    unsafe { init(context, mask, None, VERSION) }
}

unsafe extern "C" fn init_v4<const VERSION: u8>(
    context: *mut Context,
    mask: *mut c_int,
    _name: *const c_char,
    hash: u64,
    _nodes: c_int,
    ranks: u32,
    rank: u32,
) -> c_int {
    // SAFETY: RCCL has passed them.
    unsafe {
        init(
            context,
            mask,
            Some(Membership { hash, ranks, rank }),
            VERSION,
        )
    }
}

unsafe extern "C" fn init_v5<const VERSION: u8>(
    context: *mut Context,
    hash: u64,
    mask: *mut c_int,
    _name: *const c_char,
    _nodes: c_int,
    ranks: u32,
    rank: u32,
) -> c_int {
    // SAFETY: RCCL has passed them.
    unsafe {
        init(
            context,
            mask,
            Some(Membership { hash, ranks, rank }),
            VERSION,
        )
    }
}

/// Only a group gets a handle, so RCCL stops no other event.
unsafe extern "C" fn start_event<const VERSION: u8>(
    context: Context,
    handle: *mut *mut c_void,
    descriptor: *const c_void,
) -> c_int {
    let group = catch_panic(None, || {
        let rccl = Rccl::current()?;
        // SAFETY: RCCL has passed it to this version.
        match unsafe { Descriptor::new(descriptor, VERSION) }.event()? {
            Event::Group => {
                rccl.start_group();
                Some(std::ptr::dangling_mut())
            }
            Event::Operation(operation) => {
                // SAFETY: it is what `init` gave, and is not yet finalized.
                rccl.add(operation, unsafe { context.as_ref() }?);
                None
            }
        }
    });
    // SAFETY: it is RCCL's place for the result.
    unsafe { handle.write(group.unwrap_or_default()) };
    SUCCESS
}

extern "C" fn stop_event(handle: *mut c_void) -> c_int {
    if let Some(rccl) = Rccl::current().filter(|_| !handle.is_null()) {
        catch_panic((), || rccl.stop_group());
    }
    SUCCESS
}

extern "C" fn record_event_state(_: *mut c_void, _: c_int, _: *mut c_void) -> c_int {
    SUCCESS
}

unsafe extern "C" fn finalize(context: Context) -> c_int {
    if !context.is_null() {
        // SAFETY: it is what `init` gave, and RCCL is done with it.
        drop(unsafe { Box::from_raw(context) });
    }
    SUCCESS
}
