//! Acts on all processes of a run at once. Only the run's owner can, since orders travel through
//! the spools, which are in a private folder.

use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::perfetto::chunk::TraceId;
use crate::spool::directory::{SPOOL_EXTENSION, SpoolFile, SpoolFolders};
use crate::spool::{Order, Spool};
use crate::sys::clock;
use crate::writer::Manifest;
use crate::writer::file::{TraceFile, write_whole};

/// A launcher leaves a notice for the processes that are yet to start: two numbers, then the
/// trace's path. Zero means not yet.
const NOTICE_EXTENSION: &str = "run";
/// When the first process began to trace.
const EPOCH_AT: u64 = 0;
/// The last [`Order::Window`].
const WINDOW_AT: u64 = 8;
const PATH_AT: usize = 16;

/// A process that is stopped in a debugger never answers.
const MAX_WAIT: Duration = Duration::from_secs(10);

/// Lets `rocfetto start` and `stop` find the run before it has a process on the GPU.
pub(crate) fn announce(trace: &TraceFile, folders: &SpoolFolders) {
    let content = [&[0; PATH_AT], trace.path().as_os_str().as_bytes()].concat();
    let name = format!("{}.{NOTICE_EXTENSION}", SpoolFolders::stem(trace.id()));
    // Without a folder there are no spools either, and the processes say so.
    let _ = folders.in_any(|folder| write_whole(&folder.join(&name), &content));
}

fn notice_of(folders: &SpoolFolders, trace: TraceId) -> Option<File> {
    folders
        .list_of(trace, NOTICE_EXTENSION)
        .first()?
        .open()
        .ok()
}

fn number_at(notice: &File, offset: u64) -> Option<u64> {
    let mut bytes = [0; 8];
    notice.read_exact_at(&mut bytes, offset).ok()?;
    Some(u64::from_ne_bytes(bytes)).filter(|&number| number > 0)
}

/// The trace that a notice names, if its launcher lives.
fn launched_trace(notice: &SpoolFile) -> Option<PathBuf> {
    let path = fs::read(&notice.path).ok()?.get(PATH_AT..)?.to_vec();
    let path = PathBuf::from(std::ffi::OsString::from_vec(path));
    let found = TraceFile::peek(&path).ok()?;
    (found.id == notice.trace && found.has_launcher).then_some(path)
}

pub(super) fn withdraw(folders: &SpoolFolders, trace: TraceId) {
    for notice in folders.list_of(trace, NOTICE_EXTENSION) {
        let _ = fs::remove_file(notice.path);
    }
}

/// Removes the notices of launchers that were killed.
pub(crate) fn sweep(folders: &SpoolFolders) {
    let spools = folders.list(SPOOL_EXTENSION);
    for notice in folders.list(NOTICE_EXTENSION) {
        if spools.iter().all(|spool| spool.trace != notice.trace)
            && launched_trace(&notice).is_none()
        {
            let _ = fs::remove_file(notice.path);
        }
    }
}

/// A live process of a run.
pub(crate) struct LiveProcess {
    pub(crate) spool: Arc<Spool>,
    pub(super) manifest: Manifest,
    /// `None` for a spool that is only in this process's memory.
    entry: Option<SpoolFile>,
}

impl LiveProcess {
    fn open(entry: SpoolFile) -> Option<Self> {
        let file = entry.open().ok().filter(|_| entry.is_in_use())?;
        Self::new(Arc::new(Spool::open(&file).ok()??), Some(entry))
    }

    pub(super) fn new(spool: Arc<Spool>, entry: Option<SpoolFile>) -> Option<Self> {
        Some(Self {
            manifest: spool.manifest().ok()?,
            spool,
            entry,
        })
    }

    pub(crate) fn pid(&self) -> u32 {
        self.manifest.origin.process.pid
    }

    fn has_left(&self) -> bool {
        self.entry.as_ref().is_some_and(|entry| !entry.is_in_use())
    }
}

/// A run that is being traced.
#[derive(Clone)]
pub(crate) struct Run {
    pub(crate) path: PathBuf,
    pub(crate) id: TraceId,
    pub(crate) folders: SpoolFolders,
}

/// How an order went.
pub(crate) struct Answers {
    pub(crate) obeyed: usize,
    /// The ids of the processes that gave no answer in time.
    pub(crate) silent: Vec<u32>,
}

impl Run {
    /// This user's runs that have a live launcher or process.
    pub(crate) fn all(folders: &SpoolFolders) -> Vec<Self> {
        let notices = folders.list(NOTICE_EXTENSION).into_iter();
        let launched = notices.filter_map(|notice| Some((notice.trace, launched_trace(&notice)?)));
        let spools = folders.list(SPOOL_EXTENSION).into_iter();
        let traced = spools.filter_map(|entry| {
            Some((
                entry.trace,
                LiveProcess::open(entry)?.manifest.output.into(),
            ))
        });
        let mut runs: Vec<Self> = Vec::new();
        for (id, path) in launched.chain(traced) {
            if runs.iter().all(|run| run.id != id) {
                let folders = folders.clone();
                runs.push(Self { path, id, folders });
            }
        }
        runs
    }

    /// Tells a new process what it has missed, and gives the time that its periods count from. The
    /// spool must be ready, so that a later order reaches it directly.
    pub(crate) fn join(&self, spool: &Spool) -> u64 {
        let now = clock::boottime();
        let Some(notice) = notice_of(&self.folders, self.id) else {
            return now;
        };
        spool.give_order(Order::Window, number_at(&notice, WINDOW_AT).unwrap_or(0));
        number_at(&notice, EPOCH_AT).unwrap_or_else(|| {
            let _ = notice.write_all_at(&now.to_ne_bytes(), EPOCH_AT);
            now
        })
    }

    /// Each is mapped only while it is in hand, as a process can map only so many spools.
    pub(crate) fn members(&self) -> impl Iterator<Item = LiveProcess> {
        let spools = self.folders.list_of(self.id, SPOOL_EXTENSION);
        spools.into_iter().filter_map(LiveProcess::open)
    }

    /// Starts or stops recording, also in the processes that start later. A stop is obeyed once
    /// the window is in the file.
    pub(crate) fn switch(&self, on: bool) -> io::Result<Answers> {
        let number = window_order(on);
        if let Some(notice) = notice_of(&self.folders, self.id) {
            notice.write_all_at(&number.to_ne_bytes(), WINDOW_AT)?;
        }
        Ok(command(|| self.members(), Order::Window, number, |_| {}))
    }
}

/// The number of an [`Order::Window`] that is given now.
pub(crate) fn window_order(on: bool) -> u64 {
    clock::boottime() << 1 | u64::from(on)
}

/// Gives an order to all members, and waits for them. `obeyed` is called for each that has.
pub(super) fn command<M: Iterator<Item = LiveProcess>>(
    members: impl Fn() -> M,
    order: Order,
    number: u64,
    mut obeyed: impl FnMut(&LiveProcess),
) -> Answers {
    members().for_each(|member| member.spool.give_order(order, number));
    let since = Instant::now();
    let mut answers = Answers {
        obeyed: 0,
        silent: Vec::new(),
    };
    for member in members() {
        // It may have started meanwhile.
        member.spool.give_order(order, number);
        while !member.has_left() {
            if member.spool.has_obeyed(order, number) {
                answers.obeyed += 1;
                obeyed(&member);
                break;
            }
            if since.elapsed() > MAX_WAIT {
                answers.silent.push(member.pid());
                break;
            }
            std::thread::sleep(Duration::from_millis(2));
        }
    }
    answers
}

/// The live run that writes to this file.
pub(crate) fn find(folders: &SpoolFolders, path: &Path) -> io::Result<Option<Run>> {
    let id = TraceFile::peek(path)?.id;
    Ok(Run::all(folders).into_iter().find(|run| run.id == id))
}
