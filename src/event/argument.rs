//! The names of the arguments that the analyses read.

/// On a launch and its work: their [`CorrelationId`](crate::CorrelationId).
pub const CORR_ID: &str = "corr_id";
/// See [`Tracer::external_id`](crate::Tracer::external_id).
pub const EXTERNAL_ID: &str = "external_id";
/// On a copy: its size.
pub const COPY_BYTES: &str = "copy_bytes";
/// On device work, and on a wait: the device's number.
pub const DEVICE: &str = "device";
/// On device work, and on a wait: the queue's number.
pub const QUEUE: &str = "queue";
/// On a call and its work: the stream's number.
pub const STREAM: &str = "stream";
/// On a call that marks an event or waits for one: the event's handle.
pub const EVENT: &str = "event";
/// On a graph's launch, its work and the slice over that work: the executable graph's number.
pub const GRAPH_ID: &str = "graph_id";
/// On a graph's work: its node's number, from 0.
pub const GRAPH_NODE: &str = "graph_node";
/// On a graph's work, the ranges that were open at its capture: one a line, the outermost first.
pub const GRAPH_LAYER: &str = "graph_layer";
/// True on a call whose work went into a graph, and did not run.
pub(crate) const CAPTURED: &str = "captured";
/// True on a graph's launch whose work is not in the trace, because replays are sampled.
pub(crate) const UNTIMED: &str = "untimed";
/// On a call, its work and a CPU sample: a frame a line, the innermost first.
pub const STACK: &str = "stack";
/// On a thread's state, the thread.
pub(crate) const TID: &str = "tid";
/// True on a thread's state whose length is known, but not just when it was.
pub(crate) const ESTIMATED: &str = "estimated";
/// True on a slice that had not ended when the trace did.
pub const UNFINISHED: &str = "unfinished";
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
/// On a call that failed, the name of its error. Such a call launched nothing and waited for nothing.
pub const ERROR: &str = "error";
/// On a host slice that waited for device work, unless its name says so: `device`, `queue`, `stream`
/// or `event`, and the arguments of those names say which; or `work`, for that which it launched.
pub const WAITS_FOR: &str = "waits_for";
/// True on a host slice that marked its `event` on its `stream`, unless its name says so.
pub const MARKS_EVENT: &str = "marks_event";
/// On an operation of RCCL and on its kernel: `AllReduce` and so on. A kernel that carries several
/// kinds has them all, with [`KIND_SEPARATOR`] between.
pub(crate) const COLLECTIVE: &str = "collective";
pub(crate) const KIND_SEPARATOR: char = '+';
pub(crate) const COLLECTIVE_BYTES: &str = "collective_bytes";
pub(crate) const DATATYPE: &str = "datatype";
/// RCCL's hash of it, which is the same on all its ranks.
pub(crate) const COMMUNICATOR: &str = "communicator";
pub(crate) const COMMUNICATOR_RANK: &str = "communicator_rank";
pub(crate) const RANKS: &str = "ranks";
/// It counts for each communicator and kind, and for a send or receive also for each peer.
pub(crate) const SEQUENCE: &str = "sequence";
pub(crate) const PEER: &str = "peer";
/// On a kernel that carries several operations: how many.
pub(crate) const OPERATIONS: &str = "operations";
/// True on an operation that is not the first of its kernel.
pub(crate) const SHARES_KERNEL: &str = "shares_kernel";
