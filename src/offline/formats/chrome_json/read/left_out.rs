//! Counts what is not carried over, by kind.

use std::cmp::Reverse;
use std::collections::BTreeMap;

/// Kinds are made of the file's own words, so there may be any number of them.
const MAX_KINDS: usize = 32;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct LeftOut(BTreeMap<String, u64>);

impl LeftOut {
    pub(super) fn add(&mut self, kind: &str, count: u64) {
        if let Some(known) = self.0.get_mut(kind) {
            *known += count;
        } else if count > 0 {
            self.0.insert(kind.into(), count);
        }
    }

    /// Counts one event of a kind that the file names by `word`.
    pub(super) fn add_named(&mut self, kind: &str, word: &str) {
        let named = format!("{kind} {:?}", &word[..word.floor_char_boundary(40)]);
        let has_room = self.0.len() < MAX_KINDS || self.0.contains_key(&named);
        self.add(if has_room { &named } else { kind }, 1);
    }

    pub(super) fn summary(&self) -> Option<String> {
        let mut kinds: Vec<_> = self.0.iter().collect();
        kinds.sort_by_key(|(_, count)| Reverse(**count));
        let kinds: Vec<_> = (kinds.iter())
            .map(|(kind, count)| format!("{kind} ({count})"))
            .collect();
        (!kinds.is_empty()).then(|| format!("not carried over: {}", kinds.join(", ")))
    }
}
