//! What each of HIP's functions does to a graph, by its name and those of its parameters.

use roctracer_sys::hip::{self as sys, Class, Parameter};

use crate::capture::graphs::NodeWork;

#[derive(Clone, Copy)]
pub(super) enum GraphEffect {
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
    pub(super) fn of(function: &str, parameters: &[Parameter]) -> Option<Self> {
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

/// Where a function's arguments say what a node does.
#[derive(Clone, Copy)]
pub(super) enum NodeSignature {
    /// These point to parameters of that type.
    Kernel(Parameter),
    Fill(Parameter),
    Copy(Parameter),
    Any(Parameter),
    Child(Parameter),
    PlainCopy(PlainCopy),
    /// Its parameters are in a form that we do not read.
    Unread(NodeWork),
}

/// A copy whose arguments are addresses and sizes.
#[derive(Clone, Copy)]
pub(super) struct PlainCopy {
    /// A symbol or an array, which is on the device, has none.
    pub(super) addresses: [Option<Parameter>; 2],
    pub(super) width: Parameter,
    pub(super) height: Option<Parameter>,
    pub(super) kind: Option<Parameter>,
    /// That of a function which takes none.
    pub(super) implied_kind: u32,
}

impl NodeSignature {
    /// `None` if the function's nodes give the device no kernel, copy or fill.
    pub(super) fn of(name: &str, parameters: &[Parameter]) -> Option<Self> {
        let named = |names: &[&str]| {
            let mut all = parameters.iter().copied();
            all.find(|parameter| names.contains(&parameter.name))
        };
        let pointer = named(&["pNodeParams", "pCopyParams", "pMemsetParams", "p"]);
        if name.contains("Memcpy") {
            let width = named(&["sizeBytes", "count", "ByteCount", "width"]);
            let plain = width
                .filter(|_| !name.contains("Batch"))
                .map(|width| PlainCopy {
                    addresses: [
                        named(&["src", "srcHost"]).filter(|it| it.class == Class::Pointer),
                        named(&["dst", "dstHost"]).filter(|it| it.class == Class::Pointer),
                    ],
                    width,
                    height: named(&["height"]),
                    kind: named(&["kind"]),
                    implied_kind: implied_kind(name),
                });
            let pointer = pointer.filter(|_| !name.contains("Peer"));
            let known = plain.map(Self::PlainCopy).or(pointer.map(Self::Copy));
            Some(known.unwrap_or(Self::Unread(NodeWork::UNKNOWN_COPY)))
        } else if name.contains("Memset") {
            Some(pointer.map_or(Self::Unread(NodeWork::Fill { bytes: None }), Self::Fill))
        } else if name.contains("KernelNode") {
            pointer.map(Self::Kernel)
        } else if name.contains("ChildGraph") {
            named(&["childGraph"]).map(Self::Child)
        } else {
            let is_general = ["AddNode", "NodeSetParams", "ExecNodeSetParams"].contains(&name);
            named(&["nodeParams"]).filter(|_| is_general).map(Self::Any)
        }
    }
}

fn implied_kind(name: &str) -> u32 {
    if name.contains("Hto") {
        sys::hipMemcpyHostToDevice
    } else if name.contains("toH") {
        sys::hipMemcpyDeviceToHost
    } else {
        sys::hipMemcpyDeviceToDevice
    }
}
