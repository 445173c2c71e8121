use std::fmt;

use serde::{Deserialize, Serialize};

use super::category;

/// What a trace holds, and what it lacks. Its `Display` is one line.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    /// Slices and instants on the host: calls and ranges.
    pub host_slices: u64,
    /// Device slices that are not copies or barriers.
    pub kernels: u64,
    /// Device slices in the category `memory_copy`.
    pub copies: u64,
    /// Device slices in the category `barrier`.
    pub barriers: u64,
    /// Values of counters.
    pub samples: u64,
    /// Events that were recorded but are not in the trace.
    pub lost: u64,
    /// Host slices that were still open at the end.
    pub unfinished: u64,
    /// Device slices that have no arrow, because their launch is not in the trace.
    pub unlinked: u64,
    /// Device slices that were moved with their device's clock.
    pub shifted: u64,
    /// The largest such move, in nanoseconds.
    pub max_shift_ns: u64,
    /// Device slices that were moved alone, to start after their launch.
    pub clamped: u64,
    /// Launches that were given up at a limit while they waited for work. If it came, it has no arrow.
    pub evicted_launches: u64,
    /// Ranges that were given up at a limit, and so are cut short or absent on their device.
    pub evicted_ranges: u64,
    /// Samples of a thread's stack. They are instants, but do not count as host slices.
    pub cpu_samples: u64,
    /// Such samples, changes of a thread's state and readings of a GPU that were taken but are not in the trace.
    pub lost_cpu_events: u64,
    /// Threads that used a GPU, and have no states or samples because there were too many.
    pub unwatched_threads: u64,
    /// Launches whose work was never reported, the most frequent first. After a hang, look here.
    pub missing: Vec<MissingWork>,
}

/// Launches of one kernel on one stream, whose work was never reported.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct MissingWork {
    /// The kernel, or the launching function if the kernel is not known.
    pub name: String,
    /// The stream's number, if the launch named a stream.
    pub stream: Option<u32>,
    /// How many launches.
    pub count: u64,
}

impl Report {
    /// Every number, under the name that it has in a trace.
    pub(crate) fn fields(&mut self) -> [(&'static str, &mut u64); 16] {
        [
            ("host_slices", &mut self.host_slices),
            ("kernels", &mut self.kernels),
            ("copies", &mut self.copies),
            ("barriers", &mut self.barriers),
            ("samples", &mut self.samples),
            ("lost", &mut self.lost),
            ("unfinished", &mut self.unfinished),
            ("unlinked", &mut self.unlinked),
            ("shifted", &mut self.shifted),
            ("max_shift_ns", &mut self.max_shift_ns),
            ("clamped", &mut self.clamped),
            ("evicted_launches", &mut self.evicted_launches),
            ("evicted_ranges", &mut self.evicted_ranges),
            ("cpu_samples", &mut self.cpu_samples),
            ("lost_cpu_events", &mut self.lost_cpu_events),
            ("unwatched_threads", &mut self.unwatched_threads),
        ]
    }

    /// Counts a slice that is on no device.
    pub(crate) fn count_on_host(&mut self, category: &str) {
        match category {
            category::THREAD_STATE => {}
            category::CPU_SAMPLE => self.cpu_samples += 1,
            _ => self.host_slices += 1,
        }
    }

    /// Counts a device slice. One of a category that we do not know is a kernel.
    #[inline]
    pub(crate) fn count_work(&mut self, category: &str) {
        match category {
            category::MEMORY_COPY => self.copies += 1,
            category::BARRIER => self.barriers += 1,
            _ => self.kernels += 1,
        }
    }

    /// How many events the trace holds.
    pub(crate) fn events(&self) -> u64 {
        [
            self.host_slices,
            self.kernels,
            self.copies,
            self.barriers,
            self.samples,
        ]
        .into_iter()
        .fold(0, u64::saturating_add)
    }

    /// Adds the counts of another part of the trace.
    pub(crate) fn absorb(&mut self, mut other: Report) {
        let max_shift_ns = self.max_shift_ns.max(other.max_shift_ns);
        for ((_, total), (_, part)) in self.fields().into_iter().zip(other.fields()) {
            *total = total.saturating_add(*part);
        }
        self.max_shift_ns = max_shift_ns;
        for work in other.missing {
            let same =
                |known: &&mut MissingWork| known.name == work.name && known.stream == work.stream;
            match self.missing.iter_mut().find(same) {
                Some(known) => known.count = known.count.saturating_add(work.count),
                None => self.missing.push(work),
            }
        }
        self.missing
            .sort_by_key(|work| std::cmp::Reverse(work.count));
    }
}

/// A number with its noun, in the singular or plural.
struct Counted(u64, &'static str, &'static str);

impl fmt::Display for Counted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} {}",
            self.0,
            if self.0 == 1 { self.1 } else { self.2 }
        )
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}, {}, {}, {} lost",
            Counted(self.host_slices, "host slice", "host slices"),
            Counted(self.kernels, "kernel", "kernels"),
            Counted(self.copies, "copy", "copies"),
            self.lost
        )?;
        let missing = self
            .missing
            .iter()
            .map(|work| work.count)
            .fold(0, u64::saturating_add);
        let remarks = [
            Counted(self.unfinished, "unfinished", "unfinished"),
            Counted(
                missing,
                "launch without a record",
                "launches without a record",
            ),
            Counted(self.unlinked, "without an arrow", "without an arrow"),
            Counted(self.evicted_launches, "launch evicted", "launches evicted"),
            Counted(self.evicted_ranges, "range evicted", "ranges evicted"),
            Counted(
                self.clamped,
                "clamped to its launch",
                "clamped to their launches",
            ),
            Counted(self.cpu_samples, "CPU sample", "CPU samples"),
            Counted(
                self.lost_cpu_events,
                "CPU event dropped",
                "CPU events dropped",
            ),
            Counted(
                self.unwatched_threads,
                "thread not watched",
                "threads not watched",
            ),
        ];
        for remark in remarks.iter().filter(|remark| remark.0 > 0) {
            write!(f, ", {remark}")?;
        }
        if self.shifted > 0 {
            let micros = self.max_shift_ns as f64 / 1e3;
            write!(f, ", device clock corrected by up to {micros:.1} µs")?;
        }
        Ok(())
    }
}

impl fmt::Display for MissingWork {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} of {}",
            Counted(self.count, "launch", "launches"),
            self.name
        )?;
        match self.stream {
            Some(0) => write!(f, " on the default stream"),
            Some(stream) => write!(f, " on stream {stream}"),
            None => Ok(()),
        }
    }
}
