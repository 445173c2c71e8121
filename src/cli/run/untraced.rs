//! Finds the program's descendants that use a GPU, but have lost the variables that load us.

use std::collections::HashMap;

use crate::capture::options::handover::RUN_VARIABLE;
use crate::capture::runtime::{HSA_LIBRARY, is_tool_library};
use crate::cli::process::{Environment, all_pids, ancestors_of};
use crate::sys;
use crate::sys::maps::Mapping;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    Unrelated,
    /// A descendant that may yet load ROCm.
    Watched,
    /// A descendant that has.
    Judged,
}

/// The machine's processes at the last look, by pid.
#[derive(Default)]
pub(super) struct UntracedWatch {
    known: HashMap<u32, Standing>,
    has_warned: bool,
}

impl UntracedWatch {
    /// Warns of the first such process. One that lives only between two looks goes unseen.
    pub(super) fn look(&mut self) {
        if self.has_warned {
            return;
        }
        let standing = |pid| {
            self.known
                .get(&pid)
                .copied()
                .unwrap_or_else(|| self.standing_of_new(pid))
        };
        self.known = all_pids().map(|pid| (pid, standing(pid))).collect();
        for (&pid, standing) in &mut self.known {
            if *standing != Standing::Watched || has_our_variables(pid) {
                continue;
            }
            // A process that sets its title overwrites what /proc shows of its variables.
            let mappings = Mapping::all_of(pid).unwrap_or_default();
            if !mappings.iter().any(|it| it.is_of(HSA_LIBRARY)) {
                continue;
            }
            *standing = Standing::Judged;
            if !mappings.iter().any(|it| is_tool_library(it.file_name())) {
                self.has_warned = true;
                return sys::say(&format!(
                    "process {pid} uses ROCm and is NOT traced, as it was started without rocfetto's variables; \
                     pass on LD_PRELOAD, HSA_TOOLS_LIB and every ROCFETTO_ variable"
                ));
            }
        }
    }

    fn standing_of_new(&self, pid: u32) -> Standing {
        for ancestor in ancestors_of(pid) {
            match self.known.get(&ancestor) {
                _ if ancestor == std::process::id() => return Standing::Watched,
                Some(Standing::Unrelated) => break,
                Some(_) => return Standing::Watched,
                None => {}
            }
        }
        Standing::Unrelated
    }
}

/// Unlike its mappings, these can be read at no cost to a process.
fn has_our_variables(pid: u32) -> bool {
    let environment = Environment::of(pid);
    environment.get(RUN_VARIABLE).is_some() && environment.get("HSA_TOOLS_LIB").is_some()
}
