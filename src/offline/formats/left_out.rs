//! Counts what is not carried over, by kind.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;

use super::limits;

/// Kinds are made of the file's own words, so there may be any number of them.
const MAX_KINDS: usize = 32;

pub(super) const IMPOSSIBLE_TIMES: &str = "events whose times cannot be true";
pub(super) const BAD_EVENTS: &str = "events with a bad value";

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct LeftOut {
    counts: BTreeMap<String, u64>,
    first_fault: Option<String>,
}

impl LeftOut {
    pub(super) fn add(&mut self, kind: &str, count: u64) {
        if let Some(known) = self.counts.get_mut(kind) {
            *known += count;
        } else if count > 0 {
            self.counts.insert(kind.into(), count);
        }
    }

    /// Counts something that is damaged. `fault` says where and how, and the first is kept.
    pub(super) fn add_fault(&mut self, kind: &str, fault: impl FnOnce() -> String) {
        self.add(kind, 1);
        self.first_fault.get_or_insert_with(fault);
    }

    /// Counts one event of a kind that the file names by `word`.
    pub(super) fn add_named(&mut self, kind: &str, word: &str) {
        let named = format!("{kind} {:?}", &word[..word.floor_char_boundary(40)]);
        let has_room = self.counts.len() < MAX_KINDS || self.counts.contains_key(&named);
        self.add(if has_room { &named } else { kind }, 1);
    }

    pub(super) fn absorb(&mut self, other: Self) {
        for (kind, count) in &other.counts {
            self.add(kind, *count);
        }
        self.first_fault = self.first_fault.take().or(other.first_fault);
    }

    /// The error for a file that gave no event. `file` is what to call it.
    pub(super) fn nothing_to_read(&self, file: &str, cut_off: bool) -> io::Error {
        limits::refusal(match (cut_off, self.summary()) {
            (_, Some(summary)) => format!("{file} has no event that can be used; {summary}"),
            (true, None) => format!("{file} is cut off before its first whole event"),
            (false, None) => format!("{file} holds no trace events"),
        })
    }

    pub(super) fn summary(&self) -> Option<String> {
        let mut kinds: Vec<_> = self.counts.iter().collect();
        kinds.sort_by_key(|(_, count)| Reverse(**count));
        let kinds: Vec<_> = (kinds.iter())
            .map(|(kind, count)| format!("{kind} ({count})"))
            .collect();
        let fault = self.first_fault.as_ref();
        let fault = fault.map_or(String::new(), |fault| format!("; first fault: {fault}"));
        (!kinds.is_empty()).then(|| format!("not carried over: {}{fault}", kinds.join(", ")))
    }
}
