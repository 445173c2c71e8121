//! The values of a span's or event's fields.

use std::fmt::{self, Write};

use smallvec::SmallVec;
use tracing_core::field::{Field, Visit};

use crate::{Arg, Name, Value};

/// One long value must leave the others some of an event's room for text.
const MAX_VALUE_BYTES: usize = 1024;
const CUT_MARK: char = '…';

/// Counts the times that a span's fields were recorded anew.
pub(super) type Revision = u64;

enum Stored {
    Plain(Value<'static>),
    Text(String),
}

struct StoredField {
    index: usize,
    value: Stored,
    revision: Revision,
}

/// The latest value of each field.
#[derive(Default)]
pub(super) struct Fields(SmallVec<[StoredField; 4]>);

impl Fields {
    pub(super) fn update(&mut self, newer: Self, revision: Revision) {
        for entry in newer.0 {
            self.0.retain(|known| known.index != entry.index);
            self.0.push(StoredField { revision, ..entry });
        }
    }

    /// Removes a field, if it is text.
    pub(super) fn take_text(&mut self, index: usize) -> Option<String> {
        let is_it =
            |entry: &StoredField| entry.index == index && matches!(entry.value, Stored::Text(_));
        match self.0.remove(self.0.iter().position(is_it)?).value {
            Stored::Text(text) => Some(text),
            Stored::Plain(_) => None,
        }
    }

    /// The fields that were set in the revision `since` or later.
    pub(super) fn args(&self, keys: &[Name], since: Revision) -> SmallVec<[Arg<'_>; 8]> {
        let entries = self.0.iter().filter(|entry| entry.revision >= since);
        let args = entries.filter_map(|entry| {
            let value = match &entry.value {
                Stored::Plain(value) => *value,
                Stored::Text(text) => text.into(),
            };
            Some(Arg::new(*keys.get(entry.index)?, value))
        });
        args.collect()
    }

    fn push(&mut self, field: &Field, value: Stored) {
        self.0.push(StoredField {
            index: field.index(),
            value,
            revision: 0,
        });
    }
}

impl Visit for Fields {
    fn record_bool(&mut self, field: &Field, value: bool) {
        self.push(field, Stored::Plain(value.into()));
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.push(field, Stored::Plain(value.into()));
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.push(field, Stored::Plain(value.into()));
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.push(field, Stored::Plain(value.into()));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.record_debug(field, &format_args!("{value}"));
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        let mut text = Bounded(String::new());
        if write!(text, "{value:?}").is_err() {
            text.0.push(CUT_MARK);
        }
        self.push(field, Stored::Text(text.0));
    }
}

/// Fails when it is full, which stops the formatting of a huge value early.
struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let room = MAX_VALUE_BYTES - CUT_MARK.len_utf8() - self.0.len();
        self.0.push_str(&text[..text.floor_char_boundary(room)]);
        if text.len() <= room {
            Ok(())
        } else {
            Err(fmt::Error)
        }
    }
}
