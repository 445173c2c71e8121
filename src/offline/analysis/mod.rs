//! Why is the GPU not busy? docs/analysis.md says what each answer means.
//!
//! A [`SpanCollector`] takes events in any order and boils each slice down to a small record. The
//! records are sorted by time, on disk if they are many. Each analysis is then one sweep over
//! them, which holds only what is open at that moment. The summary's sweep also fills a ledger.
//! From that come the steps, the profile of their steady state, and the findings.

mod call_stacks;
mod collect;
mod collectives;
mod communication;
pub(crate) mod diff;
mod distribution;
mod early;
mod failures;
mod findings;
mod frames;
mod gauges;
mod graphs;
mod inference;
mod kernel_name;
mod ledger;
mod names;
pub(crate) mod path;
mod pauses;
mod places;
mod process_name;
mod profile;
pub(crate) mod render;
mod site;
mod span;
mod stack;
mod steps;
mod store;
pub(crate) mod summary;
#[cfg(test)]
mod testing;
pub(crate) mod union;
mod units;
mod untimed;
mod whereabouts;

pub(crate) use collect::SpanCollector;
pub(crate) use communication::Communication;

/// The launches of a sweep, by flow. One cannot be dropped at its first work, because a graph has
/// more. This many fill a hash table of 2^18 slots.
type RecentLaunches<T> = crate::offline::recent::Recent<T, 229_000>;

/// The version of the JSON output. Keys may be added without changing it.
const JSON_VERSION: u32 = 1;
