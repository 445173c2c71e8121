//! The options of thread trace.

use super::Setting;

#[derive(Clone, Debug, Default)]
pub(crate) struct ThreadTrace {}

impl ThreadTrace {
    pub(crate) fn is_on(&self) -> bool {
        false
    }
}

pub(super) const SETTINGS: &[Setting] = &[];
