//! A process's place in a parallel job, from the variables that its launcher sets.

use super::Lookup;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Job {
    pub(crate) rank: u32,
    /// Not every launcher tells.
    pub(crate) size: Option<u32>,
}

/// The variables for rank and size, and one that must be set too.
///
/// Launchers nest, as torchrun does in srun, and the innermost one has the rank that matters.
const LAUNCHERS: &[(&str, &[&str], Option<&str>)] = &[
    ("RANK", &["WORLD_SIZE"], Some("TORCHELASTIC_RUN_ID")),
    ("OMPI_COMM_WORLD_RANK", &["OMPI_COMM_WORLD_SIZE"], None),
    ("MV2_COMM_WORLD_RANK", &["MV2_COMM_WORLD_SIZE"], None),
    ("PALS_RANKID", &["PMI_SIZE"], None),
    ("PMI_RANK", &["PMI_SIZE"], None),
    ("FLUX_TASK_RANK", &["FLUX_JOB_SIZE"], None),
    ("RANK", &["WORLD_SIZE"], Some("WORLD_SIZE")),
    (
        "SLURM_PROCID",
        &["SLURM_STEP_NUM_TASKS", "SLURM_NTASKS"],
        None,
    ),
    ("PMIX_RANK", &[], None),
];

pub(super) fn number(lookup: Lookup, variable: &str) -> Option<u32> {
    lookup(variable)?.to_str()?.trim().parse().ok()
}

pub(super) fn is_rank_variable(name: &str) -> bool {
    LAUNCHERS.iter().any(|(variable, ..)| *variable == name)
}

impl Job {
    pub(super) fn detect(lookup: Lookup) -> Option<Self> {
        // A batch script is told that it is task 0 of the whole job, though it runs alone.
        let is_batch_script = lookup("SLURM_JOB_ID").is_some() && lookup("SLURM_STEP_ID").is_none();
        // srun sets PMI's variables too, and a script inside it may set its own. Its job is larger.
        let is_pmi_outside = number(lookup, "RANK").is_some()
            && number(lookup, "WORLD_SIZE") > number(lookup, "PMI_SIZE");
        let mut launchers = (LAUNCHERS.iter())
            .filter(|(_, sizes, _)| !(is_pmi_outside && sizes.contains(&"PMI_SIZE")));
        launchers.find_map(|&(variable, sizes, witness)| {
            witness.map_or(Some(()), |name| lookup(name).map(drop))?;
            let rank = number(lookup, variable)?;
            let size = sizes.iter().find_map(|name| number(lookup, name));
            let is_task = !(variable == "SLURM_PROCID" && rank == 0 && is_batch_script);
            is_task.then_some(Self { rank, size })
        })
    }

    pub(crate) fn has_others(self) -> bool {
        self.rank > 0 || self.size != Some(1)
    }
}
