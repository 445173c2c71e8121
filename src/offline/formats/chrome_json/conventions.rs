//! What the PyTorch profiler calls the things in our vocabulary.

use std::borrow::Cow;

use crate::event::{Unit, argument, category};

/// The category and name of the flows from a launch to its work.
pub(super) const LAUNCH_FLOW: &str = "ac2g";
/// Our own metadata: what a pid or tid stands for, and what a process lost.
pub(super) const TRACK_METADATA: &str = "rocfetto_track";
pub(super) const REPORT_METADATA: &str = "rocfetto_report";
/// PyTorch's tools take any event with a numeric `stream` for device work.
const STREAM_OF_A_CALL: &str = "hip_stream";

/// Theirs and ours. The first match counts; capitals are from before PyTorch 1.13.
const CATEGORIES: [(&str, &str); 11] = [
    ("cuda_runtime", category::HIP_API),
    ("kernel", category::KERNEL_DISPATCH),
    ("gpu_memcpy", category::MEMORY_COPY),
    ("gpu_memset", category::MEMORY_COPY),
    ("user_annotation", category::MARKER_API),
    ("gpu_user_annotation", category::MARKER_PROJECTION),
    ("cuda_driver", category::HIP_API),
    ("Runtime", category::HIP_API),
    ("Kernel", category::KERNEL_DISPATCH),
    ("Memcpy", category::MEMORY_COPY),
    ("Memset", category::MEMORY_COPY),
];

const ARGUMENTS: [(&str, &str); 3] = [
    ("correlation", argument::CORR_ID),
    ("External id", argument::EXTERNAL_ID),
    ("external id", argument::EXTERNAL_ID),
];

/// A counter's category gives its unit.
pub(super) const UNITS: [(&str, Unit); Unit::ALL.len()] = [
    ("count", Unit::Count),
    ("bytes", Unit::Bytes),
    ("nanoseconds", Unit::Nanoseconds),
    ("watts", Unit::Watts),
    ("hertz", Unit::Hertz),
    ("celsius", Unit::Celsius),
    ("percent", Unit::Percent),
];

pub(super) fn our_category(theirs: &str) -> Option<&'static str> {
    let pair = CATEGORIES.iter().find(|pair| pair.0 == theirs);
    pair.map(|pair| pair.1)
}

pub(super) fn their_category<'a>(ours: &'a str, name: &str) -> &'a str {
    if ours == category::MEMORY_COPY && name.starts_with("Memset") {
        return "gpu_memset";
    }
    let pair = CATEGORIES.iter().find(|pair| pair.1 == ours);
    pair.map_or(ours, |pair| pair.0)
}

/// PyTorch's tools tell a copy from a kernel, and its direction, by the start of its name.
pub(super) fn their_name<'a>(ours: &'a str, our_category: &str) -> Cow<'a, str> {
    let is_theirs = ours.starts_with("Memcpy") || ours.starts_with("Memset");
    if our_category != category::MEMORY_COPY || is_theirs {
        return ours.into();
    }
    let kinds = [
        ("HostToDevice", "Memcpy HtoD"),
        ("DeviceToHost", "Memcpy DtoH"),
        ("DeviceToDevice", "Memcpy DtoD"),
        ("HostToHost", "Memcpy HtoH"),
        ("Fill", "Memset"),
    ];
    let kind = kinds.iter().find(|kind| ours.contains(kind.0));
    format!("{}: {ours}", kind.map_or("Memcpy", |kind| kind.1)).into()
}

/// The name from which [`their_name`] made this one, if it did.
pub(super) fn our_name<'a>(theirs: &'a str, our_category: &str) -> Option<&'a str> {
    let (_, ours) = theirs.split_once(": ")?;
    (their_name(ours, our_category) == theirs).then_some(ours)
}

fn may_copy(our_category: &str) -> bool {
    matches!(our_category, category::MEMORY_COPY | category::HIP_API)
}

/// Our key for an argument that has a meaning for us. All of them are whole numbers.
pub(super) fn our_key(theirs: &str, our_category: &str) -> Option<&'static str> {
    match theirs {
        "bytes" if may_copy(our_category) => Some(argument::COPY_BYTES),
        argument::DEVICE => Some(argument::DEVICE),
        argument::STREAM | STREAM_OF_A_CALL => Some(argument::STREAM),
        _ => (ARGUMENTS.iter().find(|pair| pair.0 == theirs)).map(|pair| pair.1),
    }
}

pub(super) fn their_key<'a>(ours: &'a str, our_category: &str, on_device: bool) -> &'a str {
    match ours {
        argument::COPY_BYTES if may_copy(our_category) => "bytes",
        argument::STREAM if !on_device => STREAM_OF_A_CALL,
        _ => (ARGUMENTS.iter().find(|pair| pair.1 == ours)).map_or(ours, |pair| pair.0),
    }
}

/// Whether PyTorch's tools expect a list here, which we keep as text.
pub(super) fn is_list(key: &str) -> bool {
    matches!(
        key,
        "grid" | "block" | "Input Dims" | "Input Strides" | "Input type" | "Concrete Inputs"
    )
}
