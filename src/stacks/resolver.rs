//! From the frames in a spool to the text of a `stack`.

use std::cell::{Cell, RefCell};
use std::ffi::OsStr;
use std::path::Path;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::binary::{Binary, Function};
use crate::event::frame::FrameText;
use crate::spool::Spool;
use crate::spool::record::{Frame, StackId};
use crate::spool::stacks::{FrameSource, SourceId};
use crate::sys::FileStamp;

/// Past this, texts are forgotten and made anew.
const MAX_TEXT_BYTES: usize = 32 << 20;
/// What an entry costs beside its text.
const ENTRY_BYTES: usize = 48;
/// The binaries whose debug information no longer fits get function names alone.
const MAX_DEBUG_INFO_BYTES: u64 = 256 << 20;
/// More binaries than this are forgotten and read anew.
const MAX_BINARIES: usize = 512;
/// What every thread begins in.
const START_UP_FUNCTIONS: [&str; 7] = [
    "_start",
    "__libc_start_main",
    "__libc_start_call_main",
    "start_thread",
    "clone",
    "__clone",
    "clone3",
];
/// The compiler makes such a function for each kernel, and `<<<>>>` calls it.
const KERNEL_STUB: &str = "__device_stub__";

struct Binaries {
    by_file: FxHashMap<FileStamp, Option<Binary>>,
    debug_info_room: u64,
}

impl Default for Binaries {
    fn default() -> Self {
        Self {
            by_file: FxHashMap::default(),
            debug_info_room: MAX_DEBUG_INFO_BYTES,
        }
    }
}

pub(crate) struct Resolver {
    spool: Arc<Spool>,
    binaries: RefCell<Binaries>,
    /// The lines of each frame: several where functions are inlined, and none for a stub.
    frames: RefCell<FxHashMap<Frame, Box<[String]>>>,
    /// Nothing is removed or replaced but through `&mut self`.
    stacks: RefCell<FxHashMap<StackId, String>>,
    text_bytes: Cell<usize>,
}

impl Resolver {
    pub(crate) fn new(spool: Arc<Spool>) -> Self {
        Self {
            spool,
            binaries: RefCell::default(),
            frames: RefCell::default(),
            stacks: RefCell::default(),
            text_bytes: Cell::new(0),
        }
    }

    /// Keeps its memory bounded. Call it now and then.
    #[inline]
    pub(crate) fn trim(&mut self) {
        if self.text_bytes.get() > MAX_TEXT_BYTES
            || self.binaries.get_mut().by_file.len() > MAX_BINARIES
        {
            let binaries = self.binaries.take();
            *self = Self::new(Arc::clone(&self.spool));
            if binaries.by_file.len() <= MAX_BINARIES {
                self.binaries.replace(binaries);
            }
        }
    }

    pub(crate) fn stack(&self, stack: StackId) -> &str {
        let mut stacks = self.stacks.borrow_mut();
        let text: *const str = &**stacks.entry(stack).or_insert_with(|| {
            let text = self.text(&self.spool.frames_of(stack));
            self.count(&text);
            text
        });
        // SAFETY: the text is on the heap, where it stays for as long as `self` is borrowed.
        unsafe { &*text }
    }

    pub(crate) fn text(&self, frames: &[Frame]) -> String {
        let mut known = self.frames.borrow_mut();
        for &frame in frames {
            known.entry(frame).or_insert_with(|| self.lines_of(frame));
        }
        let lines = frames.iter().flat_map(|frame| &known[frame]);
        let mut lines: Vec<&str> = lines.map(String::as_str).collect();
        // In a stripped program, `_start` has no name.
        if let [.., called, _] = lines[..]
            && FrameText::parse(called).function == "__libc_start_main"
        {
            lines.pop();
        }
        while lines.len() > 1 && lines.pop_if(|line| is_start_up(line)).is_some() {}
        lines.join("\n")
    }

    fn count(&self, text: &str) {
        self.text_bytes
            .set(self.text_bytes.get() + text.len() + ENTRY_BYTES);
    }

    fn lines_of(&self, frame: Frame) -> Box<[String]> {
        let (source, position) = SourceId::of(frame);
        let lines = match self.spool.source(source) {
            Some(FrameSource::Binary { path, stamp }) => self.native_lines(&path, stamp, position),
            Some(FrameSource::PythonFunction { name, file }) => {
                vec![line(&name, &file, Some(position as u32))]
            }
            Some(FrameSource::Remark(text)) => vec![text],
            None => vec!["(damaged)".into()],
        };
        lines.iter().for_each(|line| self.count(line));
        lines.into()
    }

    fn native_lines(&self, path: &OsStr, stamp: Option<FileStamp>, address: u64) -> Vec<String> {
        let Binaries {
            by_file,
            debug_info_room,
        } = &mut *self.binaries.borrow_mut();
        let binary = stamp.and_then(|stamp| {
            let read = || Binary::read(Path::new(path), stamp, debug_info_room);
            by_file.entry(stamp).or_insert_with(read).as_ref()
        });
        let (path, unnamed) = (path.to_string_lossy(), format!("{address:#x}"));
        let Some(binary) = binary else {
            return vec![line(&unnamed, &path, None)];
        };
        let describe = |function: Function| {
            let name = function.name.as_ref().unwrap_or(&unnamed);
            (!name.contains(KERNEL_STUB)).then(|| match &function.file_and_line {
                Some((file, number)) => line(name, file, Some(*number)),
                None => line(name, &path, None),
            })
        };
        binary
            .functions_at(address)
            .into_iter()
            .filter_map(describe)
            .collect()
    }
}

fn line(function: &str, file: &str, line: Option<u32>) -> String {
    FrameText {
        function,
        file,
        line,
    }
    .to_string()
    .replace('\n', " ")
}

fn is_start_up(line: &str) -> bool {
    let frame = FrameText::parse(line);
    START_UP_FUNCTIONS.contains(&frame.function)
        || (!frame.has_symbol() && frame.file_name().starts_with("libc."))
}
