//! What HIP passes to the tracer callback.

use core::ffi::{c_char, c_void};

pub use crate::generated::hip_functions::FUNCTIONS;

pub const OP_DISPATCH: u32 = 0;
pub const OP_COPY: u32 = 1;
pub const OP_BARRIER: u32 = 2;

/// The address passed in place of a record to say that one will follow, as HIP 7.2 does.
pub const RECORD_PROMISED: usize = 1;

/// A barrier that the runtime made for itself.
pub const COMMAND_INTERNAL_MARKER: u32 = 0;
pub const COMMAND_KERNEL: u32 = 0x11F0;
/// A kernel of a replayed graph. All kernels of one replay share a correlation id.
pub const COMMAND_GRAPH_KERNEL: u32 = 0x11F1;
pub const COMMAND_COPY_DEVICE_TO_HOST: u32 = 0x11F3;
pub const COMMAND_COPY_HOST_TO_DEVICE: u32 = 0x11F4;
pub const COMMAND_COPY_DEVICE_TO_DEVICE: u32 = 0x11F5;
pub const COMMAND_READ_IMAGE: u32 = 0x11F6;
pub const COMMAND_WRITE_IMAGE: u32 = 0x11F7;
pub const COMMAND_COPY_IMAGE: u32 = 0x11F8;
pub const COMMAND_COPY_IMAGE_TO_BUFFER: u32 = 0x11F9;
pub const COMMAND_COPY_BUFFER_TO_IMAGE: u32 = 0x11FA;
/// The kind of a record with [`OP_BARRIER`].
pub const COMMAND_MARKER: u32 = 0x11FE;
pub const COMMAND_COPY_DEVICE_TO_HOST_2D: u32 = 0x1201;
pub const COMMAND_COPY_HOST_TO_DEVICE_2D: u32 = 0x1202;
pub const COMMAND_COPY_DEVICE_TO_DEVICE_2D: u32 = 0x1203;
pub const COMMAND_FILL_BUFFER: u32 = 0x1207;
pub const COMMAND_FILL_IMAGE: u32 = 0x1208;

pub const hipMemcpyHostToHost: u32 = 0;
pub const hipMemcpyHostToDevice: u32 = 1;
pub const hipMemcpyDeviceToHost: u32 = 2;
pub const hipMemcpyDeviceToDevice: u32 = 3;
pub const hipMemcpyDefault: u32 = 4;
pub const hipMemcpyDeviceToDeviceNoCU: u32 = 1024;

/// Names an API operation, or answers `unknown`. The numbers differ between versions.
pub type hipApiName_fn = unsafe extern "C" fn(op: u32) -> *const c_char;
/// Names a record's kind.
pub type hipGetCmdName_fn = unsafe extern "C" fn(kind: u32) -> *const c_char;
/// Called as a function is entered or left, with the data that the tracer callback was given.
pub type PhaseCallback = unsafe extern "C" fn(op: u32, data: *mut c_void);

/// Byte offsets in the data of an API callback.
///
/// A callback that answers [`TRACER_ENABLED`](crate::TRACER_ENABLED) must have written the
/// correlation id and both phase callbacks. Nothing in the data tells the layouts apart, and the
/// wrong one overwrites the caller's stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ApiLayout {
    /// Two `u64` that are the tracer's to use.
    pub tool_data: usize,
    /// An `Option<PhaseCallback>`. HIP fills in the arguments only if it is set.
    pub phase_enter: usize,
    /// An `Option<PhaseCallback>`.
    pub phase_exit: usize,
}

impl ApiLayout {
    /// A `u64`, in every layout.
    pub const CORRELATION_ID: usize = 0;
    /// The union of arguments, in every layout. [`Parameter::offset`] counts from here.
    pub const ARGUMENTS: usize = 16;

    /// HIP 5.7.
    pub const HIP_5: Self = Self {
        tool_data: 840,
        phase_enter: 856,
        phase_exit: 864,
    };
    /// HIP 6.0 to 7.2, which export `hipGetDevicePropertiesR0600`.
    pub const HIP_6: Self = Self {
        tool_data: 1520,
        phase_enter: 1536,
        phase_exit: 1544,
    };
}

/// A HIP function and those of its arguments that can be read.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Function {
    pub name: &'static str,
    /// Leaves out structs other than `dim3`, arguments that some version of HIP does not fill in,
    /// and those that lie at different offsets in HIP 5.7, 6.4 and 7.2.
    pub parameters: &'static [Parameter],
}

/// Some functions after HIP 7.2, with the leading arguments whose offsets their signatures fix.
const LATER_FUNCTIONS: &[Function] = &[
    function(
        "hipExecutionCtxRecordEvent",
        &[
            parameter("ctx", 0, Class::Pointer),
            parameter("event", 8, Class::Event),
        ],
    ),
    function(
        "hipExecutionCtxStreamCreate",
        &[parameter("stream", 0, Class::Pointer)],
    ),
];

impl Function {
    /// Looks a function up by the name that `hipApiName` gives.
    pub fn named(name: &str) -> Option<&'static Self> {
        let index = FUNCTIONS.binary_search_by_key(&name, |function| function.name);
        let later = || {
            LATER_FUNCTIONS
                .iter()
                .find(|function| function.name == name)
        };
        index.ok().map(|index| &FUNCTIONS[index]).or_else(later)
    }
}

/// One argument of a HIP function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Parameter {
    pub name: &'static str,
    /// In bytes from [`ApiLayout::ARGUMENTS`].
    pub offset: u16,
    pub class: Class,
}

/// How to read an argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Class {
    /// A `hipStream_t`.
    Stream,
    /// A `hipEvent_t`.
    Event,
    /// A `hipFunction_t`.
    FunctionHandle,
    /// Any other pointer or handle, also one to a result.
    Pointer,
    /// Null, or a copy of the string that HIP made with `strdup` and never frees.
    CString,
    /// A `hipMemcpyKind`.
    MemcpyKind,
    /// Three `u32`.
    Dim3,
    /// Also `size_t`.
    U64,
    U32,
    U16,
    U8,
    /// Also any other enum.
    I32,
    F32,
}

impl Class {
    /// The size of such an argument in bytes.
    pub const fn size(self) -> usize {
        match self {
            Self::Dim3 => 12,
            Self::Stream | Self::Event | Self::FunctionHandle => 8,
            Self::Pointer | Self::CString | Self::U64 => 8,
            Self::MemcpyKind | Self::U32 | Self::I32 | Self::F32 => 4,
            Self::U16 => 2,
            Self::U8 => 1,
        }
    }
}

pub(crate) const fn function(name: &'static str, parameters: &'static [Parameter]) -> Function {
    Function { name, parameters }
}

pub(crate) const fn parameter(name: &'static str, offset: u16, class: Class) -> Parameter {
    Parameter {
        name,
        offset,
        class,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_function_is_found_by_name() {
        for function in FUNCTIONS {
            assert_eq!(Function::named(function.name).unwrap().name, function.name);
        }
        assert!(Function::named("unknown").is_none());
    }

    #[test]
    fn a_launch_has_the_offsets_of_its_c_struct() {
        let expected = [
            parameter("function_address", 0, Class::Pointer),
            parameter("numBlocks", 8, Class::Dim3),
            parameter("dimBlocks", 20, Class::Dim3),
            parameter("args", 32, Class::Pointer),
            // Room for a copy of `*args` comes between.
            parameter("sharedMemBytes", 48, Class::U64),
            parameter("stream", 56, Class::Stream),
        ];
        assert_eq!(
            Function::named("hipLaunchKernel").unwrap().parameters,
            expected
        );
    }

    #[test]
    fn arguments_that_moved_or_are_never_filled_are_left_out() {
        let count = |name| Function::named(name).unwrap().parameters.len();
        assert_eq!(count("hipMemcpyToArray"), 1);
        assert_eq!(count("hipStreamSetAttribute"), 0);
    }

    #[test]
    fn arguments_neither_overlap_nor_leave_the_union() {
        for function in FUNCTIONS {
            let mut end = 0;
            for parameter in function.parameters {
                assert!(usize::from(parameter.offset) >= end, "{function:?}");
                end = usize::from(parameter.offset) + parameter.class.size();
            }
            assert!(
                ApiLayout::ARGUMENTS + end <= ApiLayout::HIP_6.tool_data,
                "{function:?}"
            );
        }
    }
}
