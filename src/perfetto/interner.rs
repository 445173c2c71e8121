//! Numbers the strings of one group.

use rustc_hash::FxHashMap;

const RECENT_SLOTS: usize = 256;

pub(super) struct Interner {
    ids: FxHashMap<Box<str>, u32>,
    texts: Vec<Box<str>>,
    /// Guesses by address. Most strings stay where they are, and comparing beats hashing.
    recent: Box<[u32; RECENT_SLOTS]>,
}

impl Default for Interner {
    fn default() -> Self {
        Self {
            ids: FxHashMap::default(),
            texts: Vec::new(),
            recent: Box::new([0; RECENT_SLOTS]),
        }
    }
}

impl Interner {
    /// The text's id, counting from 1. `define` is called if the text is new.
    #[inline]
    pub(super) fn id(&mut self, text: &str, define: impl FnOnce(u64)) -> u64 {
        let slot = (text.as_ptr().addr().wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) % RECENT_SLOTS;
        let guess = self.recent[slot];
        if self
            .texts
            .get(guess as usize)
            .is_none_or(|known| **known != *text)
        {
            self.recent[slot] = self.look_up(text, define);
        }
        u64::from(self.recent[slot]) + 1
    }

    #[inline(never)]
    fn look_up(&mut self, text: &str, define: impl FnOnce(u64)) -> u32 {
        if let Some(&index) = self.ids.get(text) {
            return index;
        }
        let index = self.texts.len() as u32;
        self.texts.push(text.into());
        self.ids.insert(text.into(), index);
        define(u64::from(index) + 1);
        index
    }
}
