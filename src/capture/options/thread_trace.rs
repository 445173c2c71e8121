//! The options of thread trace. Their names and defaults are rocprofv3's.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use regex_lite::Regex;

use super::units::{Numbers, parse_size};
use super::{RunOptions, Setting, Takes, setting};

const BUFFER_BYTES: RangeInclusive<u64> = 1 << 20..=2 << 30;
/// The hardware takes the buffer's address and size in pages.
pub(crate) const GPU_PAGE_BYTES: u32 = 4096;

#[derive(Clone, Debug)]
pub(crate) struct ThreadTrace {
    around_kernels: bool,
    /// One capture for as long as the tracer records, in place of one for each chosen kernel.
    pub(crate) whole_device: bool,
    pub(crate) target_cu: u32,
    pub(crate) simd_select: Option<u32>,
    pub(crate) engine_mask: u32,
    pub(crate) buffer_bytes: u32,
    gpus: Option<Numbers>,
    include: Option<Regex>,
    exclude: Option<Regex>,
    iterations: Numbers,
    pub(crate) folder: PathBuf,
}

impl Default for ThreadTrace {
    fn default() -> Self {
        Self {
            around_kernels: false,
            whole_device: false,
            target_cu: 1,
            simd_select: None,
            engine_mask: 1,
            buffer_bytes: 96 << 20,
            gpus: None,
            include: None,
            exclude: None,
            iterations: Numbers::only(1),
            folder: "rocfetto.att".into(),
        }
    }
}

impl ThreadTrace {
    pub(crate) fn is_on(&self) -> bool {
        self.around_kernels || self.whole_device
    }

    pub(crate) fn put_beside(&mut self, trace: &Path) {
        self.folder = trace.with_added_extension("att");
    }

    pub(crate) fn chooses_gpu(&self, gpu: u16) -> bool {
        (self.gpus.as_ref()).is_none_or(|gpus| gpus.contains(gpu.into()))
    }

    pub(crate) fn chooses_kernel(&self, name: &str) -> bool {
        let matches = |pattern: &Regex| pattern.is_match(name);
        // The runtime's own kernels for copies and fills are rarely what anyone is after.
        let by_default = !name.starts_with("__amd_rocclr_");
        self.include.as_ref().map_or(by_default, matches)
            && !self.exclude.as_ref().is_some_and(matches)
    }

    /// A kernel's first launch is 1.
    pub(crate) fn chooses_iteration(&self, iteration: u64) -> bool {
        self.iterations.contains(iteration)
    }
}

fn number_in(text: &str, allowed: RangeInclusive<u32>) -> Result<u32, String> {
    let number = match text.strip_prefix("0x") {
        Some(digits) => u32::from_str_radix(digits, 16),
        None => text.parse(),
    };
    let least = allowed.start();
    let most = allowed.end();
    (number.ok().filter(|number| allowed.contains(number)))
        .ok_or_else(|| format!("expected a number from {least} to {most} ({most:#x})"))
}

fn pattern(text: &str) -> Result<Option<Regex>, String> {
    Regex::new(text)
        .map(Some)
        .map_err(|error| format!("expected a regular expression: {error}"))
}

fn set_buffer(options: &mut RunOptions, text: &str) -> Result<(), String> {
    let bytes = match text.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).unwrap_or(0),
        None => parse_size(text, 1)?,
    };
    if !BUFFER_BYTES.contains(&bytes) {
        return Err("expected a size from 1MiB to 2GiB".into());
    }
    options.thread_trace.buffer_bytes = (bytes as u32).next_multiple_of(GPU_PAGE_BYTES);
    Ok(())
}

pub(super) const SETTINGS: &[Setting] = &[
    setting(
        "att",
        "Capture the instructions of chosen kernels, for ROCprof Compute Viewer; not yet run on hardware",
        Takes::Switch(|options, on| options.thread_trace.around_kernels = on),
    ),
    setting(
        "att-device",
        "Capture all that the GPU does while the tracer records, in place of chosen kernels",
        Takes::Switch(|options, on| options.thread_trace.whole_device = on),
    ),
    setting(
        "att-target-cu",
        "The compute unit to follow in each shader engine, or the WGP from gfx10 on [default: 1]",
        Takes::Text("N", |options, text| {
            number_in(text, 0..=15).map(|unit| options.thread_trace.target_cu = unit)
        }),
    ),
    setting(
        "att-simd-select",
        "A mask of SIMDs on gfx9 [default: 0xF], one SIMD's number from gfx10 on [default: 0]",
        Takes::Text("N", |options, text| {
            number_in(text, 0..=15).map(|simds| options.thread_trace.simd_select = Some(simds))
        }),
    ),
    setting(
        "att-shader-engine-mask",
        "The shader engines to capture [default: 0x1]",
        Takes::Text("MASK", |options, text| {
            number_in(text, 1..=u32::MAX).map(|mask| options.thread_trace.engine_mask = mask)
        }),
    ),
    setting(
        "att-buffer-size",
        "Device memory for one capture, which its engines share [default: 96MiB]",
        Takes::Text("SIZE", set_buffer),
    ),
    setting(
        "att-gpu-index",
        "The GPUs to capture, by their numbers in the trace [default: all]",
        Takes::Text("LIST", |options, text| {
            Numbers::parse(text, 0).map(|gpus| options.thread_trace.gpus = Some(gpus))
        }),
    ),
    setting(
        "kernel-include-regex",
        "Capture only kernels whose demangled name has a match",
        Takes::Text("REGEX", |options, text| {
            pattern(text).map(|pattern| options.thread_trace.include = pattern)
        }),
    ),
    setting(
        "kernel-exclude-regex",
        "Do not capture kernels whose demangled name has a match",
        Takes::Text("REGEX", |options, text| {
            pattern(text).map(|pattern| options.thread_trace.exclude = pattern)
        }),
    ),
    setting(
        "kernel-iteration-range",
        "Which launches of each kernel to capture, such as 1,4-6 [default: 1]",
        Takes::Text("LIST", |options, text| {
            Numbers::parse(text, 1).map(|list| options.thread_trace.iterations = list)
        }),
    ),
];

#[cfg(test)]
mod tests {
    use super::*;

    fn read(variable: &str, value: &str) -> Result<ThreadTrace, String> {
        RunOptions::read(|name| {
            (name.strip_prefix("ROCFETTO_") == Some(variable)).then(|| value.into())
        })
        .map(|options| options.thread_trace)
        .map_err(|refusal| refusal.reason)
    }

    #[test]
    fn values_are_read_as_rocprofv3_writes_them() {
        let buffer = |text| read("ATT_BUFFER_SIZE", text).unwrap().buffer_bytes;
        assert_eq!(buffer("0x6000000"), 96 << 20);
        assert_eq!(buffer("1048577"), (1 << 20) + 4096);
        let options = read("KERNEL_ITERATION_RANGE", "[1, [4-5]]").unwrap();
        let chosen = (0..9).filter(|&iteration| options.chooses_iteration(iteration));
        assert_eq!(chosen.collect::<Vec<_>>(), [1, 4, 5]);
    }

    #[test]
    fn what_the_hardware_cannot_do_is_refused() {
        for (variable, value, reason) in [
            ("ATT_TARGET_CU", "16", "0 to 15"),
            ("ATT_SIMD_SELECT", "0x10", "0 to 15"),
            ("ATT_SHADER_ENGINE_MASK", "0", "from 1"),
            ("ATT_BUFFER_SIZE", "4096", "1MiB to 2GiB"),
            ("ATT_BUFFER_SIZE", "3GiB", "1MiB to 2GiB"),
            ("KERNEL_INCLUDE_REGEX", "(", "regular expression"),
            ("KERNEL_ITERATION_RANGE", "0", "from 1"),
            ("KERNEL_ITERATION_RANGE", "5-2", "from 1"),
        ] {
            let refusal = read(variable, value).unwrap_err();
            assert!(refusal.contains(reason), "{variable}={value}: {refusal}");
        }
    }
}
