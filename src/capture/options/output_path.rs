//! The file that a trace goes to, once its name is worked out.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::writer::file::{FileFormat, TraceFile, with_tag};

pub(super) const EXTENSION: &str = "perfetto-trace";
const MAX_NAMES_TRIED: u32 = 1000;

#[derive(Clone, Debug)]
pub(crate) struct OutputPath {
    /// What the user is to find in the end.
    pub(crate) path: PathBuf,
    /// Whether a missing folder is made. In a file's path that was typed in full, it is more likely
    /// a typing error.
    pub(super) creates_folder: bool,
}

impl OutputPath {
    pub(crate) fn is_json(&self) -> bool {
        FileFormat::of(&self.path).is_ok_and(|format| format != FileFormat::Perfetto)
    }

    /// The file that is written during the run. JSON is made from it afterwards.
    pub(crate) fn perfetto_path(&self) -> PathBuf {
        if self.is_json() {
            self.path.with_added_extension(EXTENSION)
        } else {
            self.path.clone()
        }
    }

    pub(crate) fn folder(&self) -> &Path {
        let parent = self.path.parent().filter(|parent| *parent != "");
        parent.unwrap_or(".".as_ref())
    }

    /// With the tag before the extension, which may be `.json.gz`.
    pub(super) fn tagged(&self, tag: &str) -> Self {
        let is_gzipped = FileFormat::of(&self.path) == Ok(FileFormat::GzippedJson);
        let path = match self.path.extension().filter(|_| is_gzipped) {
            Some(gz) => with_tag(&self.path.with_extension(""), tag).with_added_extension(gz),
            None => with_tag(&self.path, tag),
        };
        Self { path, ..*self }
    }

    /// Catches the two mix-ups of file and folder, in better words than the system's.
    pub(crate) fn check_folder(&self) -> io::Result<()> {
        if !self.creates_folder && matches!(fs::exists(self.folder()), Ok(false)) {
            let cause = format!(
                "there is no folder {}; -d makes one",
                self.folder().display()
            );
            return Err(io::Error::new(io::ErrorKind::NotFound, cause));
        }
        if self.path.is_dir() {
            let cause = "it is a folder; -d puts the trace in one";
            return Err(io::Error::new(io::ErrorKind::IsADirectory, cause));
        }
        Ok(())
    }

    /// Starts a trace through `create`, in a folder that is made if it should be.
    pub(crate) fn start(&self, create: Create) -> io::Result<TraceFile> {
        self.check_folder()?;
        // Its own `AlreadyExists` would mean that a file is in the way, not that the name is taken.
        fs::create_dir_all(self.folder()).map_err(|error| {
            io::Error::other(format!("cannot make {}: {error}", self.folder().display()))
        })?;
        create(&self.perfetto_path())
    }

    /// As [`OutputPath::start`], but while the name is taken it moves on to others, with the pid in them.
    pub(crate) fn start_or_move(&mut self, create: Create) -> io::Result<TraceFile> {
        let wanted = self.clone();
        let pid = std::process::id();
        let mut outcome = self.start(create);
        for serial in 1..MAX_NAMES_TRIED {
            if !matches!(&outcome, Err(error) if error.kind() == io::ErrorKind::AlreadyExists) {
                break;
            }
            *self = wanted.tagged(&match serial {
                1 => pid.to_string(),
                _ => format!("{pid}-{serial}"),
            });
            outcome = self.start(TraceFile::create_new);
        }
        outcome
    }
}

type Create = fn(&Path) -> io::Result<TraceFile>;
