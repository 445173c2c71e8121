//! Leaves out the arguments of a PyTorch trace that cost the most bytes for what they say.

use crate::event::{Argument, Slice};

/// The PyTorch profiler gives one of these to each operator and call, and nobody else does.
const MARKS: [&str; 2] = ["Ev Idx", "cid"];
/// On a launch, it repeats the name at the other end of the arrow.
const KERNEL: &str = "kernel";
const BULK: [&str; 7] = [
    MARKS[0],
    MARKS[1],
    KERNEL,
    "Record function id",
    "Concrete Inputs",
    "Input Strides",
    "Input type",
];

/// Counts the arguments that it has left out.
#[derive(Default)]
pub(crate) struct Slim([u64; BULK.len()]);

impl Slim {
    /// The arguments to keep, or `None` for all.
    pub(crate) fn args<'a>(&mut self, slice: &Slice<'a>) -> Option<Vec<Argument<'a>>> {
        slice.args.iter().find(|arg| MARKS.contains(&arg.key))?;
        let mut kept = Vec::with_capacity(slice.args.len());
        for arg in slice.args {
            match BULK.iter().position(|key| *key == arg.key) {
                Some(index) if arg.key != KERNEL || slice.flow_out.is_some() => self.0[index] += 1,
                _ => kept.push(*arg),
            }
        }
        Some(kept)
    }

    /// What was left out, if anything.
    pub(crate) fn summary(&self) -> Option<String> {
        let counts = BULK.iter().zip(self.0).filter(|(_, count)| *count > 0);
        let counts: Vec<_> = (counts.map(|(key, count)| format!("{key:?} ({count})"))).collect();
        (!counts.is_empty()).then(|| counts.join(", "))
    }
}
