//! Counts the launches whose promised work never came, by kernel and stream.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::launch::Launch;
use crate::event::MissingWork;
use crate::spool::record::{Nameless, Names, RawLabel};

/// Further names are summed in one entry.
const MAX_NAMES: usize = 100;

const OTHER_NAMES: &str = "other kernels";

/// The launches that owed work and that a checkpoint had no room for, by name and stream.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Unsaved(FxHashMap<(Title, Option<u32>), u64>);

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
enum Title {
    Interned(u32),
    Spelled(Box<str>),
}

impl Unsaved {
    pub(super) fn count(&mut self, launch: Launch<'_>) {
        let label = launch.inherited_args();
        let spelled = || Title::Spelled(label.decode(&Nameless).1.into());
        let mut key = (
            label.name_id().map_or_else(spelled, Title::Interned),
            launch.stream_number(),
        );
        if self.0.len() >= MAX_NAMES && !self.0.contains_key(&key) {
            key = (Title::Spelled(OTHER_NAMES.into()), None);
        }
        *self.0.entry(key).or_default() += 1;
    }

    pub(super) fn total(&self) -> u64 {
        self.0.values().sum()
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Missing {
    list: Vec<MissingWork>,
    /// The name and stream that were counted last, and their place in the list.
    last: Option<((u32, Option<u32>), usize)>,
}

impl Missing {
    #[inline(always)]
    pub(super) fn count(
        &mut self,
        inherited_args: RawLabel<'_>,
        stream: Option<u32>,
        names: &impl Names,
    ) {
        let key = inherited_args.name_id().map(|name| (name, stream));
        let place = match self.last {
            Some((last, place)) if Some(last) == key => place,
            _ => self.place_of(inherited_args.decode(names).1, stream),
        };
        self.last = key.map(|key| (key, place));
        if let Some(work) = self.list.get_mut(place) {
            work.count += 1;
        }
    }

    pub(super) fn add_unsaved(&mut self, unsaved: &Unsaved, names: &impl Names) {
        for ((title, stream), &count) in &unsaved.0 {
            let name = match title {
                Title::Interned(id) => names.text(*id).unwrap_or(OTHER_NAMES),
                Title::Spelled(name) => name,
            };
            let place = self.place_of(name, *stream);
            self.list[place].count += count;
        }
    }

    fn place_of(&mut self, name: &str, stream: Option<u32>) -> usize {
        let find = |(name, stream)| {
            (self.list.iter()).position(|work| work.name == name && work.stream == stream)
        };
        let is_listed = self.list.len() < MAX_NAMES || find((name, stream)).is_some();
        let (name, stream) = if is_listed {
            (name, stream)
        } else {
            (OTHER_NAMES, None)
        };
        find((name, stream)).unwrap_or_else(|| {
            self.list.push(MissingWork {
                name: name.into(),
                stream,
                count: 0,
            });
            self.list.len() - 1
        })
    }

    pub(super) fn take(&mut self) -> Vec<MissingWork> {
        std::mem::take(self).list
    }
}
