//! What each of HIP's functions does to a graph, by its name.

use roctracer_sys::hip::Parameter;

use super::parameters::NodeSignature;
use crate::capture::graphs::NodeWork;

#[derive(Clone, Copy)]
pub(in crate::capture::hip) enum GraphEffect {
    AddsNode(NodeSignature),
    SetsNode(NodeSignature),
    Clones,
    DestroysGraph,
    Instantiates,
    Updates,
    SetsExecutableNode(NodeSignature),
    EnablesNode,
    DestroysExecutable,
}

impl GraphEffect {
    /// `None` also for a function whose parameters we do not know.
    pub(in crate::capture::hip) fn of(function: &str, parameters: &[Parameter]) -> Option<Self> {
        let prefixes = ["hipGraph", "hipDrvGraph"];
        let name = prefixes
            .iter()
            .find_map(|prefix| function.strip_prefix(prefix))?;
        let node = || NodeSignature::of(name, parameters);
        parameters.first()?;
        Some(match name {
            "Clone" => Self::Clones,
            "Destroy" => Self::DestroysGraph,
            "ExecUpdate" => Self::Updates,
            "NodeSetEnabled" => Self::EnablesNode,
            "ExecDestroy" => Self::DestroysExecutable,
            _ if name.starts_with("Instantiate") => Self::Instantiates,
            _ if name.starts_with("Add") && name.contains("Node") => {
                Self::AddsNode(node().unwrap_or(NodeSignature::Unread(NodeWork::Nothing)))
            }
            _ if !name.contains("NodeSetParams") => return None,
            _ if name.starts_with("Exec") => Self::SetsExecutableNode(node()?),
            _ => Self::SetsNode(node()?),
        })
    }
}
