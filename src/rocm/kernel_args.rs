//! The arguments of a kernel's slice, which are the same whichever source knows them.

use smallvec::SmallVec;

use super::Session;
use crate::record::{Arg, Name};

/// The arguments of one slice. It has room for all that the hooks add, so it never allocates.
pub(crate) type Args<'a> = SmallVec<[Arg<'a>; 16]>;
pub(crate) type ArgList = Args<'static>;

pub(crate) struct KernelKeys {
    grid: [Name; 4],
    workgroup: [Name; 4],
    pub(crate) dynamic_lds_bytes: Name,
}

impl KernelKeys {
    pub(crate) fn new(session: &Session) -> Self {
        let keys =
            |prefix| ["size", "x", "y", "z"].map(|part| session.name(&format!("{prefix}_{part}")));
        Self {
            grid: keys("grid"),
            workgroup: keys("workgroup"),
            dynamic_lds_bytes: session.name("dynamic_lds_bytes"),
        }
    }

    /// Both are in work-items. The axes show only where there is more than one.
    #[inline]
    pub(crate) fn add_shape(&self, grid: [u64; 3], workgroup: [u64; 3], list: &mut Args<'_>) {
        for ([total, axes @ ..], sizes) in [(self.grid, grid), (self.workgroup, workgroup)] {
            list.push(Arg::new(
                total,
                sizes.into_iter().fold(1, u64::saturating_mul),
            ));
            if sizes[1..] != [1, 1] {
                list.extend(
                    axes.into_iter()
                        .zip(sizes)
                        .map(|(key, size)| Arg::new(key, size)),
                );
            }
        }
    }
}
