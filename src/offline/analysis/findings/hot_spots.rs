//! From time by place to the few places that are worth naming.

use std::collections::BTreeMap;

use crate::offline::analysis::places::{NOWHERE, PlaceId, Places};

/// Time, and the largest piece of it: how long that is, and when it begins.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Lost {
    pub time: u64,
    pub largest: (u64, u64),
    /// In at least this many gaps.
    pub gaps: u64,
}

impl Lost {
    pub fn add(&mut self, other: Self) {
        self.time = self.time.saturating_add(other.time);
        self.largest = self.largest.max(other.largest);
        self.gaps = self.gaps.max(other.gaps);
    }
}

#[derive(Default)]
struct Node {
    own: Lost,
    /// With the places inside it.
    all: Lost,
    inside: Vec<PlaceId>,
}

/// A piece of the host's work.
pub(super) struct HotSpot {
    pub place: PlaceId,
    pub lost: Lost,
    /// No slice is around just this time: it lies between the launches of a larger place.
    pub is_vague: bool,
}

pub(super) struct HotSpots<'a> {
    places: &'a Places,
    nodes: BTreeMap<PlaceId, Node>,
}

impl<'a> HotSpots<'a> {
    pub fn new(times: impl IntoIterator<Item = (PlaceId, Lost)>, places: &'a Places) -> Self {
        let mut pending = BTreeMap::from([(NOWHERE, Node::default())]);
        for (place, lost) in times {
            pending.entry(place).or_default().own.add(lost);
        }
        // Inner places have greater numbers, so each is complete when its turn comes.
        let mut nodes = BTreeMap::new();
        while let Some((place, mut node)) = pending.pop_last() {
            node.all.add(node.own);
            if place != NOWHERE {
                let outer = pending.entry(places[place].around).or_default();
                outer.all.add(node.all);
                outer.inside.push(place);
            }
            nodes.insert(place, node);
        }
        Self { places, nodes }
    }

    pub fn of_times(times: impl Iterator<Item = (PlaceId, u64)>, places: &'a Places) -> Self {
        Self::new(
            times.map(|(place, time)| {
                (
                    place,
                    Lost {
                        time,
                        ..Lost::default()
                    },
                )
            }),
            places,
        )
    }

    pub fn total(&self) -> Lost {
        self.nodes[&NOWHERE].all
    }

    /// The innermost place that has more than half of all the time.
    pub fn dominant(&self) -> PlaceId {
        self.dominant_in(NOWHERE)
    }

    fn dominant_in(&self, outer: PlaceId) -> PlaceId {
        let half = self.nodes[&outer].all.time / 2;
        let mut place = outer;
        while let Some(&inner) =
            (self.nodes[&place].inside.iter()).find(|it| self.nodes[it].all.time > half)
        {
            place = inner;
        }
        place
    }

    /// The one place with the most time of its own.
    pub fn largest(&self) -> (PlaceId, Lost) {
        self.own_times().max_by_key(|it| it.1).unwrap_or_default()
    }

    pub fn own_times(&self) -> impl Iterator<Item = (PlaceId, Lost)> {
        self.nodes.iter().map(|(&place, node)| (place, node.own))
    }

    /// Whether some function of the user's inside the place takes at least this long.
    fn has_own_function(&self, place: PlaceId, least: u64) -> bool {
        let mut large =
            (self.nodes[&place].inside.iter()).filter(|it| self.nodes[it].all.time >= least);
        large
            .any(|&inner| self.places[inner].is_own_function || self.has_own_function(inner, least))
    }

    /// The pieces of work that take at least this long. A place in which nothing is launched is
    /// one piece. One that launches, such as the step, is taken apart, and so is one in which
    /// samples have found a function of the user's.
    pub fn pieces(&self, least: u64) -> Vec<HotSpot> {
        let mut pieces = Vec::new();
        let mut outer = vec![NOWHERE];
        while let Some(place) = outer.pop() {
            let node = &self.nodes[&place];
            if !self.places[place].launches && !self.has_own_function(place, least) {
                let place = self.dominant_in(place);
                pieces.push(HotSpot {
                    place,
                    lost: node.all,
                    is_vague: false,
                });
                continue;
            }
            let mut rest = node.own;
            for inner in &node.inside {
                match self.nodes[inner].all {
                    large if large.time >= least => outer.push(*inner),
                    small => rest.add(small),
                }
            }
            if rest.time >= least {
                pieces.push(HotSpot {
                    place,
                    lost: rest,
                    is_vague: true,
                });
            }
        }
        pieces
    }
}
