//! The variables of omnitrace's roctracer backend, also under its later name, rocprof-sys.

use super::content::{patterns, set};
use super::{DeviceSource, Lookup, RunOptions, parse_switch};
use crate::event::category;

const PREFIXES: [&str; 2] = ["ROCPROFSYS_", "OMNITRACE_"];
const DEVICE_WORK: &[&str] = &[category::KERNEL_DISPATCH, category::MEMORY_COPY];

type Switch = (&'static str, fn(&mut RunOptions, bool));

const SWITCHES: &[Switch] = &[
    ("ROCTRACER_HIP_API", |options, on| {
        set(options, &[category::HIP_API], on)
    }),
    ("ROCTRACER_HIP_ACTIVITY", |options, on| {
        set(options, DEVICE_WORK, on)
    }),
    ("ROCTRACER_HSA_API", |options, on| {
        set(options, &[category::HSA_API], on)
    }),
    ("ROCTRACER_HSA_ACTIVITY", |options, on| {
        if on {
            set(options, DEVICE_WORK, true);
            options.content.device_source = Some(DeviceSource::Hsa);
        }
    }),
    ("ROCTRACER_DISCARD_BARRIERS", |options, on| {
        set(options, &[category::BARRIER], !on)
    }),
    ("USE_ROCTX", |options, on| {
        set(options, &[category::MARKER_API], on)
    }),
    ("USE_ROCTRACER_CLOCK_SKEW", |options, on| {
        options.content.correct_skew = on
    }),
    ("PERFETTO_ROCTRACER_PER_STREAM", |options, on| {
        options.content.group_by_queue = !on
    }),
    ("ROCM_GROUP_BY_QUEUE", |options, on| {
        options.content.group_by_queue = on
    }),
    ("ROCTRACER_HIP_API_BACKTRACE", |options, on| {
        set(options, &[category::CALL_STACK], on)
    }),
];

/// They may be meant for that tool, so a bad value stops nothing.
pub(super) fn apply(options: &mut RunOptions, lookup: Lookup) {
    let find = |suffix: &str| {
        PREFIXES.iter().find_map(|prefix| {
            let name = format!("{prefix}{suffix}");
            let value = lookup(&name)?.to_string_lossy().trim().to_owned();
            (!value.is_empty()).then_some((name, value))
        })
    };
    for (suffix, apply) in SWITCHES {
        let Some((name, value)) = find(suffix) else {
            continue;
        };
        match parse_switch(&value) {
            Ok(on) => apply(options, on),
            Err(reason) => (options.warnings).push(format!("{name}={value} is ignored: {reason}")),
        }
    }
    if let Some((_, functions)) = find("ROCTRACER_HSA_API_TYPES") {
        options.content.include_api = patterns(&format!("hip*,{}", functions.replace(';', ",")));
    }
}
