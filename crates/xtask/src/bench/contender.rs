//! One timed run of the load, under one tracer or none.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use testbed::Run;

/// Whether the virtual GPU runs ahead of all other threads: where that is allowed, and not declined.
pub(super) static IS_REAL_TIME: LazyLock<bool> = LazyLock::new(|| {
    let priority = libc::sched_param { sched_priority: 1 };
    // SAFETY: the pointer is to a live parameter. Only the calling thread changes, and then ends.
    let probe = move || unsafe { libc::sched_setscheduler(0, libc::SCHED_FIFO, &priority) == 0 };
    std::env::var_os("VGPU_REAL_TIME").is_none_or(|value| value != "0")
        && std::thread::spawn(probe).join().unwrap_or(false)
});

/// What benches/hip/load.hip is to do.
#[derive(Clone, Copy)]
pub(super) struct Load {
    pub(super) mode: &'static str,
    pub(super) count: u64,
}

impl Load {
    /// The HIP calls and the kernels of the load, by its source.
    fn events(self) -> (u64, u64) {
        let (calls, kernels) = match self.mode {
            "calls" => return (self.count + 1, 0),
            "launches" => (self.count + self.count.div_ceil(200), self.count),
            _ => (1003 + 2 * self.count, 1000 * self.count),
        };
        (calls + 4, kernels + 1)
    }
}

/// Times are in nanoseconds.
#[derive(Clone)]
pub(super) struct Measurement {
    pub(super) wall: f64,
    pub(super) thread_cpu: f64,
    /// The part of that which went into waits for the device.
    pub(super) wait_cpu: f64,
    /// Until the end of the load, so it is whole only if the writer kept up.
    pub(super) writer_cpu: f64,
    /// From the start of the load to the end of the last process, a launcher's included.
    pub(super) process_cpu: f64,
    pub(super) start_up: f64,
    pub(super) exit: f64,
    pub(super) memory_bytes: f64,
    pub(super) output_bytes: f64,
}

impl Measurement {
    pub(super) fn memory_mib(&self) -> f64 {
        self.memory_bytes / f64::from(1 << 20)
    }
}

#[derive(Clone)]
pub(super) struct Contender {
    pub(super) name: String,
    /// What comes before the program.
    launcher: Vec<OsString>,
    library: Option<PathBuf>,
    /// Whether it ends with a line of counts that must cover the load.
    counts_events: bool,
}

impl Contender {
    pub(super) fn untraced() -> Self {
        Self {
            name: "untraced".into(),
            launcher: Vec::new(),
            library: None,
            counts_events: false,
        }
    }

    pub(super) fn floor(library: PathBuf) -> Self {
        Self {
            name: "floor".into(),
            counts_events: true,
            ..Self::peer(library)
        }
    }

    pub(super) fn peer(library: PathBuf) -> Self {
        let name = library
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy()
            .into();
        Self {
            name,
            library: Some(library),
            ..Self::untraced()
        }
    }

    pub(super) fn rocfetto(name: &str, command: &Path, flags: &[&str]) -> Self {
        let words = ["run"]
            .iter()
            .chain(flags)
            .chain(&["--"])
            .map(OsString::from);
        let launcher = [command.into()].into_iter().chain(words).collect();
        Self {
            name: name.into(),
            launcher,
            library: None,
            counts_events: !flags.contains(&"--start-paused"),
        }
    }

    pub(super) fn measure(&self, program: &Path, load: Load) -> Result<Measurement, String> {
        let run = Run::new();
        let words: Vec<_> = self
            .launcher
            .iter()
            .map(OsString::as_os_str)
            .chain([program.as_os_str()])
            .collect();
        let mut preload = OsString::from(testbed::virtual_gpu());
        let mut command = Command::new(words[0]);
        if let Some(library) = &self.library {
            preload.extend([" ".as_ref(), library.as_os_str()]);
            command.env("HSA_TOOLS_LIB", library);
        }
        command
            .args(&words[1..])
            .args([load.mode, &load.count.to_string()])
            .current_dir(run.folder());
        command
            .env("LD_PRELOAD", preload)
            .envs([("VGPU_KERNEL_NS", "100"), ("VGPU_NS_PER_ITEM", "0")])
            .env("VGPU_REAL_TIME", if *IS_REAL_TIME { "1" } else { "0" });

        let cpu_before = children_cpu();
        let before = boottime();
        let output = command
            .output()
            .map_err(|error| format!("{}: {error}", self.name))?;
        let after = boottime();
        let cpu = children_cpu() - cpu_before;
        let stdout = String::from_utf8_lossy(&output.stdout);
        let stderr = String::from_utf8_lossy(&output.stderr);
        if !output.status.success() || (self.counts_events && !self.covers(&stderr, load)) {
            return Err(format!(
                "{} failed or lost events ({}):\n{stderr}",
                self.name, output.status
            ));
        }
        let figure = |name: &str| {
            let value = stdout.lines().find_map(|line| {
                line.strip_prefix(name)?
                    .strip_prefix(' ')?
                    .parse::<f64>()
                    .ok()
            });
            value.ok_or_else(|| format!("the load did not print {name}"))
        };
        Ok(Measurement {
            wall: figure("wall")?,
            thread_cpu: figure("thread_cpu")?,
            wait_cpu: figure("wait_cpu")?,
            writer_cpu: figure("writer_cpu")?,
            process_cpu: cpu - figure("cpu_before")?,
            start_up: figure("started")? - before,
            exit: after - figure("ended")?,
            memory_bytes: figure("memory_kib")? * 1024.0,
            output_bytes: bytes_under(run.folder()) as f64,
        })
    }

    /// The runtime's own allocations and kernels come on top of the load's.
    fn covers(&self, stderr: &str, load: Load) -> bool {
        let count = |noun: &str| {
            let line = stderr.lines().find(|line| line.contains(" host slice"))?;
            line[..line.find(noun)?]
                .rsplit(' ')
                .next()?
                .parse::<u64>()
                .ok()
        };
        let (calls, kernels) = load.events();
        // HIP 6.4 drops a few records under any plain tool, which only makes the floor cheaper.
        let kernels = if self.launcher.is_empty() {
            kernels * 8 / 10
        } else {
            kernels
        };
        count(" host slice") >= Some(calls)
            && count(" kernel") >= Some(kernels)
            && count(" lost") == Some(0)
    }
}

fn bytes_under(path: &Path) -> u64 {
    match std::fs::read_dir(path) {
        Ok(entries) => entries
            .flatten()
            .map(|entry| bytes_under(&entry.path()))
            .sum(),
        Err(_) => path.metadata().map_or(0, |file| file.len()),
    }
}

fn boottime() -> f64 {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: the pointer is to a live timespec.
    unsafe { libc::clock_gettime(libc::CLOCK_BOOTTIME, &mut time) };
    time.tv_sec as f64 * 1e9 + time.tv_nsec as f64
}

fn children_cpu() -> f64 {
    // SAFETY: all zeros is a valid rusage.
    let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
    // SAFETY: the pointer is to a live rusage.
    unsafe { libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage) };
    [usage.ru_utime, usage.ru_stime]
        .iter()
        .map(|time| time.tv_sec as f64 * 1e9 + time.tv_usec as f64 * 1e3)
        .sum()
}
