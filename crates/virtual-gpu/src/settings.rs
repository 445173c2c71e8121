//! The `VGPU_*` variables, read once, when a process first looks for a GPU.

use crate::fault::Fault;
use std::fmt::Display;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::LazyLock;

pub(crate) struct Settings {
    pub gpus: u32,
    pub kernel_ns: u64,
    pub ns_per_item: u64,
    pub copy_bytes_per_ns: std::num::NonZeroU64,
    pub drift_ppm: i64,
    pub skew_ns: i64,
    pub fault: Fault,
    pub exit_ms: u64,
    pub virtual_memory: bool,
    pub real_time: bool,
    pub debug: bool,
    pub truth: Option<PathBuf>,
    pub collectives: Option<PathBuf>,
    pub device_files: Option<PathBuf>,
    pub throttle_ms: u64,
    pub evict_ms: u64,
}

pub(crate) static SETTINGS: LazyLock<Settings> = LazyLock::new(|| Settings {
    gpus: parsed("VGPU_COUNT", "1"),
    kernel_ns: parsed("VGPU_KERNEL_NS", "2000"),
    ns_per_item: parsed("VGPU_NS_PER_ITEM", "1"),
    copy_bytes_per_ns: parsed("VGPU_COPY_GBPS", "25"),
    drift_ppm: parsed("VGPU_DRIFT_PPM", "40"),
    skew_ns: parsed("VGPU_SKEW_NS", "0"),
    fault: parsed("VGPU_FAULT", "none"),
    exit_ms: parsed("VGPU_EXIT_MS", "20"),
    virtual_memory: parsed::<u32>("VGPU_VIRTUAL_MEMORY", "0") != 0,
    real_time: parsed::<u32>("VGPU_REAL_TIME", "0") != 0,
    debug: parsed::<u32>("VGPU_DEBUG", "0") != 0,
    truth: variable("VGPU_TRUTH").map(PathBuf::from),
    collectives: variable("VGPU_COLLECTIVES").map(PathBuf::from),
    device_files: variable("VGPU_DEVICE_FILES").map(PathBuf::from),
    throttle_ms: parsed("VGPU_THROTTLE_MS", "0"),
    evict_ms: parsed("VGPU_EVICT_MS", "0"),
});

fn variable(name: &str) -> Option<std::ffi::OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

fn parsed<T: FromStr<Err: Display>>(name: &str, default: &str) -> T {
    let value = variable(name).unwrap_or_else(|| default.into());
    let outcome = value.to_string_lossy().parse();
    outcome.unwrap_or_else(|error| crate::fail(format_args!("{name}={}: {error}", value.display())))
}
