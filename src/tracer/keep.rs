//! The ways to keep only some of a long run.

use std::num::NonZeroU32;
use std::path::Path;
use std::time::Duration;

use super::{Builder, Error, Tracer};
use crate::event::Report;
use crate::writer::retention::plan::{Period, Retention};

impl Builder {
    /// Keeps only about the newest `bytes` of the trace, and writes them to the [file] at the end,
    /// or elsewhere at [`Tracer::snapshot`]. Until then they are in a folder beside the file.
    ///
    /// Of this, [`Builder::rotate`] and [`Builder::size_limit`], the last call counts. For this and
    /// for rotation, a size under 64 KiB is taken as 64 KiB.
    ///
    /// [file]: Builder::file
    pub fn flight_recorder(mut self, bytes: u64) -> Self {
        self.plan.retention = Retention::Newest(bytes);
        self
    }

    /// Writes the trace as files of about `bytes` that each open alone, and deletes the oldest
    /// when there are more than `max_files`. They are called like `app.part0001.perfetto-trace`.
    /// At the end the newest takes the name of the [file](Builder::file).
    pub fn rotate(mut self, bytes: u64, max_files: Option<NonZeroU32>) -> Self {
        self.plan.retention = Retention::Rotate(bytes);
        self.max_files = max_files;
        self
    }

    /// Writes no more events once the trace has this size. The report counts them as lost.
    pub fn size_limit(mut self, bytes: u64) -> Self {
        self.plan.retention = Retention::Oldest(bytes);
        self
    }

    /// Pauses for `delay` and records for `duration`, `repeat` times or, if that is zero, for ever.
    /// Further periods follow this one. After the last, the tracer stays paused.
    ///
    /// [`Tracer::pause`] and [`Tracer::resume`] hold only until the next change that is due.
    /// `rocfetto start` and `rocfetto stop` end the periods.
    pub fn period(mut self, delay: Duration, duration: Duration, repeat: u32) -> Self {
        self.start_paused = false;
        self.plan.periods.push(Period {
            delay,
            duration,
            repeat,
        });
        self
    }
}

impl Tracer {
    /// Writes what the [flight recorder] holds to a trace file, and says what that has. Slices that
    /// are open show as unfinished. Recording goes on meanwhile.
    ///
    /// ```
    /// # let folder = tempfile::tempdir()?;
    /// # let (path, slow) = (folder.path().join("app"), folder.path().join("slow"));
    /// let tracer = rocfetto::Tracer::builder().file(path).flight_recorder(16 << 20).build()?;
    /// let app = tracer.category("app");
    /// let _request = app.slice("request").enter();
    /// assert_eq!(tracer.snapshot(slow)?.unfinished, 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// If the tracer has no flight recorder, has recorded nothing or has ended, or the file cannot
    /// be written.
    ///
    /// [flight recorder]: Builder::flight_recorder
    pub fn snapshot(&self, path: impl AsRef<Path>) -> Result<Report, Error> {
        let path = path.as_ref();
        self.writer.thread.snapshot(path).map_err(|cause| {
            Error::while_doing(format_args!("cannot write {}", path.display()), cause)
        })
    }
}
