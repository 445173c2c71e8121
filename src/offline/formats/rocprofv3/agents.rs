//! The CPUs and GPUs that a file of rocprofv3 lists.

use std::io;

use rustc_hash::FxHashMap;

use super::record::AgentId;
use crate::offline::formats::limits::{self, check_room};
use crate::offline::formats::recording::{Agent, ProcessIndex, Recording};

/// As in a live trace, later ones get no name.
const NAMED_GPUS: usize = 128;

/// A CPU or GPU in a file's list of agents.
#[derive(Default)]
pub(super) struct AgentInfo {
    /// Every way in which the file may refer to it.
    pub(super) ids: Vec<AgentId>,
    pub(super) is_gpu: bool,
    /// Its number among those of its type. Older files leave that to their order.
    pub(super) type_index: Option<u64>,
    pub(super) product: String,
    pub(super) architecture: String,
}

/// The agents that records refer to.
#[derive(Default)]
pub(super) struct Agents {
    by_id: FxHashMap<AgentId, Agent>,
    models: Vec<(u16, String)>,
}

impl Agents {
    pub(super) fn add(&mut self, info: AgentInfo) -> io::Result<()> {
        check_room(self.by_id.len().max(self.models.len()), "agents")?;
        // A file of several processes lists the agents of each.
        if !info.ids.is_empty() && info.ids.iter().all(|id| self.by_id.contains_key(id)) {
            return Ok(());
        }
        let number = info.type_index.unwrap_or(self.models.len() as u64) as u16;
        let agent = match info.is_gpu {
            true => Agent::Gpu(number),
            false => Agent::Cpu,
        };
        (self.by_id).extend(info.ids.iter().map(|&id| (id, agent)));
        if info.is_gpu {
            let model = match (info.product.trim(), info.architecture.trim()) {
                ("", only) | (only, "") => only.into(),
                (product, architecture) => format!("{product} ({architecture})"),
            };
            self.models.push((number, limits::short(&model)));
        }
        Ok(())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.by_id.is_empty()
    }

    /// Names the GPUs of a process after their models.
    pub(super) fn name_gpus(&self, process: ProcessIndex, recording: &mut Recording) {
        for (gpu, model) in self.models.iter().take(NAMED_GPUS) {
            recording.set_model(process, *gpu, model);
        }
    }

    pub(super) fn find(&self, id: AgentId) -> Option<Agent> {
        let listed = |id| self.by_id.get(&id).copied();
        match id {
            AgentId::Gpu(gpu) => Some(Agent::Gpu(gpu)),
            AgentId::Cpu => Some(Agent::Cpu),
            AgentId::Number(_) => listed(id),
            // With `--agent-index absolute`, the same label holds the node.
            AgentId::Logical(number) => listed(id).or_else(|| listed(AgentId::Number(number))),
        }
    }
}
