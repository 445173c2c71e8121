//! Which part of the run is kept.

use super::Setting;
use crate::tracer::Builder;
use crate::writer::plan::Plan;

#[derive(Clone, Debug, Default)]
pub(crate) struct Keep {
    pub(crate) plan: Plan,
}

impl Keep {
    pub(super) fn apply(&self, mut builder: Builder) -> Builder {
        builder.plan = self.plan.clone();
        builder
    }
}

pub(super) const SETTINGS: &[Setting] = &[];
