//! What is traced, and how it is shown.

use std::num::NonZeroU32;
use std::ops::RangeInclusive;

use super::{RunOptions, Setting, Takes, parse_switch, setting};
use crate::config::TraceConfig;
use crate::event::category::{self, TRACED};
use crate::tracer::{Filter, glob_matches};

/// How often something may be sampled. A rate of 1 means yes, as it does for every switch.
struct Rates {
    category: &'static str,
    default_hertz: u32,
    allowed: RangeInclusive<u32>,
}

const CPU_SAMPLING: Rates = Rates {
    category: category::CPU_SAMPLE,
    default_hertz: 100,
    allowed: 2..=10_000,
};
/// A reading is a round trip to the GPU's firmware.
const GPU_METRICS: Rates = Rates {
    category: category::GPU_METRICS,
    default_hertz: 10,
    allowed: 2..=100,
};

impl Rates {
    /// Turns the category on or off, and gives its rate.
    fn set(&self, options: &mut RunOptions, text: &str) -> Result<Option<u32>, String> {
        let hertz = match parse_switch(text) {
            Ok(on) => on.then_some(self.default_hertz),
            Err(_) => {
                let hertz = text.parse().ok().filter(|it| self.allowed.contains(it));
                let (least, most) = (self.allowed.start(), self.allowed.end());
                Some(hertz.ok_or(format!(
                    "expected yes, no, or from {least} to {most} samples a second"
                ))?)
            }
        };
        set(options, &[self.category], hertz.is_some());
        Ok(hertz)
    }

    fn hertz(&self, categories: &Filter, given: Option<u32>) -> Option<u32> {
        let is_on = categories.admits(self.category);
        is_on.then(|| given.unwrap_or(self.default_hertz))
    }
}

fn off_by_default() -> impl Iterator<Item = &'static str> {
    let off = TRACED.iter().filter(|category| !category.is_on_by_default);
    off.map(|category| category.name)
}

/// Turns on or off RCCL and all that is on by default and has a flag, as `--runtime-trace` does.
pub(super) fn set_runtime(options: &mut RunOptions, on: bool) {
    options.content.signal_waits &= on;
    set(options, &[category::RCCL_API], on);
    for category in TRACED {
        if category.is_on_by_default && category.flag.is_some() {
            set(options, &[category.name], on);
        }
    }
}

/// Where the times of kernels and copies come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DeviceSource {
    /// HIP's activity records.
    Hip,
    /// Our completion handlers on HSA's queues and copies.
    Hsa,
}

/// One of HSA's tables of functions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum HsaPart {
    Core,
    Amd,
    Image,
}

impl HsaPart {
    fn of(function: &str) -> Option<Self> {
        Some(match function.strip_prefix("hsa_")?.split_once('_') {
            Some(("amd", _)) => Self::Amd,
            Some(("ext", _)) => Self::Image,
            _ => Self::Core,
        })
    }

    /// Asking for one part does not bring the others with it.
    pub(super) fn set(self, options: &mut RunOptions, on: bool) {
        if on && !options.content.categories.admits(category::HSA_API) {
            set(options, &[category::HSA_API], true);
            options.content.untraced_hsa = vec![Self::Core, Self::Amd, Self::Image];
        }
        options.content.untraced_hsa.retain(|part| *part != self);
        options.content.untraced_hsa.extend((!on).then_some(self));
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Content {
    pub(crate) categories: Filter,
    /// `None` picks HIP's records if HIP is loaded.
    pub(crate) device_source: Option<DeviceSource>,
    /// Patterns for HIP and HSA functions. With any to include, only those are traced.
    pub(crate) include_api: Vec<String>,
    pub(crate) exclude_api: Vec<String>,
    untraced_hsa: Vec<HsaPart>,
    /// Whether a program without HIP has its signal waits traced, though `hsa_api` is off.
    pub(crate) signal_waits: bool,
    /// The two calls that the compiler puts around each `<<<>>>`.
    pub(crate) call_configuration: bool,
    pub(crate) group_by_queue: bool,
    /// One replay in this many of each graph is timed.
    pub(crate) graph_sample: NonZeroU32,
    /// These two are set if the option was given, and not just the category.
    pub(crate) sample_hertz: Option<u32>,
    pub(crate) metrics_hertz: Option<u32>,
    pub(crate) mangled_kernels: bool,
    pub(crate) truncate_kernels: bool,
    pub(crate) correct_skew: bool,
}

impl Default for Content {
    fn default() -> Self {
        Self {
            categories: Filter {
                enabled: Vec::new(),
                disabled: off_by_default().map(String::from).collect(),
            },
            device_source: None,
            include_api: Vec::new(),
            exclude_api: Vec::new(),
            untraced_hsa: Vec::new(),
            signal_waits: true,
            call_configuration: false,
            group_by_queue: false,
            graph_sample: NonZeroU32::MIN,
            sample_hertz: None,
            metrics_hertz: None,
            mangled_kernels: false,
            truncate_kernels: false,
            correct_skew: true,
        }
    }
}

impl Content {
    /// Whether to trace a HIP or HSA function. A pattern that names it beats `by_default`.
    pub(crate) fn traces_function(&self, name: &str, by_default: bool) -> bool {
        let matches =
            |patterns: &[String]| patterns.iter().any(|pattern| glob_matches(pattern, name));
        !matches(&self.exclude_api)
            && HsaPart::of(name).is_none_or(|part| !self.untraced_hsa.contains(&part))
            && if self.include_api.is_empty() {
                by_default
            } else {
                matches(&self.include_api)
            }
    }

    /// How often each watched thread is sampled, if at all.
    pub(crate) fn samples_a_second(&self) -> Option<u32> {
        CPU_SAMPLING.hertz(&self.categories, self.sample_hertz)
    }

    /// How often the metrics of each GPU in use are read, if at all.
    pub(crate) fn readings_a_second(&self) -> Option<u32> {
        GPU_METRICS.hertz(&self.categories, self.metrics_hertz)
    }

    /// Whether a launcher has any reason to watch the threads.
    pub(crate) fn watches_threads(&self) -> bool {
        self.categories.admits(category::THREAD_STATE) || self.samples_a_second().is_some()
    }

    /// What is off by default stays so unless the config enables it.
    pub(super) fn take_categories(&mut self, config: &TraceConfig) {
        if config.categories.is_empty() {
            return;
        }
        let mut filter = Filter::default();
        config.add_rules_to(&mut filter);
        for name in off_by_default() {
            let enables = |pattern: &String| match category::ONLY_BY_NAME.contains(&name) {
                true => pattern == name,
                false => glob_matches(pattern, name),
            };
            if !filter.enabled.iter().any(enables) {
                filter.disabled.push(name.into());
            }
        }
        // They stand in for HIP's calls. A config's `hsa_api` means all of HSA's.
        self.signal_waits = filter.admits(category::HIP_API);
        self.categories = filter;
    }
}

pub(super) fn set(options: &mut RunOptions, categories: &[&str], on: bool) {
    if categories.contains(&category::HSA_API) {
        options.content.signal_waits = on;
    }
    let Filter { enabled, disabled } = &mut options.content.categories;
    let (add_to, remove_from) = if on {
        (enabled, disabled)
    } else {
        (disabled, enabled)
    };
    remove_from.retain(|entry| !categories.contains(&entry.as_str()));
    add_to.extend(categories.iter().map(ToString::to_string));
}

pub(super) fn patterns(list: &str) -> Vec<String> {
    list.split([',', ' '])
        .filter(|pattern| !pattern.is_empty())
        .map(str::to_owned)
        .collect()
}

/// It comes before the flags of single categories, so that those beat it.
pub(super) const SYS_TRACE: &[Setting] = &[setting(
    "sys-trace",
    "All calls and work, also RCCL, HSA calls and the calls around each <<<>>>",
    Takes::Switch(|options, on| {
        if on {
            set_runtime(options, true);
        }
        set(options, &[category::HSA_API], on);
        options.content.call_configuration = on;
    }),
)
.short('s')];

/// A switch for each category that has a flag.
pub(super) const CATEGORY_SETTINGS: &[Setting] = {
    const ALL: ([Setting; TRACED.len()], usize) = {
        let mut settings = [const { setting("", "", Takes::Category("")) }; TRACED.len()];
        let mut count = 0;
        let mut rest = TRACED;
        while let [category, later @ ..] = rest {
            if let Some((flag, help)) = category.flag {
                settings[count] = setting(flag, help, Takes::Category(category.name));
                count += 1;
            }
            rest = later;
        }
        (settings, count)
    };
    ALL.0.split_at(ALL.1).0
};

pub(super) const SETTINGS: &[Setting] = &[
    setting(
        "cpu-sampling",
        "Sample the stacks of the threads that use a GPU, 100 times a second or HZ times",
        Takes::SwitchOrText("HZ", |options, text| {
            options.content.sample_hertz = CPU_SAMPLING.set(options, text)?;
            Ok(())
        }),
    ),
    setting(
        "gpu-metrics",
        "Power, clocks, temperature and throttling of the GPUs in use, 10 times a second or HZ times",
        Takes::SwitchOrText("HZ", |options, text| {
            options.content.metrics_hertz = GPU_METRICS.set(options, text)?;
            Ok(())
        }),
    ),
    setting(
        "hip-compiler-trace",
        "The two __hip*CallConfiguration calls around each <<<>>>",
        Takes::Switch(|options, on| options.content.call_configuration = on),
    ),
    setting(
        "include-api",
        "Only these HIP and HSA functions, such as 'hipMemcpy*,hipLaunchKernel'",
        Takes::Text("PATTERNS", |options, list| {
            options.content.include_api = patterns(list);
            Ok(())
        }),
    ),
    setting(
        "exclude-api",
        "Not these HIP and HSA functions, such as 'hipGet*'",
        Takes::Text("PATTERNS", |options, list| {
            options.content.exclude_api = patterns(list);
            Ok(())
        }),
    ),
    setting(
        "device-source",
        "Who times kernels and copies: HIP, or our handlers on HSA's queues, which see any runtime [default: auto, which is hip where HIP is loaded]",
        Takes::Text("auto|hip|hsa", |options, source| {
            options.content.device_source = match source.to_ascii_lowercase().as_str() {
                "auto" => None,
                "hip" => Some(DeviceSource::Hip),
                "hsa" => Some(DeviceSource::Hsa),
                _ => return Err("expected auto, hip or hsa".into()),
            };
            Ok(())
        }),
    ),
    setting(
        "graph-sample",
        "Time one replay in N of each graph. The others keep only their hipGraphLaunch [default: 1]",
        Takes::Text("N", |options, text| {
            options.content.graph_sample =
                text.parse().map_err(|_| "expected a number above zero")?;
            Ok(())
        }),
    ),
    setting(
        "group-by-queue",
        "A device track for each queue, not each HIP stream",
        Takes::Switch(|options, on| options.content.group_by_queue = on),
    ),
    setting(
        "mangled-kernels",
        "Do not demangle kernel names",
        Takes::Switch(|options, on| options.content.mangled_kernels = on),
    )
    .short('M'),
    setting(
        "truncate-kernels",
        "Kernel names without namespaces, templates and parameters",
        Takes::Switch(|options, on| options.content.truncate_kernels = on),
    )
    .short('T'),
    setting(
        "correct-skew",
        "Shift device times that break causality [default: yes]",
        Takes::Switch(|options, on| options.content.correct_skew = on),
    ),
];
