//! Where a thread is in its program: each chain of open slices and of frames inside them, numbered.

use std::ops::Index;

use rustc_hash::FxHashMap;

use super::names::{NameId, Seen, SliceKind, SliceNames};

/// Further places count as the one around them.
const MAX_PLACES: usize = 1 << 18;
/// Frames get no more, so that slices keep some.
const MAX_PLACES_WITH_FRAMES: usize = MAX_PLACES * 3 / 4;

/// A place has a greater number than those around it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct PlaceId(pub u32);

/// Outside any slice.
pub(super) const NOWHERE: PlaceId = PlaceId(0);

#[derive(Clone, Copy, Default)]
pub(super) struct Place {
    pub around: PlaceId,
    /// The family of its innermost slice, and of the innermost range around that.
    pub name: Option<NameId>,
    pub range: Option<NameId>,
    /// Work is launched here, or somewhere inside.
    pub launches: bool,
    /// It is a function of the user's, in a stack.
    pub is_own_function: bool,
    /// It is the time for which the thread was blocked in the place around it.
    pub is_blocked: bool,
    /// The innermost place that is a slice: itself, or one around it.
    pub slice: PlaceId,
}

pub(super) struct Places {
    places: Vec<Place>,
    ids: FxHashMap<(PlaceId, NameId), PlaceId>,
}

impl Default for Places {
    fn default() -> Self {
        let nowhere = Place {
            launches: true,
            ..Place::default()
        };
        Self {
            places: vec![nowhere],
            ids: FxHashMap::default(),
        }
    }
}

impl Places {
    #[inline]
    pub fn inside(&mut self, around: PlaceId, family: NameId, names: &SliceNames) -> PlaceId {
        match self.ids.get(&(around, family)) {
            Some(&id) => id,
            None => self.add(around, family, names),
        }
    }

    /// `frames` are the outermost first.
    pub fn in_frames(&mut self, around: PlaceId, frames: &[NameId], names: &SliceNames) -> PlaceId {
        let mut place = around;
        for &frame in frames {
            let is_known = || self.ids.contains_key(&(place, frame));
            if self.places.len() >= MAX_PLACES_WITH_FRAMES && !is_known() {
                // A part of the stack would name the wrong function.
                return around;
            }
            place = self.inside(place, frame, names);
        }
        place
    }

    /// The place in which the thread was blocked, or else this one.
    pub fn unblocked(&self, id: PlaceId) -> PlaceId {
        if self[id].is_blocked {
            self[id].around
        } else {
            id
        }
    }

    #[cold]
    fn add(&mut self, around: PlaceId, family: NameId, names: &SliceNames) -> PlaceId {
        if self.places.len() == MAX_PLACES {
            return around;
        }
        let (outer, kind) = (self[around], names[family].kind);
        let is_range = |&name: &NameId| names[name].kind == SliceKind::Range;
        let id = PlaceId(self.places.len() as u32);
        self.places.push(Place {
            around,
            name: Some(family),
            range: outer.name.filter(is_range).or(outer.range),
            launches: false,
            is_own_function: matches!(
                kind,
                SliceKind::StackFrame {
                    is_own: true,
                    is_line: false
                }
            ),
            is_blocked: kind == SliceKind::Observed(Seen::Blocked),
            slice: match kind {
                SliceKind::StackFrame { .. } | SliceKind::Observed(_) => outer.slice,
                _ => id,
            },
        });
        self.ids.insert((around, family), id);
        id
    }

    pub fn note_launch(&mut self, mut id: PlaceId) {
        while !self[id].launches {
            self.places[id.0 as usize].launches = true;
            id = self[id].around;
        }
    }

    /// The families of its slices, the innermost first.
    pub fn chain(&self, id: PlaceId) -> impl Iterator<Item = NameId> {
        let outwards = std::iter::successors(Some(id), |&id| Some(self[id].around));
        outwards.map_while(|id| self[id].name)
    }
}

impl Index<PlaceId> for Places {
    type Output = Place;

    fn index(&self, id: PlaceId) -> &Place {
        &self.places[id.0 as usize]
    }
}
