//! Which frames are the user's own, and how a frame is shown where room is short.

use std::borrow::Cow;

use crate::event::frame::FrameText;

/// How the PyTorch profiler names frames that are not the user's own.
const KINETO_LIBRARY_STARTS: [&str; 10] = [
    "<",
    "nn.Module:",
    "torch/",
    "multiprocessing/",
    "concurrent/",
    "asyncio/",
    "threading.py",
    "queue.py",
    "selectors.py",
    "contextlib.py",
];
const LIBRARY_FOLDERS: [&str; 11] = [
    "site-packages/",
    "dist-packages/",
    "/lib/python",
    "/usr/lib",
    "/usr/include/",
    "/include/c++/",
    "/include/hip/",
    "/opt/rocm",
    "/rustc/",
    "/.cargo/",
    "<frozen ",
];
/// Libraries that lie anywhere, as in a conda environment.
const LIBRARY_FILES: [&str; 13] = [
    "[vdso]",
    "ld-linux",
    "libc.",
    "libm.",
    "libstdc++",
    "libgomp",
    "libpython",
    "libamd",
    "libhsa",
    "libhip",
    "libroc",
    "libtorch",
    "libc10",
];

fn is_in_library_folder(path: &str) -> bool {
    LIBRARY_FOLDERS.iter().any(|folder| path.contains(folder))
}

/// For a line of a `stack`.
pub(super) fn is_own(frame: FrameText<'_>) -> bool {
    let name = frame.file_name();
    let is_binary = name.contains(".so") || name.starts_with('[');
    let is_library = is_binary && LIBRARY_FILES.iter().any(|start| name.starts_with(start));
    !is_in_library_folder(frame.file) && !is_library
}

/// For a Python function as the PyTorch profiler names it.
pub(super) fn is_own_in_kineto(name: &str) -> bool {
    !KINETO_LIBRARY_STARTS
        .iter()
        .any(|start| name.starts_with(start))
        && !is_in_library_folder(name)
}

/// Without the folder of a frame's file, which would leave no room for its function.
pub(super) fn short_frame(name: &str) -> Cow<'_, str> {
    let frame = FrameText::parse(name);
    if frame.file.starts_with('/') || frame.line.is_some() {
        let file = frame.file_name();
        return FrameText { file, ..frame }.to_string().into();
    }
    let folder = name.find(".py(").and_then(|file| name[..file].rfind('/'));
    folder.map_or(name, |end| &name[end + 1..]).into()
}
