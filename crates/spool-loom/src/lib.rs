//! The spool's own source, and what it imports, built with `cfg(loom)`. That swaps in the files of
//! `src/spool/loom/`, which has the tests.
//!
//! As a package of its own, it runs with all other tests and needs no second build of anything else.
#![cfg(test)]
#![allow(dead_code, unexpected_cfgs, unused_imports)]

#[path = "../../../src/event/mod.rs"]
mod event;
#[path = "../../../src/spool/mod.rs"]
mod spool;
#[path = "../../../src/sys/mod.rs"]
mod sys;
