//! One timed run of the load, under one tracer or none.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use testbed::{Llama, Run};

/// That of the virtual GPU's thread.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Priority {
    /// It runs ahead of all other threads, as a real device waits for no core.
    RealTime,
    Normal,
}

impl Priority {
    /// Real-time where that is allowed, and not declined with `VGPU_REAL_TIME=0`.
    pub(super) fn best() -> Self {
        let priority = libc::sched_param { sched_priority: 1 };
        // SAFETY: the pointer is to a live parameter. Only the calling thread changes, and then ends.
        let probe =
            move || unsafe { libc::sched_setscheduler(0, libc::SCHED_FIFO, &priority) == 0 };
        let is_allowed = std::env::var_os("VGPU_REAL_TIME").is_none_or(|value| value != "0")
            && std::thread::spawn(probe).join().unwrap_or(false);
        if is_allowed {
            Self::RealTime
        } else {
            Self::Normal
        }
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::RealTime => "real-time",
            Self::Normal => "normal priority",
        }
    }
}

/// What benches/hip/load.hip is to do.
#[derive(Clone, Copy)]
pub(super) struct Load {
    pub(super) mode: &'static str,
    pub(super) count: u64,
    pub(super) kernel_ns: u64,
}

impl Load {
    /// The HIP calls and the timed kernels of the load, by its source.
    fn events(self, one_replay_in: u64) -> (u64, u64) {
        let (calls, kernels) = match self.mode {
            "calls" => return (self.count + 1, 0),
            "launches" => (self.count + self.count.div_ceil(200), self.count),
            _ => (
                1003 + 2 * self.count,
                1000 * self.count.div_ceil(one_replay_in),
            ),
        };
        (calls + 4, kernels + 1)
    }
}

/// Times are in nanoseconds.
#[derive(Clone)]
pub(super) struct Measurement {
    pub(super) wall: f64,
    /// From one wait for the device to the next.
    pub(super) median_step: f64,
    pub(super) thread_cpu: f64,
    /// The part of that which went into waits for the device.
    pub(super) wait_cpu: f64,
    /// Until it has caught up with the load.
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

/// One run of llama.cpp.
pub(super) struct Decoding {
    pub(super) tokens_a_second: f64,
    pub(super) bytes_a_kernel: f64,
}

/// What a run has printed and written.
struct Finished {
    stdout: String,
    stderr: String,
    output_bytes: f64,
}

impl Finished {
    /// The number before this word in the tracer's line of counts.
    fn count(&self, noun: &str) -> Option<u64> {
        let line = (self.stderr.lines()).find(|line| line.contains(" host slice"))?;
        line[..line.find(noun)?].rsplit(' ').next()?.parse().ok()
    }

    /// The number on the line that starts with this label.
    fn figure(&self, label: &str) -> Result<f64, String> {
        let number = |line: &str| {
            line.trim()
                .strip_prefix(label)?
                .trim_matches([' ', ','])
                .parse()
                .ok()
        };
        let value = self.stdout.lines().find_map(number);
        value.ok_or_else(|| format!("the load did not print {label}"))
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
    one_replay_in: u64,
}

impl Contender {
    pub(super) fn untraced() -> Self {
        Self {
            name: "untraced".into(),
            launcher: Vec::new(),
            library: None,
            counts_events: false,
            one_replay_in: 1,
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

    /// `words` come before the program.
    pub(super) fn launcher(words: &[&str]) -> Self {
        let command = Path::new(words.first().copied().unwrap_or_default());
        Self {
            name: command
                .file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .into(),
            launcher: words.iter().map(OsString::from).collect(),
            ..Self::untraced()
        }
    }

    pub(super) fn rocfetto(name: &str, command: &Path, flags: &[&str]) -> Self {
        let mut launcher = Self::launcher(&[&["run"], flags, &["--"]].concat()).launcher;
        launcher.insert(0, command.into());
        let one_in = |flag: &&str| flag.strip_prefix("--graph-sample=")?.parse().ok();
        Self {
            name: name.into(),
            launcher,
            library: None,
            counts_events: !flags.contains(&"--start-paused"),
            one_replay_in: flags.iter().find_map(one_in).unwrap_or(1),
        }
    }

    /// Runs a program in `folder`, or else in an empty one. It fails if the tracer has lost events.
    fn run(
        &self,
        program: &[OsString],
        folder: Option<&Path>,
        (kernel_ns, priority): (u64, Priority),
    ) -> Result<Finished, String> {
        let run = Run::new();
        let words = [&self.launcher, program].concat();
        let mut preload = OsString::from(testbed::virtual_gpu());
        let mut command = Command::new(&words[0]);
        if let Some(library) = &self.library {
            preload.extend([" ".as_ref(), library.as_os_str()]);
            command.env("HSA_TOOLS_LIB", library);
        }
        let is_real_time = u8::from(priority == Priority::RealTime);
        let output = (command.args(&words[1..]))
            .current_dir(folder.unwrap_or(run.folder()))
            .env("ROCFETTO_OUTPUT", run.path(testbed::TRACE))
            .env("LD_PRELOAD", preload)
            .env("VGPU_KERNEL_NS", kernel_ns.to_string())
            .env("VGPU_NS_PER_ITEM", "0")
            .env("VGPU_REAL_TIME", is_real_time.to_string())
            .output()
            .map_err(|error| format!("{}: {error}", self.name))?;
        let finished = Finished {
            stdout: String::from_utf8_lossy(&output.stdout).into(),
            stderr: String::from_utf8_lossy(&output.stderr).into(),
            output_bytes: bytes_under(run.folder()) as f64,
        };
        if !output.status.success() || (self.counts_events && finished.count(" lost") != Some(0)) {
            let (name, status) = (&self.name, output.status);
            return Err(format!(
                "{name} failed or lost events ({status}):\n{}",
                finished.stderr
            ));
        }
        Ok(finished)
    }

    pub(super) fn measure(
        &self,
        program: &Path,
        load: Load,
        priority: Priority,
    ) -> Result<Measurement, String> {
        let words = [
            program.into(),
            load.mode.into(),
            load.count.to_string().into(),
        ];
        let cpu_before = children_cpu();
        let before = boottime();
        let run = self.run(&words, None, (load.kernel_ns, priority))?;
        let after = boottime();
        let cpu = children_cpu() - cpu_before;
        if self.counts_events && !self.covers(&run, load) {
            return Err(format!("{} has missed events:\n{}", self.name, run.stderr));
        }
        Ok(Measurement {
            wall: run.figure("wall")?,
            median_step: run.figure("median_step")?,
            thread_cpu: run.figure("thread_cpu")?,
            wait_cpu: run.figure("wait_cpu")?,
            writer_cpu: run.figure("writer_cpu")?,
            process_cpu: cpu - run.figure("cpu_before")?,
            start_up: run.figure("started")? - before,
            exit: after - run.figure("ended")?,
            memory_bytes: run.figure("memory_kib")? * 1024.0,
            output_bytes: run.output_bytes,
        })
    }

    /// Runs a program that prints one figure.
    pub(super) fn figure_of(&self, words: &[OsString], priority: Priority) -> Result<f64, String> {
        self.run(words, None, (100, priority))?.figure("figure")
    }

    /// Has llama.cpp make so many tokens, with kernels of 5 µs.
    pub(super) fn decode(
        &self,
        llama: &Llama,
        tokens: u64,
        priority: Priority,
    ) -> Result<Decoding, String> {
        let options = ["-o", "json", "-p", "0", "-n", &tokens.to_string()].map(OsString::from);
        let words = [&llama.words[..], &options].concat();
        let run = self.run(&words, Some(&llama.folder), (5000, priority))?;
        Ok(Decoding {
            tokens_a_second: run.figure("\"avg_ts\":")?,
            bytes_a_kernel: run.output_bytes / run.count(" kernel").unwrap_or(1) as f64,
        })
    }

    /// The runtime's own allocations and kernels come on top of the load's.
    fn covers(&self, run: &Finished, load: Load) -> bool {
        let (calls, kernels) = load.events(self.one_replay_in);
        // HIP 6.4 drops a few records under any plain tool, which only makes the floor cheaper.
        let kernels = if self.launcher.is_empty() {
            kernels * 8 / 10
        } else {
            kernels
        };
        run.count(" host slice") >= Some(calls) && run.count(" kernel") >= Some(kernels)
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
