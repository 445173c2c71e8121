//! Where the trace goes.

use std::path::PathBuf;

use super::{Setting, Takes};

/// The launcher sets this to its trace's id, which tells the processes to add to that file.
pub(crate) const RUN_VARIABLE: &str = "ROCFETTO_RUN";

#[derive(Clone, Debug, Default)]
pub(crate) struct OutputOptions {
    file: Option<PathBuf>,
    pub(crate) spool_dir: Option<PathBuf>,
}

impl OutputOptions {
    pub(crate) fn path(&self) -> PathBuf {
        self.file
            .clone()
            .unwrap_or_else(|| "rocfetto.perfetto-trace".into())
    }
}

pub(super) const SETTINGS: &[Setting] = &[
    Setting {
        flag: "output",
        short: Some('o'),
        help: "The trace file; a name ending in .json or .json.gz gives Chrome JSON [default: rocfetto.perfetto-trace]",
        takes: Takes::Path("FILE", |options, path| {
            options.output.file = Some(path.into());
            Ok(())
        }),
    },
    Setting {
        flag: "spool-dir",
        short: None,
        help: "Where each process keeps the events that are not yet written [default: /dev/shm if it has room, else the temporary folder]",
        takes: Takes::Path("FOLDER", |options, path| {
            options.output.spool_dir = Some(path.into());
            Ok(())
        }),
    },
];
