//! What the slice of a copy or fill says, whether a copy engine or a kernel has done it.

use std::ops::Range;

use super::DeviceTimer;
use crate::capture::kernels::args::Args;
use crate::capture::kernels::blit::{Blit, BlitArguments};
use crate::capture::pointers::{Direction, MemoryOwner, owner_of};
use crate::spool::record::{Arg, Name};
use crate::sys::clock::Timestamp;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum End {
    Host,
    Gpu(u16),
    /// A rectangular copy between devices names only the one that does it.
    SomeGpu,
}

impl End {
    /// Memory without a fixed owner counts as that of `gpu`.
    pub(super) fn of(timer: &DeviceTimer, address: u64, gpu: u16) -> Self {
        match owner_of(
            timer.runtime.pointer_info,
            &timer.session.gpus,
            address as _,
        ) {
            Some(MemoryOwner::Host) => Self::Host,
            Some(MemoryOwner::Gpu(owner)) => Self::Gpu(owner),
            None => Self::Gpu(gpu),
        }
    }
}

pub(super) fn direction(ends: [End; 2]) -> Direction {
    Direction::new(ends.map(|end| end != End::Host))
}

#[derive(Clone, Copy)]
pub(super) struct Transfer {
    pub(super) name: Name,
    /// From where and to where, as far as that is known.
    agents: [Option<Name>; 2],
    pub(super) bytes: Option<u64>,
}

impl Transfer {
    /// It has no size yet.
    pub(super) fn between(timer: &DeviceTimer, ends: [End; 2], is_rectangular: bool) -> Self {
        let session = timer.session;
        Self {
            name: session.copy_names.of(direction(ends), is_rectangular),
            agents: ends.map(|end| match end {
                End::Host => Some(session.name("CPU")),
                End::Gpu(gpu) => Some(session.name(&format!("GPU {gpu}"))),
                End::SomeGpu => None,
            }),
            bytes: None,
        }
    }

    pub(super) fn of_blit(
        timer: &DeviceTimer,
        blit: Blit,
        arguments: &BlitArguments,
        gpu: u16,
    ) -> Self {
        let ends =
            (arguments.addresses).map(|both| both.map(|address| End::of(timer, address, gpu)));
        let copy = ends.map(|ends| Self::between(timer, ends, blit.is_rectangular()));
        Self {
            name: blit.name(timer.session, ends.map(direction)),
            agents: copy.map_or([None; 2], |copy| copy.agents),
            bytes: arguments.bytes,
        }
    }

    pub(super) fn describe(
        &self,
        timer: &DeviceTimer,
        time: &Range<Timestamp>,
        args: &mut Args<'_>,
    ) {
        let words = &timer.vocabulary;
        args.extend((self.bytes).map(|bytes| Arg::new(timer.session.copy_bytes, bytes)));
        let keys = [words.source_agent, words.destination_agent];
        args.extend(
            (keys.into_iter().zip(self.agents))
                .filter_map(|(key, agent)| Some(Arg::text(key, agent?))),
        );
        let nanos = time.end.as_nanos().checked_sub(time.start.as_nanos());
        if let (Some(bytes), Some(nanos @ 1..)) = (self.bytes, nanos) {
            let rate = bytes as f64 / nanos as f64;
            args.push(Arg::new(words.bandwidth, (rate * 1e3).round() / 1e3));
        }
    }
}
