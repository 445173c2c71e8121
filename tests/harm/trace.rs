//! What a trace holds, read through its dump: starting Perfetto for each of hundreds is too slow.

use std::path::Path;

use rocfetto::dump::{Detail, Dump};
use testbed::{Perfetto, Run, TRACE};

pub struct Trace(String);

impl Trace {
    /// The file must be whole, and each process in it must have ended its part.
    #[track_caller]
    pub fn read(path: impl AsRef<Path>) -> Self {
        let dump = Dump::from_file(&path, Detail::NoTimes).unwrap();
        let trace = Self(dump.to_string());
        let shown = path.as_ref().display();
        assert!(!trace.0.contains("the file is cut off"), "{shown}");
        let ends = trace.lines("report").count();
        assert_eq!(ends, trace.processes().len(), "{shown}");
        trace
    }

    /// The trace of a run, which must have left nothing else behind.
    #[track_caller]
    pub fn of(run: &Run) -> Self {
        assert!(run.spool_files().is_empty(), "{:?}", run.spool_files());
        Self::read(run.path(TRACE))
    }

    /// As [`Trace::of`], and Perfetto's importer must find no fault and just as many calls.
    #[track_caller]
    pub fn checked(run: &Run) -> Self {
        let trace = Self::of(run);
        let imported = Perfetto::load(run.path(TRACE));
        let calls = imported.check().count("slice WHERE category = 'hip_api'");
        assert_eq!(calls, trace.lines("hip_api").count());
        trace
    }

    /// The lines that start with these words.
    pub fn lines<'a>(&'a self, start: &'a str) -> impl Iterator<Item = &'a str> {
        self.0.lines().filter_map(move |line| {
            let rest = line.trim_start().strip_prefix(start)?;
            (rest.is_empty() || rest.starts_with(' ')).then_some(rest)
        })
    }

    pub fn processes(&self) -> Vec<&str> {
        let names = self.lines("process").map(|line| line.split('"').nth(1));
        names.map(Option::unwrap).collect()
    }

    pub fn kernels(&self) -> usize {
        self.lines("kernel_dispatch step").count()
    }

    pub fn calls(&self, function: &str) -> usize {
        self.lines(&format!("hip_api {function}")).count()
    }

    /// An argument of each slice of this kind, in ascending order.
    pub fn numbers(&self, start: &str, key: &str) -> Vec<i64> {
        let key = format!("{key}=");
        let words = self.lines(start).flat_map(|line| line.split(' '));
        let values = words.filter_map(|word| word.strip_prefix(&key));
        let mut numbers: Vec<i64> = values.map(|value| value.parse().unwrap()).collect();
        numbers.sort_unstable();
        numbers
    }

    /// The numbers of the scenes' numbered calls.
    pub fn serials(&self) -> Vec<i64> {
        self.numbers("hip_api hipSetDevice", "device")
    }

    pub fn lost(&self) -> usize {
        self.numbers("report", "lost").iter().sum::<i64>() as usize
    }

    /// The names of the calls that were in progress at the end.
    pub fn unfinished(&self) -> Vec<&str> {
        let calls = self
            .lines("hip_api")
            .filter(|it| it.contains("unfinished="));
        calls.filter_map(|it| it.split(' ').nth(1)).collect()
    }
}

/// Each number from `first` on must be there once.
#[track_caller]
pub fn assert_consecutive(numbers: &[i64], first: i64) {
    let fault = numbers.iter().zip(first..).find(|(is, due)| *is != due);
    assert_eq!(fault, None, "a gap or a duplicate: (found, expected)");
}
