//! A node's layers: the ranges that were open on its thread when it was captured.

use std::sync::{Arc, Mutex, OnceLock};

use rustc_hash::FxHashMap;

use crate::capture::kernels::names::SliceName;
use crate::capture::{lock, open_ranges};
use crate::event::name::stem;
use crate::spool::Spool;
use crate::spool::record::{MAX_PROJECTED_DEPTH, Text};

/// Kernels need the tracer's table of names too, so layers get only this much of it.
const MAX_INTERNED: usize = 8192;
const MAX_INTERNED_BYTES: usize = 512 << 10;

#[derive(Clone)]
pub(super) struct Layer {
    /// Tells it from other ranges of its name.
    pub(super) serial: u32,
    name: Arc<str>,
}

/// At least one range, outermost first.
pub(crate) struct Layers {
    pub(super) ranges: Vec<Layer>,
    /// Their names, a line each, by how many of the outermost are left out.
    texts: [OnceLock<SliceName>; MAX_PROJECTED_DEPTH],
}

impl Layers {
    fn new(ranges: Vec<Layer>) -> Option<Arc<Self>> {
        let texts = Default::default();
        (!ranges.is_empty()).then(|| Arc::new(Self { ranges, texts }))
    }

    /// The ranges that are open on this thread. They share what they can with `earlier` ones.
    pub(crate) fn open_now(earlier: Option<&Arc<Self>>) -> Option<Arc<Self>> {
        let known = earlier.map_or(&[][..], |layers| &layers.ranges);
        let mut ranges = Vec::new();
        let mut are_known = true;
        open_ranges::for_each(|serial, name| {
            let same = known.get(ranges.len()).filter(|it| it.serial == serial);
            are_known &= same.is_some();
            ranges.push(same.cloned().unwrap_or_else(|| Layer {
                serial,
                name: name.replace('\n', " ").into(),
            }));
        });
        if are_known && ranges.len() == known.len() {
            return earlier.cloned();
        }
        Self::new(ranges)
    }

    /// The ranges that are around both.
    pub(super) fn common(this: &Arc<Self>, other: &Self) -> Option<Arc<Self>> {
        let pairs = this.ranges.iter().zip(&other.ranges);
        let count = pairs.take_while(|(a, b)| a.serial == b.serial).count();
        if count == this.ranges.len() {
            return Some(Arc::clone(this));
        }
        Self::new(this.ranges[..count].to_vec())
    }

    /// How many of the outermost ranges this thread is in again, by the name of the last of them.
    /// `step 7` counts as `step 2`, in which the graph was captured.
    pub(super) fn count_open_again(&self) -> usize {
        fn family(name: &str) -> &str {
            stem(name).unwrap_or(name)
        }
        let mut count = 0;
        open_ranges::for_each(|_, open| {
            let same = (self.ranges.iter()).rposition(|range| family(&range.name) == family(open));
            count = count.max(same.map_or(0, |index| index + 1));
        });
        count
    }

    /// `None` if no range is left.
    pub(super) fn text(&self, left_out: usize, names: &LayerNames) -> Option<Text<'_>> {
        let shown = self.ranges.get(left_out..).filter(|it| !it.is_empty())?;
        let join = || {
            let lines: Vec<&str> = shown.iter().map(|range| &*range.name).collect();
            names.store(lines.join("\n"))
        };
        Some(self.texts[left_out].get_or_init(join).text())
    }
}

/// Interns the texts of layers while they are few.
pub(crate) struct LayerNames {
    spool: Arc<Spool>,
    interned: Mutex<Interned>,
}

#[derive(Default)]
struct Interned {
    names: FxHashMap<String, SliceName>,
    bytes: usize,
}

impl LayerNames {
    pub(crate) fn new(spool: &Arc<Spool>) -> Self {
        Self {
            spool: Arc::clone(spool),
            interned: Mutex::default(),
        }
    }

    fn store(&self, text: String) -> SliceName {
        let mut interned = lock(&self.interned);
        if let Some(name) = interned.names.get(&text) {
            return name.clone();
        }
        let has_room = interned.names.len() < MAX_INTERNED && interned.bytes < MAX_INTERNED_BYTES;
        let Some(name) = has_room.then(|| self.spool.try_intern(&text)).flatten() else {
            return SliceName::Spelled(text.into());
        };
        interned.bytes += text.len();
        interned.names.insert(text, SliceName::Interned(name));
        SliceName::Interned(name)
    }
}
