//! Who wrote each packet of a queue. The thread that hands us a packet may be another: streams
//! share queues, and ROCr's event thread drains a full one later.

use std::collections::VecDeque;
use std::ops::Range;

use crate::capture::Session;
use crate::capture::graphs::submitted::{self, Part};
use crate::capture::hip::thread_state::current_launch;
use crate::tracer::CorrelationId;

/// What a thread was doing when it submitted work.
#[derive(Clone)]
pub(super) struct Author {
    /// The HIP call, if that is traced.
    pub(super) launch: Option<CorrelationId>,
    pub(super) part: Part,
}

impl Author {
    pub(super) const UNKNOWN: Self = Self {
        launch: None,
        part: Part::NoReplay,
    };

    /// Work that a traced call launched is timed even if a pause has begun since.
    #[inline]
    pub(super) fn is_traced(&self, session: &Session) -> bool {
        !matches!(self.part, Part::Untimed)
            && (self.launch.is_some() || session.recorder.spool.is_recording())
    }

    /// Of the next `count` packets or copies of this thread.
    #[inline]
    pub(super) fn this_thread(count: u64) -> Self {
        Self {
            launch: current_launch(),
            part: submitted::reserve(count as u32),
        }
    }
}

/// By packet index, in order.
#[derive(Default)]
pub(super) struct Authors(VecDeque<(Range<u64>, Author)>);

impl Authors {
    /// This thread has just reserved these packets, and no later ones are reserved yet.
    #[inline]
    pub(super) fn note(&mut self, first: u64, count: u64) {
        let author = Author::this_thread(count);
        if count > 0 && (author.launch.is_some() || !matches!(author.part, Part::NoReplay)) {
            self.0.push_back((first..first.wrapping_add(count), author));
        }
    }

    /// Packets must be asked for in their order.
    #[inline]
    pub(super) fn take(&mut self, index: u64) -> Author {
        while let Some(&(Range { end, .. }, _)) = self.0.front()
            && end <= index + 1
        {
            if let Some((_, author)) = self.0.pop_front().filter(|_| end == index + 1) {
                return author;
            }
        }
        match self.0.front_mut() {
            Some((packets, author)) if packets.contains(&index) => {
                let own = author.clone();
                if let Part::Timed(share) = &mut author.part {
                    share.ordinal = share.ordinal.wrapping_add(1);
                }
                own
            }
            _ => Author::UNKNOWN,
        }
    }
}
