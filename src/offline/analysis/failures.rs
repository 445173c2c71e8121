//! The calls that failed, by function and error.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

/// Further kinds are counted under [`OTHER`].
const MAX_KINDS: usize = 1000;
const MAX_TEXT_BYTES: usize = 200;
const OTHER: &str = "(other)";

#[derive(Debug, Serialize)]
pub(crate) struct FailedCalls {
    pub function: String,
    pub error: String,
    pub count: u64,
    pub first_ns: u64,
}

/// By function and error: how many, and when the first began.
#[derive(Default)]
pub(super) struct Failures(BTreeMap<[String; 2], (u64, u64)>);

impl Failures {
    pub(super) fn add(&mut self, function: &str, error: &str, start: u64) {
        let cut = |text: &str| text[..text.floor_char_boundary(MAX_TEXT_BYTES)].to_owned();
        let mut key = [function, error].map(cut);
        if self.0.len() >= MAX_KINDS && !self.0.contains_key(&key) {
            key = [OTHER; 2].map(cut);
        }
        let (count, first) = self.0.entry(key).or_insert((0, start));
        *count += 1;
        *first = start.min(*first);
    }

    /// The most frequent first.
    pub(super) fn list(&self) -> Vec<FailedCalls> {
        let mut list: Vec<_> = (self.0.iter())
            .map(|([function, error], &(count, first_ns))| FailedCalls {
                function: function.clone(),
                error: error.clone(),
                count,
                first_ns,
            })
            .collect();
        list.sort_by_key(|failed| (Reverse(failed.count), failed.first_ns));
        list
    }
}
