//! The ground truth: a line for each kernel, copy, eviction and reading of metrics,
//! appended to the file `VGPU_TRUTH`.

use crate::settings::SETTINGS;
use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::sync::LazyLock;

static LOG: LazyLock<Option<File>> = LazyLock::new(|| {
    let path = SETTINGS.truth.as_ref()?;
    let file = File::options().create(true).append(true).open(path);
    Some(file.unwrap_or_else(|error| {
        crate::fail(format_args!("VGPU_TRUTH={}: {error}", path.display()))
    }))
});

/// Opens the log now, before the program can change its working folder.
pub(crate) fn open() {
    LazyLock::force(&LOG);
}

/// The queue that did the work.
#[derive(Clone, Copy)]
pub(crate) struct Origin {
    pub gpu: u32,
    pub queue: u32,
}

impl Origin {
    pub fn log_kernel(self, time: Range<u64>, items: u64, symbol: &str) {
        self.log("kernel", time, items, symbol);
    }

    pub fn log_copy(self, time: Range<u64>, bytes: u64) {
        self.log("copy", time, bytes, "");
    }

    pub fn log_eviction(self, time: Range<u64>) {
        self.log("eviction", time, 0, "");
    }

    pub fn log_reading(self, time: u64) {
        self.log("reading", time..time, 0, "");
    }

    fn log(self, kind: &str, Range { start, end }: Range<u64>, amount: u64, symbol: &str) {
        let Some(mut log) = LOG.as_ref() else { return };
        let pid = std::process::id();
        let Self { gpu, queue } = self;
        let line = format!("{kind}\t{pid}\t{gpu}\t{queue}\t{start}\t{end}\t{amount}\t{symbol}\n");
        // One write, since processes share the file. A test may fill the disk on purpose.
        let _ = log.write_all(line.as_bytes());
    }
}
