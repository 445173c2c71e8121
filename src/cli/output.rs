//! Writes a command's output file so that a failure leaves what was there before.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use tempfile::TempPath;

use crate::event::Sink;
use crate::perfetto::TraceWriter;

/// A buffered file that gets its name at [`Output::commit`], and vanishes if dropped before.
pub(super) struct Output {
    file: BufWriter<File>,
    /// As the user wrote it.
    path: PathBuf,
    /// From where to where the file moves. A pipe or device is written in place.
    rename: Option<(TempPath, PathBuf)>,
}

impl Output {
    /// Refuses a `path` that is one of `inputs` under any name.
    pub(super) fn create(path: &Path, inputs: &[impl AsRef<Path>]) -> anyhow::Result<Self> {
        let identity = |path: &Path| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
        if let Some(output) = identity(path)
            && (inputs.iter()).any(|input| identity(input.as_ref()) == Some(output))
        {
            bail!("{} is also an input; choose another output", path.display());
        }
        Self::open(path).with_context(|| cannot_write(path))
    }

    fn open(path: &Path) -> io::Result<Self> {
        let existing = fs::metadata(path).ok();
        let (file, rename) = if existing.as_ref().is_some_and(|file| !file.is_file()) {
            (File::create(path)?, None)
        } else {
            // Write through a symbolic link, as a shell would.
            let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
            let folder = fs::canonicalize(target.parent().unwrap_or(&target))?;
            let mode = existing.map_or(0o666, |file| file.mode() & 0o777);
            let (file, temporary) = tempfile::Builder::new()
                .prefix(".rocfetto-")
                .permissions(Permissions::from_mode(mode))
                .tempfile_in(folder)?
                .into_parts();
            (file, Some((temporary, target)))
        };
        Ok(Self {
            file: BufWriter::with_capacity(64 << 10, file),
            path: path.into(),
            rename,
        })
    }

    /// Puts the finished file in place.
    pub(super) fn commit(mut self) -> anyhow::Result<()> {
        self.flush()?;
        if let Some((temporary, target)) = self.rename {
            let synced = self.file.get_ref().sync_data();
            (synced.and_then(|()| Ok(temporary.persist(target)?)))
                .with_context(|| cannot_write(&self.path))?;
        }
        Ok(())
    }

    /// A write error surfaces while an input is being read, so it has to name its own file.
    fn named(&self, error: io::Error) -> io::Error {
        let message = format!("{}: {error}", cannot_write(&self.path));
        io::Error::new(error.kind(), message)
    }
}

/// Makes a Perfetto file of what `write` feeds to its sink.
pub(super) fn write_trace<T>(
    path: &Path,
    inputs: &[impl AsRef<Path>],
    write: impl FnOnce(&mut dyn Sink) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let name = path.to_string_lossy();
    if name.ends_with(".json") || name.ends_with(".gz") {
        bail!("the output is a Perfetto trace, not {name}; `rocfetto convert` makes JSON from it");
    }
    let mut output = Output::create(path, inputs)?;
    let mut writer = TraceWriter::new(&mut output)?;
    let result = write(&mut writer)?;
    writer.flush()?;
    output.commit()?;
    Ok(result)
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes).map_err(|error| self.named(error))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush().map_err(|error| self.named(error))
    }
}
