//! A trace as readable text that is the same from run to run, for golden tests.
//!
//! ```no_run
//! use rocfetto::dump::{Detail, Dump};
//!
//! Dump::from_file("out.perfetto-trace", Detail::NoTimes)?.assert_golden("tests/golden/out.txt");
//! # std::io::Result::Ok(())
//! ```
//!
//! A dump shows the tree of tracks, each with its slices in time order and nested by indentation.
//! Times count from the first event. Processes, threads, hosts and launches get serial numbers.

mod collect;
mod render;
#[cfg(test)]
mod tests;
mod text;

use std::path::Path;
use std::time::Duration;
use std::{env, fmt, fs, io};

use similar::TextDiff;

pub(crate) use self::collect::DumpSink;
use crate::read;

/// After this long, a diff settles for one that is not the shortest.
const DIFF_PATIENCE: Duration = Duration::from_secs(2);

/// How much a [`Dump`] shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Detail {
    /// Everything. This suits traces whose times the test supplies.
    Full,
    /// Nothing that differs between runs of a real program: no times, clock corrections, pointers,
    /// correlation ids, thread states or CPU samples, and no argument named `pid`, `tid`, `stack` or
    /// `*_ns`.
    NoTimes,
}

/// The normalised text of a trace. `Display` gives the text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dump(String);

impl Dump {
    /// Dumps a Perfetto file that rocfetto wrote. If it is cut off, the dump says so.
    ///
    /// # Errors
    /// If the file cannot be read, is no sound trace of ours, or gives over 256 MiB of text.
    pub fn from_file(path: impl AsRef<Path>, detail: Detail) -> io::Result<Self> {
        let mut collector = DumpSink::new(detail);
        let outcome = read::file(path, &mut collector)?;
        collector.finish(outcome.cut_off)
    }

    /// Dumps a trace in memory.
    ///
    /// # Errors
    /// As for [`Dump::from_file`].
    pub fn from_bytes(trace: &[u8], detail: Detail) -> io::Result<Self> {
        let mut collector = DumpSink::new(detail);
        let outcome = read::stream(trace, &mut collector)?;
        collector.finish(outcome.cut_off)
    }

    /// A unified diff from `expected` to this dump, or `None` if they are equal.
    ///
    /// A byte-order mark, the kind of line ends and blank lines at the end make no difference.
    pub fn diff(&self, expected: &str) -> Option<String> {
        let expected = expected.strip_prefix('\u{feff}').unwrap_or(expected);
        let expected = expected.trim_end().replace("\r\n", "\n");
        let expected = expected.replace('\r', "\n") + "\n";
        (expected.trim_end() != self.0.trim_end()).then(|| {
            let mut config = TextDiff::configure();
            let diff = config.timeout(DIFF_PATIENCE).diff_lines(&expected, &self.0);
            diff.unified_diff().header("expected", "actual").to_string()
        })
    }

    /// Checks this dump against a golden file, or writes that file if `ROCFETTO_BLESS=1` is set.
    ///
    /// # Panics
    /// With a diff if the two differ, or if the file cannot be read or written.
    #[track_caller]
    pub fn assert_golden(&self, path: impl AsRef<Path>) {
        let bless = env::var_os("ROCFETTO_BLESS").is_some_and(|value| value == "1");
        if let Err(message) = self.check_golden(path.as_ref(), bless) {
            panic!("{message}");
        }
    }

    fn check_golden(&self, path: &Path, bless: bool) -> Result<(), String> {
        let shown = path.display();
        let complaint = match fs::read_to_string(path).map(|golden| self.diff(&golden)) {
            Ok(None) => return Ok(()),
            Ok(Some(diff)) => format!("the trace differs from {shown}:\n{diff}"),
            Err(error) => format!("cannot read {shown}: {error}\nThe trace is:\n{self}"),
        };
        if !bless {
            return Err(format!(
                "{complaint}\nIf the trace is right, run again with ROCFETTO_BLESS=1."
            ));
        }
        (path.parent().map_or(Ok(()), fs::create_dir_all))
            .and_then(|()| fs::write(path, &self.0))
            .map_err(|error| format!("cannot write {shown}: {error}"))
    }
}

impl DumpSink {
    pub(crate) fn finish(self, cut_off: bool) -> io::Result<Dump> {
        let mut text = render::render(self.gathered, self.detail)?;
        if cut_off {
            text += "the file is cut off\n";
        }
        Ok(Dump(text))
    }
}

impl fmt::Display for Dump {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
