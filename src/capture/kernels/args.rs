//! The arguments of a kernel's slice, which are the same whichever source knows them.

use arrayvec::ArrayVec;

use super::resources::Resources;
use crate::spool::record::{Arg, MAX_ARGS, Name};
use crate::tracer::Recorder;

/// The arguments of one slice. The most that a hook adds is 16.
pub(crate) type Args<'a> = ArrayVec<Arg<'a>, MAX_ARGS>;
pub(crate) type ArgList = Args<'static>;

pub(crate) struct KernelKeys {
    grid: [Name; 4],
    workgroup: [Name; 4],
    pub(crate) dynamic_lds_bytes: Name,
    vgprs: Name,
    accum_vgprs: Name,
    sgprs: Name,
    lds_bytes: Name,
    scratch_bytes: Name,
}

impl KernelKeys {
    pub(crate) fn new(recorder: &Recorder) -> Self {
        let name = |text: &str| recorder.spool.intern(text);
        let keys = |prefix| ["size", "x", "y", "z"].map(|part| name(&format!("{prefix}_{part}")));
        Self {
            grid: keys("grid"),
            workgroup: keys("workgroup"),
            dynamic_lds_bytes: name("dynamic_lds_bytes"),
            vgprs: name("vgpr_count"),
            accum_vgprs: name("accum_vgpr_count"),
            sgprs: name("sgpr_count"),
            lds_bytes: name("lds_bytes"),
            scratch_bytes: name("scratch_bytes"),
        }
    }

    /// Both are in work-items. The axes show only where there is more than one.
    #[inline(always)]
    pub(crate) fn add_shape(&self, grid: [u64; 3], workgroup: [u64; 3], list: &mut Args<'_>) {
        add_sizes(&self.grid, grid, list);
        add_sizes(&self.workgroup, workgroup, list);
    }

    /// What is zero is left out.
    pub(crate) fn add_resources(&self, resources: Resources, list: &mut Args<'_>) {
        let mut add = |key: Name, amount: u32| {
            if amount != 0 {
                list.push(Arg::new(key, amount));
            }
        };
        add(self.vgprs, resources.vgprs.into());
        add(self.accum_vgprs, resources.accum_vgprs.into());
        add(self.sgprs, resources.sgprs.into());
        add(self.lds_bytes, resources.lds_bytes);
        add(self.scratch_bytes, resources.scratch_bytes);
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
