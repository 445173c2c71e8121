//! The virtual GPU's own log of what it ran.

use crate::OrFail;
use std::path::Path;

/// The slices of [`Truth::program_kernels`], as [`Perfetto::count`](crate::Perfetto::count) takes
/// them.
pub const PROGRAM_KERNELS: &str =
    "slice WHERE category = 'kernel_dispatch' AND name NOT GLOB '__amd_*' AND name NOT GLOB '(*'";

/// One kernel or copy. Times are nanoseconds of `CLOCK_BOOTTIME`, signed like Perfetto's.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Work {
    /// The process that submitted it.
    pub pid: u32,
    /// The GPU, counted from 0.
    pub gpu: u32,
    /// The driver's id of the queue.
    pub queue: u32,
    /// For a kernel exactly what the device stamped, less any skew.
    pub start: i64,
    /// For a copy the times bracket only the movement of data, so the runtime's are wider.
    pub end: i64,
    /// A kernel's work-items, or a copy's bytes.
    pub amount: u64,
    /// A kernel's mangled name with `.kd` at its end. Empty for copies and ROCr's own kernels.
    pub symbol: String,
}

impl Work {
    /// How long it took, in nanoseconds.
    pub fn duration(&self) -> i64 {
        self.end - self.start
    }
}

/// All that the virtual GPU ran, each list in the order of the start times.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Truth {
    /// Every kernel, including those with which the runtimes copy and fill memory.
    pub kernels: Vec<Work>,
    /// What the copy engines moved.
    pub copies: Vec<Work>,
    /// When the queues were evicted, for each GPU whose events were being read.
    pub evictions: Vec<Work>,
    /// When a process opened a GPU's `gpu_metrics`.
    pub readings: Vec<Work>,
}

impl Truth {
    /// Reads a `VGPU_TRUTH` file. A last line that is still being written is left out.
    pub(crate) fn read(path: impl AsRef<Path>) -> Self {
        let text = std::fs::read_to_string(&path).or_fail(&path);
        let mut truth = Self::default();
        for line in text
            .split_inclusive('\n')
            .filter_map(|line| line.strip_suffix('\n'))
        {
            match parse(line) {
                Some(("kernel", work)) => truth.kernels.push(work),
                Some(("copy", work)) => truth.copies.push(work),
                Some(("eviction", work)) => truth.evictions.push(work),
                Some(("reading", work)) => truth.readings.push(work),
                _ => panic!(
                    "{}: not a line of ground truth: {line:?}",
                    path.as_ref().display()
                ),
            }
        }
        truth.kernels.sort_by_key(|work| work.start);
        truth.copies.sort_by_key(|work| work.start);
        truth
    }

    /// The kernels that the program launched, without the runtimes' own.
    pub fn program_kernels(&self) -> impl Iterator<Item = &Work> {
        let is_builtin = |symbol: &str| symbol.is_empty() || symbol.starts_with("__amd_rocclr_");
        self.kernels
            .iter()
            .filter(move |kernel| !is_builtin(&kernel.symbol))
    }
}

fn parse(line: &str) -> Option<(&str, Work)> {
    let fields: Vec<_> = line.splitn(8, '\t').collect();
    let [kind, pid, gpu, queue, start, end, amount, symbol] = fields[..] else {
        return None;
    };
    let work = Work {
        pid: pid.parse().ok()?,
        gpu: gpu.parse().ok()?,
        queue: queue.parse().ok()?,
        start: start.parse().ok()?,
        end: end.parse().ok()?,
        amount: amount.parse().ok()?,
        symbol: symbol.to_owned(),
    };
    Some((kind, work))
}
