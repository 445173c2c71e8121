//! The outer packets of a file: its header, and chunks of deflated packets.

use std::hash::{BuildHasher, RandomState};
use std::io;

use flate2::{Compress, Compression, FlushCompress, Status};

use super::deflate::Deflater;
use super::field;
use super::wire::{Wire, take_varint};

/// The first byte of each packet of a file.
pub(crate) const PACKET_TAG: u8 = (field::trace::PACKET << 3 | 2) as u8;
/// The chunk starts a group: it needs no earlier chunk of its sequence.
const STARTS_GROUP: u64 = 1;
/// The next chunk belongs to the same commit, and this one counts only together with it.
const CONTINUES: u64 = 2;

/// A number that no other process or host is likely to draw.
pub(crate) fn random() -> u64 {
    // A forked child inherits the hasher's keys, so the process and the time go in too.
    RandomState::new().hash_one((std::process::id(), std::time::SystemTime::now()))
}

/// Below 2^31, or the importer drops the sequence's clock.
pub(super) fn random_sequence() -> u32 {
    (random() >> 33) as u32 | 1 << 8
}

/// Tells one trace file from every other, also after it was renamed or its path was reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct TraceId(pub(crate) u64);

impl TraceId {
    /// The first half of the file's UUID.
    const MAGIC: u64 = u64::from_be_bytes(*b"rocfetto");
    /// Fixed, because ids have their top bit set.
    pub(crate) const HEADER_BYTES: usize = 26;

    pub(crate) fn random() -> Self {
        Self(random() | 1 << 63)
    }

    /// Whether both are parts of one rotated run, whose ids differ only by the parts' numbers.
    pub(crate) fn has_run_of(self, other: Self) -> bool {
        self.0 ^ other.0 < 1 << 24
    }

    /// The packet that starts a file.
    pub(crate) fn header(self) -> Vec<u8> {
        let mut out = Vec::new();
        out.message(field::trace::PACKET, |packet| {
            packet.message(field::packet::TRACE_UUID, |uuid| {
                uuid.uint(field::trace_uuid::MSB, Self::MAGIC);
                uuid.uint(field::trace_uuid::LSB, self.0);
            });
        });
        out
    }

    pub(crate) fn from_header(header: &[u8]) -> Option<Self> {
        let id = Self(take_varint(&mut header.get(Self::HEADER_BYTES - 10..)?).ok()?);
        header.starts_with(&id.header()).then_some(id)
    }
}

/// What the first bytes of a chunk say, with no inflating.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ChunkHead {
    /// The size of the whole outer packet.
    pub(crate) bytes: u64,
    pub(crate) sequence: u32,
    pub(crate) starts_group: bool,
    pub(crate) continues: bool,
}

impl ChunkHead {
    /// Enough of a chunk's start for [`ChunkHead::parse`].
    pub(crate) const MAX_BYTES: usize = 20;

    pub(crate) fn parse(start: &[u8]) -> Option<Self> {
        let mut rest = start.strip_prefix(&[PACKET_TAG])?;
        let length = take_varint(&mut rest).ok()?;
        let bytes = length.checked_add((start.len() - rest.len()) as u64)?;
        rest = rest.strip_prefix(&[(field::packet::SEQUENCE_ID << 3) as u8])?;
        let sequence = take_varint(&mut rest).ok()?.try_into().ok()?;
        rest = rest.strip_prefix(&[(field::packet::SEQUENCE_FLAGS << 3) as u8])?;
        let flags = take_varint(&mut rest).ok()?;
        let starts_group = flags & STARTS_GROUP != 0;
        let continues = flags & CONTINUES != 0;
        Some(Self {
            bytes,
            sequence,
            starts_group,
            continues,
        })
    }
}

/// How hard to compress.
#[derive(Clone, Copy)]
pub(super) enum Effort {
    None,
    /// For a live trace, whose writer takes its time from the program.
    Quick,
    Thorough,
}

enum Compressor {
    Quick(Deflater),
    Zlib(Compress, Vec<u8>),
}

impl Compressor {
    fn new(effort: Effort) -> Self {
        let zlib = |level| Self::Zlib(Compress::new(Compression::new(level), true), Vec::new());
        match effort {
            Effort::None => zlib(0),
            Effort::Quick => Self::Quick(Deflater::default()),
            Effort::Thorough => zlib(5),
        }
    }

    fn deflate(&mut self, packets: &[u8]) -> io::Result<&[u8]> {
        let (zlib, deflated) = match self {
            Self::Quick(deflater) => return Ok(deflater.deflate(packets)),
            Self::Zlib(zlib, deflated) => (zlib, deflated),
        };
        deflated.clear();
        deflated.reserve(packets.len() + packets.len() / 8 + 64);
        zlib.reset();
        match zlib.compress_vec(packets, deflated, FlushCompress::Finish)? {
            Status::StreamEnd => Ok(deflated),
            _ => Err(io::Error::other("deflate did not finish a chunk")),
        }
    }
}

/// Deflates runs of packets, and collects the chunks of one commit.
pub(super) struct Chunker {
    sequence: u32,
    compressor: Compressor,
    commit: Vec<u8>,
    /// Where the last chunk's flags are in `commit`.
    last_flags_at: Option<usize>,
}

impl Chunker {
    pub(super) fn new(sequence: u32, effort: Effort) -> Self {
        Self {
            sequence,
            compressor: Compressor::new(effort),
            commit: Vec::new(),
            last_flags_at: None,
        }
    }

    pub(super) fn push(&mut self, packets: &[u8], starts_group: bool) -> io::Result<()> {
        let deflated = self.compressor.deflate(packets)?;
        if let Some(flags_at) = self.last_flags_at {
            self.commit[flags_at] |= CONTINUES as u8;
        }
        let mut after_flags = 0;
        self.commit.message(field::trace::PACKET, |packet| {
            packet.uint(field::packet::SEQUENCE_ID, self.sequence.into());
            packet.uint(
                field::packet::SEQUENCE_FLAGS,
                if starts_group { STARTS_GROUP } else { 0 },
            );
            let flags_end = packet.len();
            packet.bytes(field::packet::COMPRESSED_PACKETS, deflated);
            after_flags = packet.len() - flags_end;
        });
        self.last_flags_at = Some(self.commit.len() - after_flags - 1);
        Ok(())
    }

    pub(super) fn commit(&self) -> &[u8] {
        &self.commit
    }

    pub(super) fn clear(&mut self) {
        self.commit.clear();
        self.last_flags_at = None;
    }
}
