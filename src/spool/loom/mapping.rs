//! A spool on the heap, since loom's atomics must be constructed.

use std::fs::File;
use std::io;

use super::layout::SpoolLayout;

pub(super) struct Mapping(Box<SpoolLayout>);

// SAFETY: loom runs all its threads on one.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Mapping {
    pub(super) fn new(_: Option<&File>) -> io::Result<Self> {
        let mut layout = Box::<SpoolLayout>::new_zeroed();
        let fields = layout.as_mut_ptr();
        // SAFETY: zeros are valid for the fields that are not written here.
        unsafe {
            (&raw mut (*fields).header).write(Default::default());
            (&raw mut (*fields).pool).write(Default::default());
            (&raw mut (*fields).names).write(Default::default());
            (&raw mut (*fields).blocks).write(Default::default());
            Ok(Self(layout.assume_init()))
        }
    }

    pub(super) fn layout(&self) -> &SpoolLayout {
        &self.0
    }

    pub(super) fn prefault_blocks(&self, _: std::ops::Range<usize>) {}
}
