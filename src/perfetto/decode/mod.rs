//! Reads our Perfetto files back as events, in bounded memory. docs/format.md has the format.

mod chunks;
mod limits;
mod packet;
mod sequence;
mod stack_samples;
mod strings;
#[cfg(test)]
pub(crate) mod tests;
mod tracks;

use std::io::{self, Read};

use rustc_hash::FxHashMap;

use self::chunks::Chunks;
use self::limits::Budget;
use self::packet::Packet;
use self::sequence::Sequence;
use self::tracks::DecodedTracks;
use super::wire::Damage;
use crate::event::{Sink, Track};

pub(crate) use self::chunks::starts_a_trace;

/// How a trace ended.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ReadOutcome {
    /// The file ends in the middle of something. All that came before was delivered.
    pub cut_off: bool,
    /// The processes that have no `Finished` event, in order of appearance.
    pub unfinished: Vec<Track>,
}

/// Feeds the events of a trace to `sink` in the file's order, and flushes it.
///
/// A track is delivered only when it is new or has changed, and is never closed.
///
/// # Errors
/// `InvalidData` if the input is not a sound trace of ours. Errors of `input` and `sink` pass
/// through unchanged.
pub(crate) fn read(input: &mut dyn Read, sink: &mut dyn Sink) -> io::Result<ReadOutcome> {
    let mut chunks = Chunks::new(input).map_err(|fault| fault.at(0))?;
    let mut reader = Reader::default();
    loop {
        let at = chunks.position();
        let step = chunks.next().and_then(|chunk| match chunk {
            Some(chunk) => reader.chunk(chunk, sink).map(|()| true),
            None => Ok(false),
        });
        if !step.map_err(|fault| fault.at(at))? {
            break;
        }
    }
    sink.flush()?;
    Ok(ReadOutcome {
        cut_off: chunks.was_cut_off(),
        unfinished: reader.tracks.unfinished(),
    })
}

#[derive(Default)]
struct Reader {
    sequences: FxHashMap<u32, Sequence>,
    tracks: DecodedTracks,
    budget: Budget,
}

impl Reader {
    fn chunk(&mut self, chunk: chunks::Chunk<'_>, sink: &mut dyn Sink) -> Result<()> {
        let Self {
            sequences,
            tracks,
            budget,
        } = self;
        if chunk.starts_group
            && let Some(old) = sequences.insert(chunk.sequence, Sequence::new(budget)?)
        {
            old.release(budget);
        }
        let sequence = sequences
            .get_mut(&chunk.sequence)
            .ok_or(Fault::Corrupt("a chunk lacks the start of its group"))?;

        let mut rest = chunk.packets;
        while !rest.is_empty() {
            let packet = Packet::take(&mut rest)?;
            if packet.has_rare_fields {
                let rare = packet.decode()?;
                sequence.configure(&rare);
                if let Some(bundle) = packet.metadata_bundle {
                    tracks.metadata(bundle, sink)?;
                }
                if let Some(descriptor) = rare.track_descriptor
                    && descriptor.process_ordering.is_none()
                {
                    sequence.note_thread(&descriptor, budget)?;
                    tracks.describe(descriptor, &mut sequence.processes, budget, sink)?;
                }
            }
            if let Some(definitions) = packet.interned_data {
                sequence.define(definitions, budget)?;
            }
            if let Some(sample) = packet.perf_sample {
                sequence.samples.deliver(packet.timestamp, sample, sink)?;
            }
            if let Some(event) = packet.track_event {
                sequence.event(packet.timestamp, event, &mut rest, tracks, sink)?;
            }
        }
        Ok(())
    }
}

type Result<T> = std::result::Result<T, Fault>;

/// Why reading stops.
#[derive(Debug)]
enum Fault {
    Corrupt(&'static str),
    Io(io::Error),
}

impl Fault {
    /// The input may be sound, but is not for this reader.
    #[cold]
    fn refusal(message: impl Into<String>) -> Self {
        Self::Io(io::Error::new(io::ErrorKind::InvalidData, message.into()))
    }

    fn at(self, position: u64) -> io::Error {
        match self {
            Self::Corrupt(cause) => io::Error::new(
                io::ErrorKind::InvalidData,
                format!("the trace is corrupt in the chunk at byte {position}: {cause}"),
            ),
            Self::Io(error) => error,
        }
    }
}

impl From<Damage> for Fault {
    fn from(Damage(cause): Damage) -> Self {
        Self::Corrupt(cause)
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}
