//! Numbers the strings of one kind in one group.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::perfetto::field;
use crate::perfetto::wire::Wire;

const GUESSES: usize = 256;
/// What an entry costs in memory, beside its text.
pub(super) const ENTRY_BYTES: usize = 48;

/// The length and both ends of a text. For one of up to 16 bytes, that is all of it.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Ends(usize, u64, u64);

impl Ends {
    #[inline(always)]
    fn of(text: &[u8]) -> Self {
        if let (Some(head), Some(tail)) = (text.first_chunk(), text.last_chunk()) {
            Self(
                text.len(),
                u64::from_ne_bytes(*head),
                u64::from_ne_bytes(*tail),
            )
        } else if let (Some(head), Some(tail)) = (text.first_chunk(), text.last_chunk()) {
            Self(
                text.len(),
                u32::from_ne_bytes(*head).into(),
                u32::from_ne_bytes(*tail).into(),
            )
        } else {
            Self(
                text.len(),
                text.iter()
                    .fold(0, |word, &byte| word << 8 | u64::from(byte)),
                0,
            )
        }
    }
}

pub(super) struct Interner {
    /// The field of `InternedData` that lists these strings.
    list: u32,
    ids: FxHashMap<Arc<str>, u32>,
    texts: Vec<Arc<str>>,
    /// By address. Most strings stay where they are, and comparing beats hashing.
    guesses: [(Ends, u32); GUESSES],
    bytes: usize,
}

impl Interner {
    pub(super) fn new(list: u32) -> Self {
        let guesses = [(Ends(usize::MAX, 0, 0), 0); GUESSES];
        Self {
            list,
            ids: FxHashMap::default(),
            texts: Vec::new(),
            guesses,
            bytes: 0,
        }
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    /// The text's id, counting from 1. A new text is added to `definitions`.
    #[inline(always)]
    pub(super) fn id(&mut self, text: &str, definitions: &mut Vec<u8>) -> u64 {
        let slot =
            ((text.as_ptr().addr() as u32).wrapping_mul(0x9e37_79b9) >> 24) as usize % GUESSES;
        let ends = Ends::of(text.as_bytes());
        let (known, id) = self.guesses[slot];
        if ends == known && (text.len() <= 16 || *self.texts[id as usize - 1] == *text) {
            return id.into();
        }
        self.guess_anew(slot, text, definitions).into()
    }

    #[cold]
    #[inline(never)]
    fn guess_anew(&mut self, slot: usize, text: &str, definitions: &mut Vec<u8>) -> u32 {
        let id = self.look_up(text, definitions);
        self.guesses[slot] = (Ends::of(text.as_bytes()), id);
        id
    }
    fn look_up(&mut self, text: &str, definitions: &mut Vec<u8>) -> u32 {
        if let Some(&id) = self.ids.get(text) {
            return id;
        }
        let kept = Arc::from(text);
        self.texts.push(Arc::clone(&kept));
        let id = self.texts.len() as u32;
        self.ids.insert(kept, id);
        self.bytes += text.len() + ENTRY_BYTES;
        definitions.message(self.list, |entry| {
            entry.uint(field::interned_entry::IID, id.into());
            entry.bytes(field::interned_entry::TEXT, text.as_bytes());
        });
        id
    }
}
