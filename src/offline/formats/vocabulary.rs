//! Our names for what several of ROCm's tools call by the runtime's names.

use crate::event::{category, name};

/// Slices on the host that are neither calls nor ranges. It is the PyTorch profiler's name.
pub(super) const HOST_WORK: &str = "cpu_op";

/// A kernel's symbol is that of its descriptor, whose suffix most tools keep.
pub(super) fn kernel_name(theirs: &str) -> &str {
    let mut suffixes = [" [clone .kd]", " (.kd)", ".kd"].into_iter();
    let bare = suffixes.find_map(|suffix| theirs.strip_suffix(suffix));
    bare.unwrap_or(theirs)
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Direction {
    HostToDevice,
    DeviceToHost,
    DeviceToDevice,
    HostToHost,
}

impl Direction {
    /// From a name such as `MEMORY_COPY_HOST_TO_DEVICE` or `MemcpyH2D`.
    pub(super) fn of(name: &str) -> Option<Self> {
        let name = name.replace('_', "").to_ascii_lowercase();
        let spellings = [
            ("hosttodevice", Self::HostToDevice),
            ("h2d", Self::HostToDevice),
            ("devicetohost", Self::DeviceToHost),
            ("d2h", Self::DeviceToHost),
            ("devicetodevice", Self::DeviceToDevice),
            ("d2d", Self::DeviceToDevice),
            ("p2p", Self::DeviceToDevice),
            ("hosttohost", Self::HostToHost),
            ("h2h", Self::HostToHost),
        ];
        let found = spellings.iter().find(|(word, _)| name.ends_with(word));
        found.map(|spelling| spelling.1)
    }

    pub(super) fn names(self) -> name::CopyNames {
        match self {
            Self::HostToDevice => name::HOST_TO_DEVICE,
            Self::DeviceToHost => name::DEVICE_TO_HOST,
            Self::DeviceToDevice => name::DEVICE_TO_DEVICE,
            Self::HostToHost => name::HOST_TO_HOST,
        }
    }
}

/// HIP's own names for copies, such as `CopyHostToDevice2D`, are ours too.
pub(super) fn copy_name(theirs: &str) -> &str {
    match Direction::of(theirs) {
        Some(direction) => direction.names().0,
        None if theirs.starts_with("Memset") => "FillBuffer",
        None if theirs.starts_with("Copy") || theirs.starts_with("Fill") => theirs,
        None if theirs.ends_with("Image") => theirs,
        None => "Copy",
    }
}

/// The category and name of device work, from the kind that HIP or rpd gives it and its own name.
pub(super) fn work<'a>(kind: &'a str, name: &'a str) -> (&'static str, &'a str) {
    const COPIES: [&str; 6] = ["Copy", "COPY", "Memcpy", "Memset", "Fill", "Image"];
    if COPIES.iter().any(|word| kind.contains(word)) {
        let says_direction = Direction::of(name).is_some();
        let name = copy_name(if says_direction { name } else { kind });
        (category::MEMORY_COPY, name)
    } else if kind.contains("Marker") || kind.contains("Barrier") {
        (category::BARRIER, "Barrier")
    } else {
        let name = if name.is_empty() { kind } else { name };
        (category::KERNEL_DISPATCH, kernel_name(name))
    }
}

/// The category of a slice on the host that has only a name to tell it by.
pub(super) fn host_category(name: &str) -> &'static str {
    let is_function_of = |prefix: &str| {
        let rest = name.trim_start_matches('_').strip_prefix(prefix);
        rest.is_some_and(|rest| rest.starts_with(|letter: char| letter.is_ascii_uppercase()))
    };
    if ["hip", "cuda", "cu"].into_iter().any(is_function_of) {
        category::HIP_API
    } else if name.starts_with("hsa_") {
        category::HSA_API
    } else {
        HOST_WORK
    }
}
