//! When a process's cgroup has used up its CPU quota.

use std::fs;
use std::path::{Path, PathBuf};

use crate::spool::record::Observation;
use crate::sys::clock::boottime;

/// The kernel's default period. A group is stopped for no longer at a time.
const PERIOD_NANOS: u64 = 100_000_000;

pub(super) struct Throttling {
    /// The `cpu.stat` of the innermost group that has a quota.
    file: PathBuf,
    total: u64,
    /// The end of the last stop.
    since: u64,
}

/// How long the group's cores have been stopped, all together.
fn throttled_nanos(file: &Path) -> Option<u64> {
    fs::read_to_string(file)
        .ok()?
        .lines()
        .find_map(|line| match line.split_once(' ')? {
            ("throttled_time", nanos) => nanos.parse().ok(),
            ("throttled_usec", micros) => micros.parse::<u64>().ok()?.checked_mul(1000),
            _ => None,
        })
}

fn has_quota(folder: &Path) -> bool {
    let limit = |name| fs::read_to_string(folder.join(name)).ok();
    let limit = limit("cpu.max").or_else(|| limit("cpu.cfs_quota_us"));
    limit.is_some_and(|text| text.starts_with(|first: char| first.is_ascii_digit()))
}

impl Throttling {
    /// `None` if no group around the process has a quota.
    pub(super) fn of(pid: u32) -> Option<Self> {
        let groups = fs::read_to_string(format!("/proc/{pid}/cgroup")).ok()?;
        Self::in_groups(&groups, "/sys/fs/cgroup".as_ref())
    }

    fn in_groups(groups: &str, root: &Path) -> Option<Self> {
        let folders = groups.lines().filter_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(":/")?;
            let is_for_cpu = controllers.is_empty() || controllers.split(',').any(|it| it == "cpu");
            is_for_cpu.then(|| root.join(controllers).join(path))
        });
        // A container has its own group at the top, whatever its path.
        let with_quota = |folder: PathBuf| {
            Some(
                folder
                    .ancestors()
                    .find(|it| has_quota(it))?
                    .join("cpu.stat"),
            )
        };
        let file = folders.into_iter().find_map(with_quota)?;
        Some(Self {
            total: throttled_nanos(&file)?,
            since: boottime(),
            file,
        })
    }

    /// The kernel counts a stop when it ends, which was since the last look.
    pub(super) fn look(&mut self) -> Option<Observation<'static>> {
        let total = throttled_nanos(&self.file)?;
        let length = total
            .checked_sub(std::mem::replace(&mut self.total, total))
            .filter(|&it| it > 0)?;
        let end = boottime();
        let start = (end - length.min(PERIOD_NANOS)).max(std::mem::replace(&mut self.since, end));
        Some(Observation::Throttled { start, end })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_innermost_group_with_a_quota_counts_in_both_versions() {
        for (groups, folder, limit, totals) in [
            (
                "0::/job/step",
                "job",
                ("cpu.max", "50000 100000"),
                ["throttled_usec 7", "throttled_usec 8"],
            ),
            (
                "5:memory:/a\n4:cpu,cpuacct:/docker/1f",
                "cpu,cpuacct",
                ("cpu.cfs_quota_us", "50000"),
                ["throttled_time 7000", "throttled_time 8000"],
            ),
        ] {
            let root = tempfile::tempdir().unwrap();
            let folder = root.path().join(folder);
            fs::create_dir_all(folder.join("step")).unwrap();
            fs::write(folder.join("step/cpu.max"), "max 100000").unwrap();
            let count =
                |total| fs::write(folder.join("cpu.stat"), format!("nr_periods 3\n{total}\n"));
            count(totals[0]).unwrap();
            assert!(Throttling::in_groups(groups, root.path()).is_none());

            fs::write(folder.join(limit.0), limit.1).unwrap();
            let mut throttling = Throttling::in_groups(groups, root.path()).unwrap();
            assert_eq!(throttling.look(), None);
            count(totals[1]).unwrap();
            let seen = throttling.look();
            assert!(
                matches!(seen, Some(Observation::Throttled { start, end }) if end - start == 1000)
            );
        }
    }
}
