//! What a node does, from the arguments of the call that made or changed it.

use std::ffi::c_int;

use crate::capture::graphs::{NodeWork, Shape};
use crate::capture::hip::Hip;
use crate::capture::hip::arguments::Arguments;
use crate::capture::hip::functions::Function;
use crate::capture::hip::graph_signatures::{NodeSignature, PlainCopy};
use crate::capture::hip::thread_state::ThreadState;
use crate::capture::pointers::Direction;

/// The values of `hipGraphNodeType` that matter to us.
pub(super) mod node_type {
    use std::ffi::c_int;

    pub(crate) const KERNEL: c_int = 0;
    pub(crate) const COPY: c_int = 1;
    pub(crate) const FILL: c_int = 2;
    pub(crate) const GRAPH: c_int = 4;
    pub(crate) const COPY_FROM_SYMBOL: c_int = 12;
    pub(crate) const COPY_TO_SYMBOL: c_int = 13;
}

/// `hipKernelNodeParams`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(in crate::capture::hip) struct KernelParameters {
    workgroup: [u32; 3],
    _extra: u64,
    pub(in crate::capture::hip) kernel: u64,
    workgroups: [u32; 3],
    _arguments: u64,
    shared_bytes: u32,
}

/// `hipMemsetParams`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(super) struct FillParameters {
    _to: u64,
    element_bytes: u32,
    height: u64,
    _pitch: u64,
    _value: u32,
    width: u64,
}

/// One side of a `hipMemcpy3DParms`.
#[derive(Clone, Copy)]
#[repr(C)]
struct CopyEnd {
    array: u64,
    _position: [u64; 3],
    address: u64,
    _pitch_and_size: [u64; 3],
}

/// `hipMemcpy3DParms`.
#[derive(Clone, Copy)]
#[repr(C)]
struct CopyParameters {
    from: CopyEnd,
    to: CopyEnd,
    extent: [u64; 3],
    kind: u32,
}

/// Where both `hipGraphNodeParams` and `hipMemcpyNodeParams` have the parameters that they wrap.
const WRAPPED_OFFSET: u64 = 16;

impl KernelParameters {
    /// HIP must have accepted them.
    pub(super) fn work(&self, hip: &Hip) -> NodeWork {
        let grid = [0, 1, 2].map(|axis| self.workgroups[axis].wrapping_mul(self.workgroup[axis]));
        NodeWork::Kernel {
            name: hip
                .launched_kernels
                .name_in_graph(&hip.session, self.kernel),
            shape: Some(Shape {
                grid,
                workgroup: self.workgroup,
            }),
            dynamic_lds_bytes: Some(self.shared_bytes),
        }
    }
}

impl FillParameters {
    pub(super) fn work(&self) -> NodeWork {
        let bytes = product([self.element_bytes.into(), self.width, self.height]);
        NodeWork::Fill { bytes }
    }
}

impl CopyParameters {
    fn work(&self, hip: &Hip) -> NodeWork {
        // An array's width counts elements.
        let is_in_bytes = self.from.array == 0 && self.to.array == 0;
        let addresses = [self.from, self.to].map(|end| (end.array == 0).then_some(end.address));
        NodeWork::Copy {
            direction: hip.copies.direction(&hip.session, self.kind, addresses),
            bytes: product(self.extent).filter(|_| is_in_bytes),
        }
    }
}

fn product(factors: [u64; 3]) -> Option<u64> {
    factors.into_iter().try_fold(1u64, u64::checked_mul)
}

#[derive(Clone, Copy)]
pub(super) enum NodeParameters {
    Work(NodeWork),
    /// A `hipGraph_t`, of which the node has a copy.
    Child(u64),
}

impl NodeSignature {
    /// Of a copy that is about to run.
    pub(in crate::capture::hip) fn direction(
        self,
        hip: &Hip,
        arguments: Arguments,
    ) -> Option<Direction> {
        match self {
            Self::PlainCopy(copy) => copy.direction(hip, arguments),
            _ => None,
        }
    }

    /// The call must have succeeded.
    pub(super) fn read(
        self,
        hip: &Hip,
        state: &ThreadState,
        arguments: Arguments,
    ) -> NodeParameters {
        let (kind, address) = match self {
            Self::Kernel(pointer) => (node_type::KERNEL, arguments.word(pointer)),
            Self::Fill(pointer) => (node_type::FILL, arguments.word(pointer)),
            Self::Copy(pointer) => (node_type::COPY, arguments.word(pointer)),
            Self::Child(graph) => return NodeParameters::Child(arguments.word(graph)),
            Self::PlainCopy(copy) => return NodeParameters::Work(copy.work(hip, arguments)),
            Self::Unread(work) => return NodeParameters::Work(work),
            Self::Any(pointer) => {
                let address = arguments.word(pointer);
                // SAFETY: HIP has just read these parameters, which begin with their type.
                let kind = unsafe { at::<c_int>(address) }.unwrap_or(-1);
                let wrappers = if kind == node_type::COPY { 2 } else { 1 };
                (kind, address + wrappers * WRAPPED_OFFSET)
            }
        };
        // SAFETY: HIP has just read parameters of that type there.
        let work = unsafe {
            match kind {
                node_type::KERNEL => {
                    state.as_ours(|| at::<KernelParameters>(address).map(|it| it.work(hip)))
                }
                node_type::FILL => at::<FillParameters>(address).map(|it| it.work()),
                node_type::COPY => at::<CopyParameters>(address).map(|it| it.work(hip)),
                node_type::GRAPH => return NodeParameters::Child(at(address).unwrap_or(0)),
                _ => None,
            }
        };
        NodeParameters::Work(work.unwrap_or(NodeWork::Nothing))
    }
}

/// # Safety
/// The address must be null, or that of a `T`.
pub(in crate::capture::hip) unsafe fn at<T: Copy>(address: u64) -> Option<T> {
    // SAFETY: the caller vouches for it.
    unsafe { (address as *const T).as_ref() }.copied()
}

impl PlainCopy {
    fn direction(self, hip: &Hip, arguments: Arguments) -> Option<Direction> {
        let kind = (self.kind).map_or(self.implied_kind, |kind| arguments.word(kind) as u32);
        let addresses = self.addresses.map(|it| it.map(|it| arguments.word(it)));
        hip.copies.direction(&hip.session, kind, addresses)
    }

    fn work(self, hip: &Hip, arguments: Arguments) -> NodeWork {
        let height = self.height.map_or(1, |height| arguments.word(height));
        NodeWork::Copy {
            direction: self.direction(hip, arguments),
            bytes: arguments.word(self.width).checked_mul(height),
        }
    }
}

/// What a captured call's node does, where the node itself would not tell, or not truly.
pub(super) fn of_captured_call(
    hip: &Hip,
    state: &ThreadState,
    function: &Function,
    arguments: Arguments,
) -> Option<NodeWork> {
    if let Some(transfer) = function.transfer {
        return match transfer.read(hip, state, arguments) {
            NodeParameters::Work(work) => Some(work),
            NodeParameters::Child(_) => None,
        };
    }
    // A node counts whole workgroups, and versions differ in what they make of the rest.
    let dispatch = function
        .dispatch
        .filter(|dispatch| dispatch.grid_is_global)?;
    let (grid, workgroup) = arguments.shape(&dispatch)?;
    let kernel = arguments.word(dispatch.kernel);
    (0..3)
        .any(|axis| !grid[axis].is_multiple_of(workgroup[axis]))
        .then(|| NodeWork::Kernel {
            name: (hip.launched_kernels).name_in_graph(&hip.session, kernel),
            shape: None,
            dynamic_lds_bytes: None,
        })
}
