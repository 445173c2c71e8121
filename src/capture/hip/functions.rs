//! What we do for each HIP function, worked out once from its name and parameters.
//! The functions' numbers differ between versions, so only names are trusted.

use std::ffi::CStr;

use roctracer_sys::hip::{self as sys, Class, Parameter, hipApiName_fn};

use super::graph_signatures::{GraphEffect, NodeSignature};
use crate::capture::Session;
use crate::event::argument;
use crate::event::calls::CallEffect;
use crate::spool::record::{Launches, Name};

/// HIP 7.2 numbers its functions below 500.
const MAX_FUNCTIONS: u32 = 1024;
const MAX_SHOWN: usize = 6;

/// What a call means to us, beyond its slice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    None,
    SyncsDevice,
    SyncsStream,
    SyncsEvent,
    RecordsEvent,
    /// A copy that has ended when it returns, if it goes to the host.
    BlockingCopy,
    SetsDevice,
    /// It may change the thread's device, to one that we cannot tell.
    SetsContext,
    BeginsCapture,
    EndsCapture,
    /// It may bring its stream into a capture.
    WaitsForEvent,
    QueuesHostFunction,
    /// The parameter points to where the handle goes.
    CreatesStream(Parameter),
    DestroysStream,
    Graph(GraphCall),
    UnloadsKernels,
    /// It frees the streams and the kernels of the thread's device.
    ResetsDevice,
    /// It opens or closes a selected region.
    SelectsRegion(bool),
}

/// What a call does to the `hipGraphExec_t` that is its first argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum GraphCall {
    SetsKernel,
    ChangesNodes,
    Destroys,
}

/// Where a launch's arguments have the kernel and its shape.
#[derive(Clone, Copy)]
pub(super) struct Dispatch {
    pub(super) kernel: Parameter,
    /// The offsets of two runs of three `u32`: the grid, and the workgroup.
    pub(super) shape: Option<(u16, u16)>,
    /// The grid counts work-items, not workgroups.
    pub(super) grid_is_global: bool,
    pub(super) shared_bytes: Option<Parameter>,
}

pub(super) struct Function {
    pub(super) name: Name,
    /// Whether it gets a slice. Its role counts either way.
    pub(super) traced: bool,
    /// Whether there is nothing to do but the slice, so that HIP need not copy the arguments.
    pub(super) is_plain: bool,
    pub(super) role: Role,
    pub(super) launches: Launches,
    pub(super) stream: Option<Parameter>,
    /// It has no stream parameter, and works on the default one.
    pub(super) on_default_stream: bool,
    pub(super) event: Option<Parameter>,
    pub(super) dispatch: Option<Dispatch>,
    /// The arguments that its slice shows, with their keys.
    pub(super) shown: Vec<(Name, Parameter)>,
    /// Where it returns the address that it allocated.
    pub(super) result: Option<Parameter>,
    /// False if it returns the result of an earlier call.
    pub(super) has_result: bool,
    /// It points to a launch's configuration, which has the stream and the shape.
    pub(super) configuration: Option<Parameter>,
    /// Where a copy has its direction and size. Also set for a fill whose node would not tell its size.
    pub(super) transfer: Option<NodeSignature>,
    pub(super) graph_effect: Option<GraphEffect>,
    /// On a stream that is being captured, it may make a node.
    pub(super) can_be_captured: bool,
    /// We must see the call even while it gets no slice.
    pub(super) is_followed: bool,
    /// Its slice gets the caller's stack.
    pub(super) has_stack: bool,
    pub(super) is_copy: bool,
    pub(super) is_replay: bool,
}

pub(super) struct Functions(Vec<Option<Function>>);

impl Functions {
    pub(super) fn new(session: &Session, api_name: hipApiName_fn) -> Self {
        let function = |op| {
            // SAFETY: it takes any number, and returns a static string.
            let name = unsafe { api_name(op).as_ref().map(|start| CStr::from_ptr(start)) }?
                .to_str()
                .ok()?;
            (name != "unknown").then(|| Function::new(session, name))
        };
        Self((0..MAX_FUNCTIONS).map(function).collect())
    }

    #[inline(always)]
    pub(super) fn get(&self, op: u32) -> Option<&Function> {
        self.0.get(op as usize)?.as_ref()
    }
}

impl Function {
    fn new(session: &Session, name: &str) -> Self {
        let all = sys::Function::named(name).map_or(&[][..], |function| function.parameters);
        // HIP leaks a copy of each string argument that a tracer asks for.
        let is_readable = all
            .iter()
            .all(|parameter| parameter.class != Class::CString);
        let is_call_configuration = name.ends_with("CallConfiguration");
        let parameters = if is_readable && !is_call_configuration {
            all
        } else {
            &[]
        };
        let of_class = |class| {
            parameters
                .iter()
                .copied()
                .find(|parameter| parameter.class == class)
        };

        let role = match name {
            "hipProfilerStart" | "hipProfilerStop" if session.options.keep.selected_regions => {
                Role::SelectsRegion(name.ends_with("Start"))
            }
            _ => role_of(name, parameters),
        };
        let launches = launches_of(name, session.barriers.is_admitted());
        let allocates =
            name.contains("Malloc") || name.contains("MemAlloc") || name == "hipHostAlloc";
        let result = parameters
            .first()
            .copied()
            .filter(|first| allocates && ["ptr", "dev_ptr", "dptr"].contains(&first.name));
        let shows_arguments =
            !name.contains("Get") && !name.contains("Graph") && !name.contains("Attribute");
        let shown: Vec<_> = parameters
            .iter()
            .filter(|parameter| shows_arguments && Some(**parameter) != result)
            .filter_map(|parameter| Some((session.name(key_of(parameter)?), *parameter)))
            .take(MAX_SHOWN)
            .collect();
        let stream = of_class(Class::Stream);
        let event = of_class(Class::Event);
        let is_blocking_transfer =
            name.starts_with("hipMem") && launches != Launches::Nothing && !name.contains("Async");
        let is_replay = name == "hipGraphLaunch";
        let is_copy = matches!(
            CallEffect::of(name),
            CallEffect::BlockingCopy | CallEffect::AsyncCopy
        );
        let graph_effect = GraphEffect::of(name, parameters);
        let is_followed = role.changes_state() || graph_effect.is_some() || is_replay;
        let has_stack = session.stacks.is_some()
            && (launches != Launches::Nothing
                || allocates
                || name.contains("Free")
                || CallEffect::of(name).synchronizes());
        Self {
            name: session.name(name),
            traced: session.options.content.traces_function(
                name,
                !is_call_configuration || session.options.content.call_configuration,
            ),
            is_plain: role == Role::None
                && !is_followed
                && !has_stack
                && launches == Launches::Nothing
                && stream.or(result).is_none()
                && shown.is_empty(),
            role,
            launches,
            stream,
            on_default_stream: stream.is_none() && is_blocking_transfer,
            event,
            dispatch: (launches == Launches::Surely)
                .then(|| dispatch_of(parameters))
                .flatten(),
            shown,
            result,
            has_result: !name.contains("LastError"),
            configuration: (parameters.first().copied())
                .filter(|first| launches == Launches::Surely && first.name == "config"),
            transfer: NodeSignature::of(name, parameters)
                .filter(|_| is_copy || name.contains("Memset3D")),
            graph_effect,
            can_be_captured: stream.is_some_and(|_| makes_node(name))
                || launches == Launches::Surely,
            is_followed,
            has_stack,
            is_replay,
            is_copy,
        }
    }
}

fn role_of(name: &str, parameters: &[Parameter]) -> Role {
    // A wait bounds the device's clock, so only those count whose stream and end are certain. In
    // the `_spt` functions, a null stream means the thread's own.
    match CallEffect::of(name) {
        _ if name.ends_with("_spt") => {}
        CallEffect::SynchronizesDevice => return Role::SyncsDevice,
        CallEffect::SynchronizesStream => return Role::SyncsStream,
        CallEffect::SynchronizesEvent => return Role::SyncsEvent,
        CallEffect::RecordsEvent => return Role::RecordsEvent,
        CallEffect::BlockingCopy if matches!(name, "hipMemcpy" | "hipMemcpyWithStream") => {
            return Role::BlockingCopy;
        }
        _ => {}
    }
    match name {
        "hipSetDevice" => Role::SetsDevice,
        "hipCtxCreate" | "hipCtxSetCurrent" | "hipCtxPushCurrent" | "hipCtxPopCurrent"
        | "hipSetValidDevices" => Role::SetsContext,
        "hipStreamBeginCapture" | "hipStreamBeginCaptureToGraph" => Role::BeginsCapture,
        "hipStreamWaitEvent" => Role::WaitsForEvent,
        "hipLaunchHostFunc" | "hipStreamAddCallback" => Role::QueuesHostFunction,
        "hipStreamEndCapture" => Role::EndsCapture,
        "hipStreamDestroy" => Role::DestroysStream,
        "hipGraphExecDestroy" => Role::Graph(GraphCall::Destroys),
        "hipGraphExecKernelNodeSetParams" => Role::Graph(GraphCall::SetsKernel),
        "hipGraphExecUpdate"
        | "hipGraphExecNodeSetParams"
        | "hipGraphExecChildGraphNodeSetParams"
        | "hipGraphNodeSetEnabled" => Role::Graph(GraphCall::ChangesNodes),
        "hipDeviceReset" => Role::ResetsDevice,
        "hipModuleUnload" | "hipLibraryUnload" => Role::UnloadsKernels,
        _ if name.contains("StreamCreate") => parameters
            .first()
            .copied()
            .map_or(Role::None, Role::CreatesStream),
        _ => Role::None,
    }
}

/// Marking a call as a launch costs a few bytes in the file, so only calls that may launch are
/// marked.
fn launches_of(name: &str, with_barriers: bool) -> Launches {
    const WORK: &str = "Launch Memcpy Memset Prefetch StreamWaitValue StreamWrite BatchMemOp GraphInstantiate GraphUpload";
    const BARRIERS: &str =
        "Synchronize EventRecord StreamWaitEvent Free MallocAsync StreamAddCallback";
    let is_among =
        |parts: &str| parts.split(' ').any(|part| name.contains(part)) && !name.contains("Node");
    if name.contains("Launch") && (name.contains("Kernel") || name == "hipLaunchByPtr") {
        Launches::Surely
    } else if is_among(WORK) || (with_barriers && is_among(BARRIERS)) {
        Launches::Perhaps
    } else {
        Launches::Nothing
    }
}

fn makes_node(name: &str) -> bool {
    const PARTS: &str = "Memcpy Memset LaunchHostFunc AddCallback MallocAsync PoolAsync FreeAsync \
                         EventRecord WaitEvent BatchMemOp";
    PARTS.split_whitespace().any(|part| name.contains(part))
}

/// HIP spells one thing in many ways; a query should need one.
fn key_of(parameter: &Parameter) -> Option<&'static str> {
    Some(match (parameter.class, parameter.name) {
        (Class::MemcpyKind, _) => "kind",
        (Class::Event, "event") => argument::EVENT,
        (Class::Pointer, "dst" | "dest" | "dstDevice" | "dstHost") => "dst",
        (Class::Pointer, "src" | "srcDevice" | "srcHost") => "src",
        (Class::Pointer, "ptr" | "dev_ptr" | "devPtr" | "hostPtr") => "ptr",
        (Class::U64, "size" | "sizeBytes" | "ByteCount") => "size",
        (Class::U64, name @ ("count" | "width" | "height")) => name,
        (Class::I32, "deviceId" | "device") => "device",
        (Class::I32, "dstDeviceId") => "dst_device",
        (Class::I32, "srcDeviceId" | "srcDevice") => "src_device",
        _ => return None,
    })
}

fn dispatch_of(parameters: &[Parameter]) -> Option<Dispatch> {
    let named = |names: &[&str]| {
        parameters
            .iter()
            .copied()
            .find(|parameter| names.contains(&parameter.name))
    };
    let grid = named(&["numBlocks", "gridDim", "gridDimX", "globalWorkSizeX"]);
    let workgroup = named(&["dimBlocks", "blockDimX", "localWorkSizeX"]);
    Some(Dispatch {
        kernel: named(&["f", "function_address", "hostFunction", "fPtr"])?,
        shape: grid
            .zip(workgroup)
            .map(|(grid, workgroup)| (grid.offset, workgroup.offset)),
        grid_is_global: grid.is_some_and(|grid| grid.name == "globalWorkSizeX"),
        shared_bytes: named(&["sharedMemBytes"]),
    })
}

impl Role {
    #[inline(always)]
    pub(super) fn changes_state(self) -> bool {
        matches!(
            self,
            Self::SetsDevice
                | Self::SetsContext
                | Self::BeginsCapture
                | Self::EndsCapture
                | Self::CreatesStream(_)
                | Self::WaitsForEvent
                | Self::QueuesHostFunction
                | Self::DestroysStream
                | Self::Graph(_)
                | Self::ResetsDevice
                | Self::UnloadsKernels
                | Self::SelectsRegion(_)
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The test bed has no HIP with these functions.
    #[test]
    fn the_functions_of_execution_contexts_are_known() {
        let role = |name| role_of(name, sys::Function::named(name).unwrap().parameters);
        assert!(
            matches!(role("hipExecutionCtxStreamCreate"), Role::CreatesStream(place) if place.offset == 0)
        );
        assert_eq!(role("hipExecutionCtxRecordEvent"), Role::RecordsEvent);
        // It waits for only some of the device's streams, so it bounds no clock.
        assert_eq!(role_of("hipExecutionCtxSynchronize", &[]), Role::None);
        assert!(CallEffect::of("hipExecutionCtxSynchronize").synchronizes());
        assert_eq!(
            launches_of("hipMemPrefetchBatchAsync", false),
            Launches::Perhaps
        );
    }
}
