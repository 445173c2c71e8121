//! Shows how far long work has come, on a terminal only.

use std::io::{self, Read};
use std::path::Path;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

/// Quick work shows nothing.
const DELAY: Duration = Duration::from_millis(300);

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
