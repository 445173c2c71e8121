//! The table of stacks. The process and its launcher add to it, and the writer resolves it.
//!
//! An entry is known by the index of its first word, so zero is none.
//!
//! ```text
//! source   its length in bytes, then a serialised FrameSource
//! stack    the stack around it or zero, then its innermost frame
//! frame    a source (24 bits) | an address or a line (40)
//! ```

use std::ffi::OsString;
use std::num::NonZeroU32;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use serde::{Deserialize, Serialize};

use super::Spool;
use super::layout::STACK_WORDS;
use super::record::{Frame, MAX_FRAMES, StackId};
use crate::sys::{FileStamp, PAGE_BYTES};

const POSITION_BITS: u32 = 40;

/// What frames lie in.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum FrameSource {
    /// A program or library. It has no stamp if its file is gone.
    Binary {
        path: OsString,
        stamp: Option<FileStamp>,
    },
    PythonFunction {
        name: String,
        file: String,
    },
    /// What stands in place of frames.
    Remark(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct SourceId(u32);

impl SourceId {
    /// `position` is an address as the binary was linked, or a line.
    pub(crate) fn frame(self, position: u64) -> Frame {
        (u64::from(self.0) << POSITION_BITS) | (position % (1 << POSITION_BITS))
    }

    /// The source of a frame, and its position there.
    pub(crate) fn of(frame: Frame) -> (Self, u64) {
        let source = Self((frame >> POSITION_BITS) as u32);
        (source, frame % (1 << POSITION_BITS))
    }
}

// The records that name an entry publish it, so relaxed accesses do.
impl Spool {
    /// `None` if the table or its file system is full.
    fn add_entry(&self, words: &[u64]) -> Option<NonZeroU32> {
        let area = &self.layout().stacks;
        let count = words.len() as u64;
        let fits = |used| Some(used + count).filter(|&end| end < STACK_WORDS as u64);
        let start = area.used.fetch_update(Relaxed, Relaxed, fits).ok()? + 1;
        let room = &area.words[start as usize..][..words.len()];
        if start + count > area.backed.load(Relaxed) {
            fill_holes(room)?;
            let end = room.as_ptr_range().end.addr();
            let rest_of_page = (end.next_multiple_of(PAGE_BYTES) - end) as u64 / 8;
            area.backed.fetch_max(start + count + rest_of_page, Relaxed);
        }
        for (place, &word) in room.iter().zip(words) {
            place.store(word, Relaxed);
        }
        NonZeroU32::new(start as u32)
    }

    fn entry_word(&self, index: u64) -> Option<u64> {
        let area = &self.layout().stacks;
        let word = area.words.get(index as usize)?;
        (index < area.backed.load(Relaxed)).then(|| word.load(Relaxed))
    }

    pub(crate) fn add_source(&self, source: &FrameSource) -> Option<SourceId> {
        let bytes = postcard::to_stdvec(source).ok()?;
        let mut words = vec![0; 1 + bytes.len().div_ceil(8)];
        words[0] = bytes.len() as u64;
        bytemuck::cast_slice_mut(&mut words[1..])[..bytes.len()].copy_from_slice(&bytes);
        self.add_entry(&words).map(|index| SourceId(index.get()))
    }

    pub(crate) fn source(&self, SourceId(index): SourceId) -> Option<FrameSource> {
        let length = self.entry_word(index.into())?;
        let indices = (1..=length.div_ceil(8)).map(|offset| u64::from(index) + offset);
        let words: Vec<u64> = indices
            .map(|at| self.entry_word(at))
            .collect::<Option<_>>()?;
        postcard::from_bytes(bytemuck::cast_slice(&words)).ok()
    }

    pub(crate) fn add_stack(&self, around: Option<StackId>, frame: Frame) -> Option<StackId> {
        let around = around.map_or(0, |stack| stack.0.get());
        self.add_entry(&[around.into(), frame]).map(StackId)
    }

    /// The innermost first.
    pub(crate) fn frames_of(&self, stack: StackId) -> Vec<Frame> {
        let around = |&index: &u64| self.entry_word(index).filter(|&around| around != 0);
        let entries = std::iter::successors(Some(stack.0.get().into()), around);
        let frames = entries.map_while(|index| self.entry_word(index.checked_add(1)?));
        frames.take(MAX_FRAMES).collect()
    }
}

/// Has the kernel write first. On a full file system it fails, where we would get SIGBUS.
fn fill_holes(room: &[AtomicU64]) -> Option<()> {
    let bytes = size_of_val(room);
    // SAFETY: the room is ours to write. The C library's function might do so itself.
    let written = unsafe {
        libc::syscall(
            libc::SYS_getrandom,
            room.as_ptr(),
            bytes,
            libc::GRND_NONBLOCK,
        )
    };
    (written == bytes as i64).then_some(())
}
