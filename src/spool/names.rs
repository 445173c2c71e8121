//! Interned names: an append-only run of texts, each after its length.

use std::sync::PoisonError;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use rustc_hash::FxHashMap;

use super::Spool;
use super::layout::NAME_BYTES;
use super::record::{Name, Names};
use super::sync::Mutex;

const MAX_NAMES: usize = 1 << 15;
/// One name may not use up the room of all others.
const MAX_NAME_BYTES: usize = 64 << 10;
const LENGTH_BYTES: usize = 4;

#[derive(Default)]
pub(super) struct NameInterner(Mutex<FxHashMap<Box<str>, u32>>);

impl Spool {
    pub(super) fn intern_built_ins(&self) {
        for text in Name::BUILT_IN {
            self.append_name(text);
        }
    }

    /// Stores the text once. `None` if the table is full, or the spool closed. It takes a lock.
    pub(crate) fn try_intern(&self, text: &str) -> Option<Name> {
        // In a forked child, the lock may belong to a thread that is not there.
        self.is_accepting()
            .then(|| self.append_name(&text[..text.floor_char_boundary(MAX_NAME_BYTES)]))?
    }

    /// As [`Spool::try_intern`], with a placeholder for a name that finds no room.
    pub(crate) fn intern(&self, text: &str) -> Name {
        self.try_intern(text).unwrap_or(Name {
            id: Name::TABLE_FULL_ID,
            owner: self.id,
        })
    }

    fn append_name(&self, text: &str) -> Option<Name> {
        let mut ids = self
            .interner
            .0
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        if !ids.contains_key(text) {
            let entry = [&(text.len() as u32).to_le_bytes(), text.as_bytes()].concat();
            let start = self.header().name_bytes.load(Relaxed) as usize;
            if start + entry.len() > NAME_BYTES || ids.len() == MAX_NAMES {
                return None;
            }
            let place = self.layout().names.after(start);
            // SAFETY: the range is inside the area and not yet published, and we hold the lock.
            unsafe { place.copy_from_nonoverlapping(entry.as_ptr(), entry.len()) };
            self.header()
                .name_bytes
                .store((start + entry.len()) as u32, Release);
            let id = ids.len() as u32 + 1;
            ids.insert(text.into(), id);
        }
        Some(Name {
            id: ids[text],
            owner: self.id,
        })
    }
}

/// The writer's copy of the names, checked once.
#[derive(Default)]
pub(crate) struct NameCache {
    texts: Vec<Box<str>>,
    bytes_read: usize,
}

impl NameCache {
    /// Takes in the new names. Records that were published before this call can then be read.
    pub(crate) fn refresh(&mut self, spool: &Spool) {
        let published = (spool.header().name_bytes.load(Acquire) as usize).min(NAME_BYTES);
        // SAFETY: the range is inside the area, and published bytes never change.
        let all = unsafe { spool.layout().names.first(published) };
        while let Some((length, rest)) = all
            .get(self.bytes_read..)
            .and_then(<[u8]>::split_first_chunk::<LENGTH_BYTES>)
            && let Some(text) = rest.get(..u32::from_le_bytes(*length) as usize)
        {
            self.texts.push(String::from_utf8_lossy(text).into());
            self.bytes_read += LENGTH_BYTES + text.len();
        }
    }
}

impl Names for NameCache {
    #[inline(always)]
    fn text(&self, id: u32) -> Option<&str> {
        self.texts
            .get((id as usize).wrapping_sub(1))
            .map(|text| &**text)
    }
}
