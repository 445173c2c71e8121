//! Shows how far long work has come, on a terminal only.

use std::io::{self, Read};
use std::path::Path;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

/// Quick work shows nothing.
const DELAY: Duration = Duration::from_millis(300);
/// Fewer are done before a bar could be read.
const SLICES_WORTH_A_BAR: u64 = 1_000_000;

/// A reader that draws a bar on stderr, and clears it when dropped.
pub(super) struct Progress<R> {
    input: R,
    bar: ProgressBar,
    hidden_since: Option<Instant>,
}

impl<R> Progress<R> {
    /// `bytes` is the size of the input, if it is known.
    pub(super) fn new(input: R, path: &Path, bytes: Option<u64>) -> Self {
        let template = match bytes {
            Some(_) => "{msg} {wide_bar} {bytes}/{total_bytes}, {eta} left",
            None => "{msg} {spinner} {bytes}",
        };
        let name = path.file_name().unwrap_or(path.as_os_str());
        let bar = ProgressBar::with_draw_target(bytes, ProgressDrawTarget::hidden())
            .with_style(ProgressStyle::with_template(template).expect("the template is valid"))
            .with_message(name.display().to_string())
            .with_finish(ProgressFinish::AndClear);
        Self {
            input,
            bar,
            hidden_since: Some(Instant::now()),
        }
    }
}

impl<R: Read> Read for Progress<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let bytes = self.input.read(buffer)?;
        if (self.hidden_since.take_if(|since| since.elapsed() > DELAY)).is_some() {
            // This target draws nothing unless stderr is a terminal.
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        self.bar.inc(bytes as u64);
        Ok(bytes)
    }
}

/// Shows how many slices of how many are analysed, on a terminal only, until it is dropped.
pub(super) fn of_analysis() -> impl FnMut(u64, u64) {
    let mut bar = None;
    move |done, total| {
        if total >= SLICES_WORTH_A_BAR {
            let new = || {
                let style = ProgressStyle::with_template("analysing {wide_bar} {percent}%");
                ProgressBar::new(total)
                    .with_style(style.expect("the template is valid"))
                    .with_finish(ProgressFinish::AndClear)
            };
            bar.get_or_insert_with(new).set_position(done);
        }
    }
}
