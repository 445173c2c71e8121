//! The arguments of a kernel's slice, which are the same whichever source knows them.

use arrayvec::ArrayVec;

use crate::capture::Session;
use crate::spool::record::{Arg, MAX_ARGS, Name};

/// The arguments of one slice. The most that a hook adds is 16.
pub(crate) type Args<'a> = ArrayVec<Arg<'a>, MAX_ARGS>;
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
    #[inline(always)]
    pub(crate) fn add_shape(&self, grid: [u64; 3], workgroup: [u64; 3], list: &mut Args<'_>) {
        add_sizes(&self.grid, grid, list);
        add_sizes(&self.workgroup, workgroup, list);
    }
}

#[inline(always)]
fn add_sizes([total, axes @ ..]: &[Name; 4], [x, y, z]: [u64; 3], list: &mut Args<'_>) {
    list.push(Arg::new(*total, x.saturating_mul(y).saturating_mul(z)));
    if (y, z) != (1, 1) {
        for (key, size) in axes.iter().zip([x, y, z]) {
            list.push(Arg::new(*key, size));
        }
    }
}
