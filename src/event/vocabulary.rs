//! The categories and argument names that carry meaning. docs/trace.md describes them for users.

pub(crate) mod category {
    pub(crate) const HIP_API: &str = "hip_api";
    pub(crate) const HSA_API: &str = "hsa_api";
    pub(crate) const MARKER_API: &str = "marker_api";
    /// A marker range, drawn over the device work that was launched inside it.
    pub(crate) const MARKER_PROJECTION: &str = "marker_projection";
    pub(crate) const KERNEL_DISPATCH: &str = "kernel_dispatch";
    pub(crate) const MEMORY_COPY: &str = "memory_copy";
    pub(crate) const BARRIER: &str = "barrier";
    pub(crate) const MEMORY_ALLOCATION: &str = "memory_allocation";
    pub(crate) const SCRATCH_MEMORY: &str = "scratch_memory";
    /// Host slices that stand for a launch where no traced HIP call does.
    pub(crate) const SUBMISSION: &str = "submission";
    /// What the tracer has to say about the trace itself.
    pub(crate) const ROCFETTO: &str = "rocfetto";
}

pub(crate) mod argument {
    pub(crate) const CORR_ID: &str = "corr_id";
    pub(crate) const EXTERNAL_ID: &str = "external_id";
    pub(crate) const COPY_BYTES: &str = "copy_bytes";
    pub(crate) const DEVICE: &str = "device";
    pub(crate) const QUEUE: &str = "queue";
    pub(crate) const STREAM: &str = "stream";
    /// True on a slice that had not ended when the trace did.
    pub(crate) const UNFINISHED: &str = "unfinished";
    /// How far one slice alone was moved to start after its launch.
    pub(crate) const CLAMPED_NS: &str = "clamped_ns";
    /// On `memory_allocation` and `scratch_memory` slices.
    pub(crate) const ADDRESS: &str = "address";
    /// In place of the address, for virtual memory.
    pub(crate) const HANDLE: &str = "handle";
    pub(crate) const AGENT: &str = "agent";
    pub(crate) const SIZE: &str = "size";
    pub(crate) const FAILED: &str = "failed";
    /// An `hsa_status_t`.
    pub(crate) const STATUS: &str = "status";
}
