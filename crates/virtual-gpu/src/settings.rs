//! The `VGPU_*` variables, read once, when a process first looks for a GPU.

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
    pub exit_ms: u64,
    pub virtual_memory: bool,
    pub real_time: bool,
    pub debug: bool,
    pub truth: Option<PathBuf>,
}

pub(crate) static SETTINGS: LazyLock<Settings> = LazyLock::new(|| Settings {
    gpus: number("VGPU_COUNT", "1"),
    kernel_ns: number("VGPU_KERNEL_NS", "2000"),
    ns_per_item: number("VGPU_NS_PER_ITEM", "1"),
    copy_bytes_per_ns: number("VGPU_COPY_GBPS", "25"),
    drift_ppm: number("VGPU_DRIFT_PPM", "40"),
    skew_ns: number("VGPU_SKEW_NS", "0"),
    exit_ms: number("VGPU_EXIT_MS", "20"),
    virtual_memory: number::<u32>("VGPU_VIRTUAL_MEMORY", "0") != 0,
    real_time: number::<u32>("VGPU_REAL_TIME", "0") != 0,
    debug: number::<u32>("VGPU_DEBUG", "0") != 0,
    truth: variable("VGPU_TRUTH").map(PathBuf::from),
});

fn variable(name: &str) -> Option<std::ffi::OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

fn number<T: FromStr<Err = std::num::ParseIntError>>(name: &str, default: &str) -> T {
    let value = variable(name).unwrap_or_else(|| default.into());
    let parsed = value.to_string_lossy().parse();
    parsed.unwrap_or_else(|error| crate::fail(format_args!("{name}={}: {error}", value.display())))
}
