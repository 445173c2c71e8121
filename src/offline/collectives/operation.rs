//! What a slice says of a collective, in our arguments or in those of the PyTorch profiler.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use crate::event::{Slice, Value, argument, name};

const ALL_REDUCE: &str = "AllReduce";
const ALL_GATHER: &str = "AllGather";
const REDUCE_SCATTER: &str = "ReduceScatter";
pub(super) const ALL_TO_ALL: &str = "AlltoAll";
const BARRIER: &str = "Barrier";

/// A word in PyTorch's name, and RCCL's name. The first match counts.
const PYTORCH_KINDS: [(&str, &str); 9] = [
    ("barrier", BARRIER),
    ("allreduce", ALL_REDUCE),
    ("allgather", ALL_GATHER),
    ("reducescatter", REDUCE_SCATTER),
    ("alltoall", ALL_TO_ALL),
    ("broadcast", "Broadcast"),
    ("reduce", "Reduce"),
    ("send", name::SEND),
    ("recv", name::RECV),
];

/// Whether no rank can finish this kind before every rank has begun it.
pub(super) fn needs_all_ranks(kind: &str) -> bool {
    [ALL_REDUCE, ALL_GATHER, REDUCE_SCATTER, ALL_TO_ALL, BARRIER].contains(&kind)
}

/// What crosses a rank's links, as rccl-tests counts it. `None` for a mix, and without the ranks.
pub(in crate::offline) fn bus_bytes(kind: &str, bytes: u64, ranks: Option<u32>) -> Option<f64> {
    let ranks = ranks.map(f64::from);
    let factor = match kind {
        ALL_REDUCE => 2.0 * (ranks? - 1.0) / ranks?,
        // Their bytes are those of one rank's part.
        ALL_GATHER | REDUCE_SCATTER => ranks? - 1.0,
        ALL_TO_ALL => (ranks? - 1.0) / ranks?,
        "Broadcast" | "Reduce" | "SendRecv" => 1.0,
        _ => return None,
    };
    Some(bytes as f64 * factor).filter(|it| it.is_finite() && *it > 0.0)
}

pub(super) struct Operation<'a> {
    /// A kernel may have several; see [`argument::COLLECTIVE`].
    pub kinds: &'a str,
    pub bytes: u64,
    pub datatype: &'a str,
    pub sequence: Option<u64>,
    pub peer: Option<u32>,
}

/// A rank's place in a communicator.
pub(super) struct Place {
    pub communicator: u64,
    pub rank: Option<u32>,
    pub ranks: Option<u32>,
}

fn number<T: TryFrom<u64>>(slice: &Slice<'_>, key: &str) -> Option<T> {
    slice.arg(key)?.as_u64()?.try_into().ok()
}

fn text<'a>(slice: &Slice<'a>, key: &str) -> Option<&'a str> {
    match slice.arg(key)? {
        Value::Text(text) => Some(text),
        _ => None,
    }
}

impl Place {
    pub fn of(slice: &Slice<'_>) -> Option<Self> {
        let Some(hash) = slice.arg(argument::COMMUNICATOR) else {
            let group = text(slice, "Process Group Name")?;
            return Some(Self {
                communicator: FxBuildHasher.hash_one((group, text(slice, "Process Group Ranks"))),
                rank: None,
                ranks: number(slice, "Group size"),
            });
        };
        // JSON has a pointer as text.
        let spelled = || u64::from_str_radix(hash.to_string().strip_prefix("0x")?, 16).ok();
        Some(Self {
            communicator: hash.as_u64().or_else(spelled)?,
            rank: number(slice, argument::COMMUNICATOR_RANK),
            ranks: number(slice, argument::RANKS),
        })
    }
}

impl<'a> Operation<'a> {
    pub fn of(slice: &Slice<'a>) -> Option<Self> {
        let Some(kinds) = text(slice, argument::COLLECTIVE) else {
            return Self::of_pytorch(slice);
        };
        Some(Self {
            kinds,
            bytes: number(slice, argument::COLLECTIVE_BYTES)?,
            datatype: text(slice, argument::DATATYPE).unwrap_or_default(),
            sequence: number(slice, argument::SEQUENCE),
            peer: number(slice, argument::PEER),
        })
    }

    fn of_pytorch(slice: &Slice<'a>) -> Option<Self> {
        let theirs = text(slice, "Collective name")?;
        let plain = theirs.replace('_', "");
        let known = PYTORCH_KINDS.iter().find(|it| plain.contains(it.0));
        let kinds = known.map_or(theirs, |it| it.1);
        let count: u64 = match kinds {
            REDUCE_SCATTER | name::RECV => number(slice, "Out msg nelems")?,
            _ => number(slice, "In msg nelems")?,
        };
        let datatype = text(slice, "dtype")?;
        let element_bytes = match datatype {
            "ComplexDouble" => 16,
            "Double" | "Long" | "UInt64" | "ComplexFloat" => 8,
            "Float" | "Int" | "UInt32" | "ComplexHalf" => 4,
            "Half" | "BFloat16" | "Short" | "UInt16" => 2,
            "Byte" | "Char" | "Bool" => 1,
            _ if datatype.starts_with("Float8") => 1,
            _ => return None,
        };
        Some(Self {
            kinds,
            bytes: count.saturating_mul(element_bytes),
            datatype,
            sequence: number(slice, "Seq"),
            peer: None,
        })
    }

    pub fn first_kind(&self) -> &'a str {
        self.kinds
            .split(argument::KIND_SEPARATOR)
            .next()
            .unwrap_or_default()
    }
}
