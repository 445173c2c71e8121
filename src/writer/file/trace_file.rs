//! A trace file that many processes append to, any of which may die in the middle of a write.
//!
//! A commit is a run of chunks, of which all but the last say that more follow. Whoever appends
//! takes a lock, walks the chunks that others have added, and cuts off a commit that is not whole.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::turn::AppendingTurn;
use crate::perfetto::chunk::{ChunkHead, TraceId};
use crate::sys::{self, Lock, Owner};

const IN_USE: Lock = Lock {
    owner: Owner::Process,
    byte: 1,
    shared: true,
};
const LAUNCHER: Lock = Lock {
    owner: Owner::OpenFile,
    byte: 2,
    shared: false,
};
/// A process that is stopped in a debugger may hold the lock for good.
const MAX_LOCK_WAIT: Duration = Duration::from_secs(5);
const HEADER_BYTES: u64 = TraceId::HEADER_BYTES as u64;

/// Where a commit was to be written.
#[derive(Serialize, Deserialize)]
pub(crate) struct Receipt {
    /// Zero unless the trace is a series.
    pub(crate) part: u32,
    pub(crate) offset: u64,
    pub(crate) sequence: u32,
}

/// What can be told of a trace without taking part in it.
pub(crate) struct Peek {
    pub(crate) id: TraceId,
    pub(crate) has_launcher: bool,
}

pub(crate) struct TraceFile {
    path: PathBuf,
    id: TraceId,
    /// `None` only once the program has closed our descriptor.
    file: Option<File>,
    inode: (u64, u64),
    /// Some layered file systems give a path other numbers than its descriptor.
    inode_by_path: Option<(u64, u64)>,
    /// The file is known to be whole up to here.
    whole: u64,
    is_launcher: bool,
}

fn open_regular(path: &Path, options: &mut OpenOptions) -> io::Result<File> {
    // Without O_NONBLOCK, opening a pipe could wait for good.
    let file = options
        .read(true)
        .append(true)
        .custom_flags(libc::O_NONBLOCK)
        .open(path)
        .and_then(sys::above_standard_descriptors)?;
    if !file.metadata()?.is_file() {
        return Err(io::Error::new(
            io::ErrorKind::InvalidInput,
            "it is not a regular file",
        ));
    }
    Ok(file)
}

fn inode_of(file: &File) -> io::Result<(u64, u64)> {
    file.metadata()
        .map(|metadata| (metadata.dev(), metadata.ino()))
}

/// The device and inode, which tell one file from another.
pub(crate) fn inode_at(path: &Path) -> Option<(u64, u64)> {
    let metadata = std::fs::metadata(path).ok()?;
    Some((metadata.dev(), metadata.ino()))
}

fn not_ours() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "it is not a rocfetto trace")
}

fn read_id(file: &File) -> Option<TraceId> {
    let mut header = [0; TraceId::HEADER_BYTES];
    file.read_exact_at(&mut header, 0).ok()?;
    TraceId::from_header(&header)
}

impl TraceFile {
    /// Starts a trace, in place of whatever the file held.
    pub(crate) fn create(path: &Path) -> io::Result<Self> {
        Self::start(path, true, TraceId::random())
    }

    /// Starts a trace only if the file is new or empty. Fails with `AlreadyExists` otherwise.
    pub(crate) fn create_new(path: &Path) -> io::Result<Self> {
        Self::start(path, false, TraceId::random())
    }

    pub(crate) fn create_part(path: &Path, id: TraceId) -> io::Result<Self> {
        Self::start(path, false, id)
            .map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", path.display())))
    }

    /// Like any close of the file, this drops the locks that the calling process has on it.
    pub(crate) fn peek(path: &Path) -> io::Result<Peek> {
        let mut options = OpenOptions::new();
        let file = options
            .read(true)
            .custom_flags(libc::O_NONBLOCK)
            .open(path)?;
        Ok(Peek {
            id: read_id(&file).ok_or_else(not_ours)?,
            has_launcher: sys::is_locked(&file, LAUNCHER),
        })
    }

    fn start(path: &Path, overwrite: bool, id: TraceId) -> io::Result<Self> {
        sys::check_file_size(HEADER_BYTES)?;
        let mut file = open_regular(path, OpenOptions::new().create(true))?;
        if sys::is_locked(&file, LAUNCHER)
            || !sys::try_lock(
                &file,
                Lock {
                    shared: false,
                    ..IN_USE
                },
            )
            .unwrap_or(true)
        {
            return Err(io::Error::new(
                io::ErrorKind::AlreadyExists,
                "another run is writing to it",
            ));
        }
        if file.metadata()?.len() > 0 {
            if !overwrite {
                return Err(io::ErrorKind::AlreadyExists.into());
            }
            file.set_len(0)?;
        }
        file.write_all(&id.header())?;
        Self::over(path, file, id)
    }

    /// Opens a trace to add to it. Fails with `InvalidData` if the file is not one of ours.
    pub(crate) fn join(path: &Path) -> io::Result<Self> {
        // The first close after a truncation makes ext4, XFS and Btrfs flush the whole file. Get
        // that over with now, or the program's exit would take longer the longer it ran.
        drop(open_regular(path, &mut OpenOptions::new())?);
        let file = open_regular(path, &mut OpenOptions::new())?;
        let id = read_id(&file).ok_or_else(not_ours)?;
        Self::over(path, file, id)
    }

    fn over(path: &Path, file: File, id: TraceId) -> io::Result<Self> {
        // Where there are no locks, the id still shows that a file was replaced.
        let _ = sys::try_lock(&file, IN_USE);
        let path = std::path::absolute(path)?;
        let inode = inode_of(&file)?;
        Ok(Self {
            inode_by_path: inode_at(&path),
            path,
            id,
            file: Some(file),
            inode,
            whole: HEADER_BYTES,
            is_launcher: false,
        })
    }

    /// Another handle on the same file, wherever it has moved.
    pub(crate) fn share(&self) -> io::Result<Self> {
        let file = self.file.as_ref().map(File::try_clone).transpose()?;
        Ok(Self {
            path: self.path.clone(),
            file,
            ..*self
        })
    }

    pub(crate) fn id(&self) -> TraceId {
        self.id
    }

    /// Absolute.
    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// Tells the traced processes that this one will report for them, for as long as it lives.
    pub(crate) fn become_launcher(&mut self) -> io::Result<()> {
        self.is_launcher = true;
        sys::try_lock(self.file()?, LAUNCHER).map(drop)
    }

    pub(crate) fn has_launcher(&mut self) -> bool {
        self.is_launcher || self.file().is_ok_and(|file| sys::is_locked(file, LAUNCHER))
    }

    pub(crate) fn has_other_launcher(&mut self) -> bool {
        !self.is_launcher && self.has_launcher()
    }

    pub(crate) fn length(&mut self) -> io::Result<u64> {
        Ok(self.file()?.metadata()?.len())
    }

    /// Whether nothing was ever committed, and no other file has taken this one's place.
    pub(crate) fn is_empty(&mut self) -> io::Result<bool> {
        Ok(self.length()? <= HEADER_BYTES && !self.watch_path()())
    }

    /// Gives a test of whether another file has taken this one's place. It opens nothing, as
    /// closing the file would drop our locks.
    pub(crate) fn watch_path(&self) -> impl Fn() -> bool + use<> {
        let path = self.path.clone();
        let inode = self.inode_by_path;
        move || inode_at(&path).is_some_and(|now| Some(now) != inode)
    }

    /// A daemon closes all descriptors, and may then open a file of its own under our number.
    fn disown_if_closed(&mut self) {
        let inode = self.inode;
        if let Some(stolen) = self.file.take_if(|file| inode_of(file).ok() != Some(inode)) {
            std::mem::forget(stolen);
        }
    }

    fn file(&mut self) -> io::Result<&File> {
        self.disown_if_closed();
        let file = match self.file.take() {
            Some(file) => file,
            None => open_regular(&self.path, &mut OpenOptions::new())?,
        };
        self.inode = inode_of(&file)?;
        Ok(self.file.insert(file))
    }

    /// Runs `body` with the file to itself and whole. It gets the file's length.
    fn exclusively<T>(&mut self, body: impl FnOnce(&File, u64) -> io::Result<T>) -> io::Result<T> {
        let id = self.id;
        let known = self.whole;
        let file = self.file()?;
        // It is gone if anything in this process has closed the file meanwhile.
        let _ = sys::try_lock(file, IN_USE);
        let waiting_since = Instant::now();
        let mut pause = Duration::from_micros(100);
        let turn = loop {
            if let Some(turn) = AppendingTurn::try_take(file) {
                break turn;
            }
            if waiting_since.elapsed() > MAX_LOCK_WAIT {
                return Err(io::Error::new(
                    io::ErrorKind::TimedOut,
                    "another process keeps it locked",
                ));
            }
            std::thread::sleep(pause);
            pause = (pause * 2).min(Duration::from_millis(5));
        };
        let outcome =
            cut_to_whole(file, id, known).and_then(|whole| Ok((whole, body(file, whole)?)));
        drop(turn);
        let (whole, result) = outcome?;
        self.whole = whole;
        Ok(result)
    }

    /// Runs `body` while no other process writes to the trace.
    pub(crate) fn while_locked<T>(
        &mut self,
        body: impl FnOnce() -> io::Result<T>,
    ) -> io::Result<T> {
        self.exclusively(|_, _| body())
    }

    pub(crate) fn append(
        &mut self,
        commit: &[u8],
        announce: impl FnOnce(&Receipt) -> io::Result<()>,
    ) -> io::Result<()> {
        let sequence = ChunkHead::parse(commit).map_or(0, |head| head.sequence);
        self.exclusively(|mut file, offset| {
            sys::check_file_size(offset + commit.len() as u64)?;
            announce(&Receipt {
                part: 0,
                offset,
                sequence,
            })?;
            file.write_all(commit).inspect_err(|_| {
                let _ = file.set_len(offset);
            })
        })?;
        self.whole += commit.len() as u64;
        Ok(())
    }

    /// Cuts off a commit that is not whole.
    pub(crate) fn repair(&mut self) -> io::Result<()> {
        self.exclusively(|_, _| Ok(()))
    }

    /// Whether the commit with this receipt made it into the file.
    pub(crate) fn holds(&mut self, receipt: &Receipt) -> io::Result<bool> {
        self.exclusively(|file, _| {
            Ok(
                head_at(file, receipt.offset)?
                    .is_some_and(|head| head.sequence == receipt.sequence),
            )
        })
    }
}

impl Drop for TraceFile {
    fn drop(&mut self) {
        self.disown_if_closed();
    }
}

pub(crate) fn head_at(file: &File, offset: u64) -> io::Result<Option<ChunkHead>> {
    let mut start = [0; ChunkHead::MAX_BYTES];
    let length = file.read_at(&mut start, offset)?;
    Ok(ChunkHead::parse(&start[..length]))
}

/// Returns the file's new length. It is whole up to `known`, unless someone has truncated it.
fn cut_to_whole(file: &File, id: TraceId, known: u64) -> io::Result<u64> {
    let length = file.metadata()?.len();
    if length < known || read_id(file) != Some(id) {
        return Err(io::Error::other("it was overwritten during the run"));
    }
    let mut whole = known;
    let mut next = known;
    while next < length {
        let Some(head) = head_at(file, next)? else {
            // A torn write ends inside a head, and a lost machine leaves zeros. Anything else is
            // not ours to cut.
            if length - next >= ChunkHead::MAX_BYTES as u64 && !is_zeros_from(file, next, length)? {
                return Err(io::Error::new(
                    io::ErrorKind::InvalidData,
                    format!("it is damaged at byte {next}"),
                ));
            }
            break;
        };
        next = next.saturating_add(head.bytes);
        if !head.continues && next <= length {
            whole = next;
        }
    }
    if whole < length {
        file.set_len(whole)?;
    }
    Ok(whole)
}

fn is_zeros_from(file: &File, mut offset: u64, length: u64) -> io::Result<bool> {
    let mut buffer = vec![0; 64 << 10];
    while offset < length {
        match file.read_at(&mut buffer, offset)? {
            0 => break,
            count if buffer[..count].iter().any(|&byte| byte != 0) => return Ok(false),
            count => offset += count as u64,
        }
    }
    Ok(true)
}
