//! The names of slices and tracks that the hooks, the readers and the analyses must agree on.

/// Counters of bytes.
pub(crate) const GPU_MEMORY: &str = "Allocated memory";
pub(crate) const HOST_MEMORY: &str = "Allocated host memory";
pub(crate) const SCRATCH_MEMORY: &str = "Scratch memory";

/// The name of a copy, and that of the track of those that have no stream.
pub(crate) type CopyNames = (&'static str, &'static str);
pub(crate) const HOST_TO_HOST: CopyNames = ("CopyHostToHost", "Copies on the host");
pub(crate) const HOST_TO_DEVICE: CopyNames = ("CopyHostToDevice", "Copies from the host");
pub(crate) const DEVICE_TO_HOST: CopyNames = ("CopyDeviceToHost", "Copies to the host");
pub(crate) const DEVICE_TO_DEVICE: CopyNames = ("CopyDeviceToDevice", "Copies between devices");
pub(crate) const FILL: &str = "FillBuffer";
/// A copy whose direction is not known.
pub(crate) const COPY: &str = "Copy";

/// The states of a thread. It is runnable from a wake-up until it gets a core.
pub(crate) const RUNNING: &str = "Running";
pub(crate) const PREEMPTED: &str = "Preempted";
pub(crate) const RUNNABLE: &str = "Runnable";
pub(crate) const BLOCKED: &str = "Blocked";
/// The state of a process whose cgroup has used up its CPU quota.
pub(crate) const THROTTLED: &str = "Throttled";

/// The time for which the driver has taken a process's queues off a GPU.
pub(crate) const EVICTED: &str = "Queues evicted";

pub(crate) const SEND: &str = "Send";
pub(crate) const RECV: &str = "Recv";

/// The text before the number in `step 12` or `ProfilerStep#3`, but not in `fp16`.
pub(crate) fn stem(name: &str) -> Option<&str> {
    let stem = name.trim_end_matches(|letter: char| letter.is_ascii_digit());
    (stem.len() < name.len() && !stem.ends_with(char::is_alphabetic)).then_some(stem)
}
