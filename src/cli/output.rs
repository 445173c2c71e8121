//! Writes a command's output file so that a failure leaves what was there before.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use tempfile::TempPath;

use crate::event::Sink;
use crate::perfetto::TraceWriter;
use crate::writer::file::FileFormat;

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// A buffered file that gets its name at [`OutputFile::commit`], and vanishes if dropped before.
pub(super) struct OutputFile {
    file: BufWriter<File>,
    /// As the user wrote it.
    path: PathBuf,
    /// From where to where the file moves. A pipe, a device or a file with no name is written in
    /// place.
    rename: Option<(TempPath, PathBuf)>,
}

impl OutputFile {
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
        let target = behind_links(path)?;
        let (file, rename) = if existing.is_some() && !target.is_file() {
            (File::create(path)?, None)
        } else {
            let folder = fs::canonicalize(target.parent().unwrap_or(&target))?;
            let old_mode = existing.map(|file| Permissions::from_mode(file.mode() & 0o777));
            let (file, temporary) = tempfile::Builder::new()
                .prefix(".rocfetto-")
                .permissions(old_mode.clone().unwrap_or(Permissions::from_mode(0o666)))
                .tempfile_in(folder)?
                .into_parts();
            if let Some(mode) = old_mode {
                // The umask is only for new files. Some file systems have no modes.
                let _ = file.set_permissions(mode);
            }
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

/// For a command that writes only Perfetto files.
pub(super) fn refuse_json_name(path: &Path) -> anyhow::Result<()> {
    ensure!(
        FileFormat::of(path).map_err(anyhow::Error::msg)? == FileFormat::Perfetto,
        "the output is a Perfetto trace, not {}; `rocfetto convert` makes JSON from it",
        path.display()
    );
    Ok(())
}

/// Makes a Perfetto file of what `write` feeds to its sink.
pub(super) fn write_trace<T>(
    path: &Path,
    inputs: &[impl AsRef<Path>],
    write: impl FnOnce(&mut dyn Sink) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    refuse_json_name(path)?;
    let mut output = OutputFile::create(path, inputs)?;
    let mut writer = TraceWriter::new(&mut output)?;
    let result = write(&mut writer)?;
    writer.flush()?;
    output.commit()?;
    Ok(result)
}

/// The file that a shell would write, whether or not it exists yet.
fn behind_links(path: &Path) -> io::Result<PathBuf> {
    let mut path = std::path::absolute(path)?;
    for _ in 0..=MAX_LINKS {
        let Ok(target) = fs::read_link(&path) else {
            return Ok(path);
        };
        path.pop();
        path.push(target);
    }
    Err(io::Error::from_raw_os_error(libc::ELOOP))
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

impl Write for OutputFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes).map_err(|error| self.named(error))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush().map_err(|error| self.named(error))
    }
}
