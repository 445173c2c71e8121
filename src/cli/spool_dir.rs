//! The flag by which a command finds the spools of a run.

use std::ffi::OsString;
use std::path::Path;

use crate::spool::directory::SpoolFolders;

#[derive(clap::Args)]
pub(super) struct SpoolDir {
    /// The spool folder of the run, if it chose one
    #[arg(long, value_name = "FOLDER", env = "ROCFETTO_SPOOL_DIR", value_hint = clap::ValueHint::DirPath)]
    spool_dir: Option<OsString>,
}

impl SpoolDir {
    /// An empty value counts as none, as it does for `rocfetto run`.
    pub(super) fn folders(&self) -> SpoolFolders {
        let chosen = self.spool_dir.as_ref().filter(|folder| !folder.is_empty());
        SpoolFolders::new(chosen.map(Path::new))
    }
}
