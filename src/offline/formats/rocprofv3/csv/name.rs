//! The names of the CSV files of one run, which differ only in their ends.

use std::path::{Path, PathBuf};

/// In the order of reading: agents and processes come before what refers to them.
const TRACE_ENDS: [&str; 12] = [
    "agent_info",
    "regions_trace",
    "hip_api_trace",
    "hsa_api_trace",
    "marker_api_trace",
    "rccl_api_trace",
    "rocdecode_api_trace",
    "rocjpeg_api_trace",
    "kernel_trace",
    "memory_copy_trace",
    "memory_allocation_trace",
    "scratch_memory_trace",
];

/// What the names of a run's other files have in them.
const OTHER_TABLES: [&str; 5] = [
    "_stats",
    "counter_collection",
    "pc_sampling",
    "graph_launch_trace",
    "hip_event_trace",
];

/// The name of a CSV file as rocprofv3 makes it, such as `out/123_kernel_trace.csv`.
pub(crate) struct CsvName<'a> {
    path: &'a Path,
    /// What the files of the run start with.
    prefix: &'a str,
    /// `None` for statistics, counters and the like, whose prefix is then all of the name.
    end: Option<&'static str>,
}

impl<'a> CsvName<'a> {
    pub(crate) fn of(path: &'a Path) -> Option<Self> {
        let name = path.file_name()?.to_str()?;
        let stem = name
            .strip_suffix(".gz")
            .unwrap_or(name)
            .strip_suffix(".csv")?;
        let end = TRACE_ENDS.into_iter().find(|end| stem.ends_with(end));
        let prefix = &stem[..stem.len() - end.map_or(0, str::len)];
        Some(Self { path, prefix, end })
    }

    /// Whether reading this file reads its run.
    pub(crate) fn is_trace(&self) -> bool {
        self.end.is_some()
    }

    /// Whether `other` is read along with this file, or is a table of its run that is not read.
    pub(crate) fn covers(&self, other: &CsvName<'_>) -> bool {
        let is_of_run = match (other.end, other.prefix.strip_prefix(self.prefix)) {
            (Some(_), rest) => rest == Some(""),
            (None, rest) => {
                rest.is_some_and(|rest| OTHER_TABLES.iter().any(|it| rest.contains(it)))
            }
        };
        self.is_trace() && is_of_run && self.folder() == other.folder()
    }

    fn folder(&self) -> Option<PathBuf> {
        std::path::absolute(self.path)
            .ok()?
            .parent()?
            .canonicalize()
            .ok()
    }

    /// rocprofv3 names a run after its process by default.
    pub(super) fn pid(&self) -> Option<u64> {
        self.prefix.strip_suffix('_')?.parse().ok()
    }

    /// The files of the run in the order of reading, with this one among them.
    pub(super) fn run(&self) -> Vec<PathBuf> {
        if !self.is_trace() {
            return vec![self.path.into()];
        }
        let file = |end| {
            if self.end == Some(end) {
                return Some(self.path.into());
            }
            let named = |suffix| {
                self.path
                    .with_file_name(format!("{}{end}{suffix}", self.prefix))
            };
            [".csv", ".csv.gz"]
                .map(named)
                .into_iter()
                .find(|path| path.is_file())
        };
        TRACE_ENDS.into_iter().filter_map(file).collect()
    }
}
