//! roctx marks and ranges.

use super::Session;

/// Takes the callback of a roctx library that the program has loaded.
pub(crate) fn attach(_session: &'static Session) {}
