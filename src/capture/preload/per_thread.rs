//! The functions that `-fgpu-default-stream=per-thread` makes a program call.
//!
//! In them a null stream is the thread's own. HIP reports them as the plain functions, with a null
//! stream too, so only standing in for them tells the two apart.

use std::ffi::c_int;

use super::definition::Definition;
use crate::capture::catch_panic;
use crate::capture::hip::LIBRARY;
use crate::capture::hip::thread_state::with_own_default_stream;

/// `hipErrorNotSupported`, for a program that has found our function without loading HIP.
const NOT_SUPPORTED: c_int = 801;

/// None of them takes a float, so their arguments are in six registers and at most eight words of
/// the stack. One type therefore passes all of them on; a function ignores the words it lacks.
#[derive(Clone, Copy)]
#[repr(C)]
struct StackWords([usize; 8]);
type Function = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize, StackWords) -> c_int;

macro_rules! stand_in {
    ($($name:ident)*) => {$(
        #[cfg_attr(tool_library, unsafe(no_mangle))]
        #[allow(non_snake_case)]
        unsafe extern "C" fn $name(
            a: usize, b: usize, c: usize, d: usize, e: usize, f: usize, rest: StackWords,
        ) -> c_int {
            const NAME: &str = concat!(stringify!($name), "\0");
            // SAFETY: see `StackWords`.
            static NEXT: Definition<Function> = unsafe { Definition::new(NAME, &[LIBRARY]) };
            let Some(next) = catch_panic(None, || NEXT.get()) else {
                return NOT_SUPPORTED;
            };
            // SAFETY: the arguments are the caller's.
            with_own_default_stream(|| unsafe { next(a, b, c, d, e, f, rest) })
        }
    )*};
}

stand_in! {
    hipEventRecord_spt hipGraphLaunch_spt hipLaunchCooperativeKernel_spt hipLaunchHostFunc_spt
    hipLaunchKernel_spt hipMemcpy_spt hipMemcpy2D_spt hipMemcpy2DAsync_spt
    hipMemcpy2DFromArray_spt hipMemcpy2DFromArrayAsync_spt hipMemcpy2DToArray_spt
    hipMemcpy2DToArrayAsync_spt hipMemcpy3D_spt hipMemcpy3DAsync_spt hipMemcpyAsync_spt
    hipMemcpyFromArray_spt hipMemcpyFromSymbol_spt hipMemcpyFromSymbolAsync_spt
    hipMemcpyToSymbol_spt hipMemcpyToSymbolAsync_spt hipMemset_spt hipMemset2D_spt
    hipMemset2DAsync_spt hipMemset3D_spt hipMemset3DAsync_spt hipMemsetAsync_spt
    hipStreamAddCallback_spt hipStreamBeginCapture_spt hipStreamEndCapture_spt hipStreamQuery_spt
    hipStreamSynchronize_spt hipStreamWaitEvent_spt
}
