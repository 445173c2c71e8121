//! One record of rocprofv3, whichever of its formats it was in.

use serde::{Deserialize, Serialize};

use crate::event::category;
use crate::offline::decimal;
use crate::offline::formats::limits;

/// A number that a record may have.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Field {
    Start,
    End,
    Process,
    Thread,
    Correlation,
    Stream,
    Queue,
    /// A `hipEvent_t`.
    Event,
    Bytes,
    Address,
    GridX,
    GridY,
    GridZ,
    WorkgroupX,
    WorkgroupY,
    WorkgroupZ,
    LdsBytes,
    ScratchBytes,
    Vgprs,
    AccumVgprs,
    Sgprs,
    /// In the JSON, these three are indices into its tables of names.
    Kind,
    Operation,
    Kernel,
    /// These three are agents.
    Agent,
    Source,
    Destination,
}

/// How a file refers to a CPU or GPU.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) enum AgentId {
    /// A bare number: a handle, a row of the database, or in CSV the driver's node.
    Number(u64),
    /// `Agent 2`, which counts the CPUs and GPUs that the process can see.
    Logical(u64),
    Gpu(u16),
    Cpu,
}

impl AgentId {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let (label, number) = text.split_once([' ', '-']).unwrap_or(("", text));
        let number = number.parse().ok()?;
        match label {
            "" => Some(Self::Number(number)),
            "Agent" => Some(Self::Logical(number)),
            "GPU" => number.try_into().ok().map(Self::Gpu),
            "CPU" => Some(Self::Cpu),
            _ => None,
        }
    }
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) enum Domain {
    #[default]
    Kernel,
    Copy,
    Allocation,
    Scratch,
    /// A call or a range, with our category.
    Host(String),
}

impl Domain {
    /// From a kind of record such as `HIP_RUNTIME_API_EXT`, or a category such as `hip_api`.
    pub(super) fn named(theirs: &str) -> Self {
        let name = limits::short(theirs).to_ascii_lowercase();
        let host = |category: &str| Self::Host(category.into());
        match name.strip_suffix("_ext").unwrap_or(&name) {
            category::KERNEL_DISPATCH => Self::Kernel,
            category::MEMORY_COPY => Self::Copy,
            category::MEMORY_ALLOCATION => Self::Allocation,
            category::SCRATCH_MEMORY => Self::Scratch,
            "hip_runtime_api" | "hip_compiler_api" => host(category::HIP_API),
            "marker_core_api" | "marker_core_range_api" => host(category::MARKER_API),
            name if name.starts_with("hsa_") => host(category::HSA_API),
            name => host(name),
        }
    }

    pub(super) fn category(&self) -> &str {
        match self {
            Self::Kernel => category::KERNEL_DISPATCH,
            Self::Copy => category::MEMORY_COPY,
            Self::Allocation => category::MEMORY_ALLOCATION,
            Self::Scratch => category::SCRATCH_MEMORY,
            Self::Host(category) => category,
        }
    }

    pub(super) fn is_marker(&self) -> bool {
        self.category() == category::MARKER_API
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Record {
    pub(super) domain: Domain,
    /// The function, range or kernel, the direction of a copy, or what was done with memory.
    pub(super) name: String,
    numbers: Vec<(Field, u64)>,
    agents: Vec<(Field, AgentId)>,
    /// The first value that is no number and should be one.
    pub(super) fault: Option<String>,
}

impl Record {
    pub(super) fn new(domain: Domain, name: String) -> Self {
        Self {
            domain,
            name,
            ..Self::default()
        }
    }

    pub(super) fn get(&self, field: Field) -> Option<u64> {
        let found = self.numbers.iter().find(|number| number.0 == field);
        found.map(|number| number.1)
    }

    pub(super) fn agent(&self, field: Field) -> Option<AgentId> {
        let found = self.agents.iter().find(|agent| agent.0 == field);
        (found.map(|agent| agent.1)).or_else(|| self.get(field).map(AgentId::Number))
    }

    /// The first value of a field counts.
    pub(super) fn set(&mut self, field: Field, number: u64) {
        if self.get(field).is_none() {
            self.numbers.push((field, number));
        }
    }

    /// An empty text says nothing. `key` is what the file calls the field.
    pub(super) fn parse(&mut self, field: Field, key: &str, text: &str) {
        if let Some(number) = decimal::unsigned(text) {
            self.set(field, number);
        } else if matches!(field, Field::Agent | Field::Source | Field::Destination) {
            // A free has no agent, and tools write that in several ways.
            let agent = AgentId::parse(text).filter(|_| self.agent(field).is_none());
            self.agents.extend(agent.map(|agent| (field, agent)));
        } else if !text.is_empty() && self.fault.is_none() {
            let text = &text[..text.floor_char_boundary(40)];
            self.fault = Some(format!("{key} is {text:?}, which is no whole number"));
        }
    }
}
