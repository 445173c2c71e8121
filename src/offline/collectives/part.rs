//! One rank's part in one collective, as it is sorted on disk.

use std::io::{self, Read, Write};

use crate::offline::sort::{Sortable, read_words, write_words};

/// An index into the texts of [`Collectives`](super::Collectives).
pub(in crate::offline) type TextId = u16;

/// What a sequence number counts in, within its communicator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::offline) enum Series {
    Collective(TextId),
    Transfer { from: u32, to: u32 },
}

/// Which slice it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::offline) enum Role {
    /// The host's slice of the first operation of a kernel, and of a further one.
    Launched,
    Added,
    /// A kernel that has its like on the other ranks.
    Kernel,
    /// A kernel that has not, such as one of many sends and receives.
    LoneKernel,
}

#[derive(Clone, Copy, Debug)]
pub(in crate::offline) struct Part {
    pub communicator: u32,
    pub series: Series,
    pub sequence: u64,
    /// An index into the members.
    pub member: u32,
    pub role: Role,
    pub start: u64,
    pub end: u64,
    pub kinds: TextId,
    pub datatype: TextId,
    pub bytes: u64,
}

impl Part {
    pub fn is_kernel(&self) -> bool {
        matches!(self.role, Role::Kernel | Role::LoneKernel)
    }

    pub fn duration(&self) -> u64 {
        self.end - self.start
    }
}

impl Sortable for Part {
    type Key = (u32, Series, u64);

    fn key(&self) -> Self::Key {
        (self.communicator, self.series, self.sequence)
    }

    fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let pair = |high: u32, low: u32| u64::from(high) << 32 | u64::from(low);
        let (is_transfer, series) = match self.series {
            Series::Collective(kind) => (0, kind.into()),
            Series::Transfer { from, to } => (1, pair(from, to)),
        };
        let texts = u32::from(self.kinds) << 16 | u32::from(self.datatype);
        let who = pair(self.communicator, self.member);
        let what = pair(texts, (self.role as u32) << 1 | is_transfer);
        write_words(
            [
                who,
                what,
                series,
                self.sequence,
                self.start,
                self.end,
                self.bytes,
            ],
            out,
        )
    }

    fn read(input: &mut impl Read) -> io::Result<Self> {
        const ROLES: [Role; 4] = [Role::Launched, Role::Added, Role::Kernel, Role::LoneKernel];
        let [who, what, series, sequence, start, end, bytes] = read_words(input)?;
        Ok(Self {
            communicator: (who >> 32) as u32,
            member: who as u32,
            series: match what & 1 {
                0 => Series::Collective(series as TextId),
                _ => Series::Transfer {
                    from: (series >> 32) as u32,
                    to: series as u32,
                },
            },
            role: ROLES[what as usize >> 1 & 3],
            kinds: (what >> 48) as TextId,
            datatype: (what >> 32) as TextId,
            sequence,
            start,
            end,
            bytes,
        })
    }
}

/// A kernel without a sequence number. They sort by member and time, so that they can be counted.
pub(super) struct Unnumbered(pub Part);

impl Sortable for Unnumbered {
    type Key = (u32, u64);

    fn key(&self) -> Self::Key {
        (self.0.member, self.0.start)
    }

    fn write(&self, out: &mut impl Write) -> io::Result<()> {
        self.0.write(out)
    }

    fn read(input: &mut impl Read) -> io::Result<Self> {
        Part::read(input).map(Self)
    }
}
