//! The categories that the analyses read.

/// Calls of the runtime that the program uses. Names of HIP's and CUDA's functions have their meaning.
pub const HIP_API: &str = "hip_api";
/// Calls of the runtime under that one.
pub const HSA_API: &str = "hsa_api";
/// The program's own ranges and marks. Steps are found among them.
pub const MARKER_API: &str = "marker_api";
/// A marker range, drawn over the device work that was launched inside it.
pub(crate) const MARKER_PROJECTION: &str = "marker_projection";
/// One launch of a graph, drawn over its device work.
pub(crate) const GRAPH_REPLAY: &str = "graph_replay";
/// Kernels.
pub const KERNEL_DISPATCH: &str = "kernel_dispatch";
/// Copies and fills.
pub const MEMORY_COPY: &str = "memory_copy";
/// Device work in which the device only waits.
pub const BARRIER: &str = "barrier";
pub(crate) const MEMORY_ALLOCATION: &str = "memory_allocation";
pub(crate) const SCRATCH_MEMORY: &str = "scratch_memory";
/// Host slices that stand for a launch where no traced HIP call does.
pub(crate) const SUBMISSION: &str = "submission";
/// PyTorch's operators, under the name that its own profiler gives them.
pub const CPU_OP: &str = "cpu_op";
pub(crate) const THREAD_STATE: &str = "thread_state";
/// Instants on a thread, each with its `stack`, and named after the innermost function.
pub(crate) const CPU_SAMPLE: &str = "cpu_sample";
/// RCCL's collectives, sends and receives, under rocprofv3's name for them.
pub(crate) const RCCL_API: &str = "rccl_api";
/// What the driver says of a GPU: its counters, and the evictions of its queues.
pub(crate) const GPU_METRICS: &str = "gpu_metrics";
/// These two only switch something on: the argument `stack`, and Kokkos's ranges.
pub(crate) const CALL_STACK: &str = "call_stack";
pub(crate) const KOKKOS: &str = "kokkos";
/// What the tracer has to say about the trace itself.
pub(crate) const ROCFETTO: &str = "rocfetto";
/// The name of its slices that cover a pause between two windows.
pub(crate) const PAUSED: &str = "Paused";

/// What the slices of a category are, to reports and analyses.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum CategoryKind {
    /// A call of a runtime.
    Call,
    /// A range or mark that the program made.
    Range,
    Kernel,
    Copy,
    Barrier,
    Other,
}

/// A category that the tool library records.
pub(crate) struct Traced {
    pub(crate) name: &'static str,
    pub(crate) kind: CategoryKind,
    pub(crate) is_on_by_default: bool,
    /// The switch of `rocfetto run` for it, and its help.
    pub(crate) flag: Option<(&'static str, &'static str)>,
}

/// These reach further into a program than the others. A config must name them, so that the `*`
/// in a server's config does not turn them on.
pub(crate) const ONLY_BY_NAME: [&str; 6] = [
    CALL_STACK,
    CPU_SAMPLE,
    CPU_OP,
    KOKKOS,
    RCCL_API,
    GPU_METRICS,
];

/// The flags, the defaults, and the names that a config may use all follow from this.
pub(crate) const TRACED: &[Traced] = &[
    Traced {
        name: HIP_API,
        kind: CategoryKind::Call,
        is_on_by_default: true,
        flag: Some(("hip-trace", "HIP calls [default: yes]")),
    },
    Traced {
        name: HSA_API,
        kind: CategoryKind::Call,
        is_on_by_default: false,
        flag: Some((
            "hsa-trace",
            "HSA calls, less the chatty getters [default: only signal waits, where there is no HIP]",
        )),
    },
    Traced {
        name: MARKER_API,
        kind: CategoryKind::Range,
        is_on_by_default: true,
        flag: Some(("marker-trace", "roctx marks and ranges [default: yes]")),
    },
    Traced {
        name: KERNEL_DISPATCH,
        kind: CategoryKind::Kernel,
        is_on_by_default: true,
        flag: Some(("kernel-trace", "Kernels [default: yes]")),
    },
    Traced {
        name: MEMORY_COPY,
        kind: CategoryKind::Copy,
        is_on_by_default: true,
        flag: Some(("memory-copy-trace", "Copies and fills [default: yes]")),
    },
    Traced {
        name: BARRIER,
        kind: CategoryKind::Barrier,
        is_on_by_default: false,
        flag: Some(("barrier-trace", "Barriers, as device slices")),
    },
    Traced {
        name: MEMORY_ALLOCATION,
        kind: CategoryKind::Other,
        is_on_by_default: true,
        flag: Some((
            "memory-allocation-trace",
            "Allocations, frees and live bytes [default: yes]",
        )),
    },
    Traced {
        name: SCRATCH_MEMORY,
        kind: CategoryKind::Other,
        is_on_by_default: true,
        flag: Some(("scratch-memory-trace", "Scratch memory [default: yes]")),
    },
    Traced {
        name: SUBMISSION,
        kind: CategoryKind::Other,
        is_on_by_default: true,
        flag: None,
    },
    Traced {
        name: CALL_STACK,
        kind: CategoryKind::Other,
        is_on_by_default: false,
        flag: Some((
            "call-stacks",
            "The native and Python stack of each launch, copy, wait and allocation",
        )),
    },
    Traced {
        name: CPU_OP,
        kind: CategoryKind::Other,
        is_on_by_default: false,
        flag: Some((
            "torch-trace",
            "PyTorch's operators and record_function ranges",
        )),
    },
    Traced {
        name: KOKKOS,
        kind: CategoryKind::Other,
        is_on_by_default: false,
        flag: Some(("kokkos-trace", "Kokkos's labels and regions, as ranges")),
    },
    Traced {
        name: RCCL_API,
        kind: CategoryKind::Other,
        is_on_by_default: false,
        flag: Some(("rccl-trace", "RCCL's collectives, sends and receives")),
    },
    Traced {
        name: GPU_METRICS,
        kind: CategoryKind::Other,
        is_on_by_default: false,
        flag: None,
    },
    Traced {
        name: THREAD_STATE,
        kind: CategoryKind::Other,
        is_on_by_default: true,
        flag: Some((
            "thread-states",
            "When the threads that use a GPU ran, were preempted or blocked [default: yes]",
        )),
    },
    Traced {
        name: CPU_SAMPLE,
        kind: CategoryKind::Other,
        is_on_by_default: false,
        flag: None,
    },
];

pub(crate) fn traced_names() -> impl Iterator<Item = &'static str> + Clone {
    TRACED.iter().map(|category| category.name)
}

#[inline]
pub(crate) fn kind_of(name: &str) -> CategoryKind {
    let known = TRACED.iter().find(|category| category.name == name);
    known.map_or(CategoryKind::Other, |category| category.kind)
}

/// Whether such slices are seen from outside the program. They differ in every run of it.
#[inline]
pub(crate) fn is_observed(name: &str) -> bool {
    matches!(name, THREAD_STATE | CPU_SAMPLE | GPU_METRICS)
}
