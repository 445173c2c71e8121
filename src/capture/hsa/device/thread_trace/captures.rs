//! Captures around single kernels. A GPU has one buffer, so they take turns:
//!
//! ```text
//! barrier     completes `ready` once all before it has ended
//! barrier     waits for `turn`, which we give to one ready capture at a time
//! start, markers, kernel
//! stop        completes `stopped`; we write the files, and only then let the kernel count as done
//! ```
//!
//! The next turn goes to a capture that is ready. In the order of submission, one could deadlock by
//! waiting for a kernel that depends on it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::super::packet::AqlPacket;
use super::super::runtime::Runtime;
use super::super::signal::Signal;
use super::aqlprofile::{Commands, Marker};
use super::files::CaptureFiles;

/// The packets that a capture adds, without its markers.
pub(super) const EXTRA_PACKETS: usize = 4;
/// Two kernels that wait for each other would deadlock if only one may run. After this long, both
/// run uncaptured.
const TURN_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Queued,
    ReadySince(Instant),
    Running,
    /// It runs, but shares the buffer with another.
    Spoiled,
}

struct Capture {
    pattern: Arc<str>,
    /// The number of its queue.
    queue: u32,
    stage: Stage,
    ready: Signal,
    turn: Signal,
    stopped: Signal,
    /// Our completion signal for the kernel. It starts one higher than usual, so that it reaches 0
    /// only once the capture is written.
    kernel: Signal,
    _markers: Vec<Marker>,
}

/// A kernel to be captured.
pub(in crate::capture::hsa::device) struct CapturedKernel<'a> {
    /// With `signal` in it.
    pub(in crate::capture::hsa::device) packet: AqlPacket,
    pub(in crate::capture::hsa::device) signal: Signal,
    pub(in crate::capture::hsa::device) queue: u32,
    /// How many more packets may be added.
    pub(in crate::capture::hsa::device) room: usize,
    pub(in crate::capture::hsa::device) out: &'a mut Vec<AqlPacket>,
}

#[derive(Default)]
pub(super) struct Captures(Vec<Capture>);

impl Captures {
    /// Writes the packets of a capture. False if it could not, and wrote nothing.
    pub(super) fn add(
        &mut self,
        runtime: &Runtime,
        controls: &Commands<2>,
        markers: Vec<Marker>,
        pattern: Arc<str>,
        launch: CapturedKernel<'_>,
    ) -> bool {
        let signals = [(); 3].map(|()| Signal::create(runtime));
        let [Some(ready), Some(turn), Some(stopped)] = signals else {
            // SAFETY: they are ours, and nothing has seen them.
            (signals.into_iter().flatten()).for_each(|signal| unsafe { signal.destroy(runtime) });
            return false;
        };
        let [start, stop] = controls.packets;
        let out = launch.out;
        launch.signal.set(2);
        out.push(AqlPacket::barrier(None).completing(ready.handle()));
        out.extend([AqlPacket::barrier(Some(turn.handle())), start]);
        out.extend(markers.iter().flat_map(|marker| marker.packets));
        out.extend([launch.packet.in_order(), stop.completing(stopped.handle())]);
        self.0.push(Capture {
            pattern,
            queue: launch.queue,
            stage: Stage::Queued,
            ready,
            turn,
            stopped,
            kernel: launch.signal,
            _markers: markers,
        });
        true
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The buffer must be read before the next [`Captures::give_turn`].
    pub(super) fn take_stopped(&mut self) -> Option<Stopped> {
        let position = (self.0.iter()).position(|capture| capture.stopped.is_done())?;
        Some(Stopped(self.0.remove(position)))
    }

    pub(super) fn give_turn(&mut self, files: &CaptureFiles) {
        let now = Instant::now();
        let has_begun =
            |capture: &Capture| matches!(capture.stage, Stage::Running | Stage::Spoiled);
        for index in 0..self.0.len() {
            if self.0[index].stage == Stage::Queued && self.0[index].ready.is_done() {
                self.0[index].stage = Stage::ReadySince(now);
            }
            let Stage::ReadySince(since) = self.0[index].stage else {
                continue;
            };
            if !self.0.iter().any(has_begun) {
                self.0[index].stage = Stage::Running;
                // The waiting captures' timeout starts again with this turn.
                for other in &mut self.0 {
                    if let Stage::ReadySince(since) = &mut other.stage {
                        *since = now;
                    }
                }
            } else if now - since > TURN_PATIENCE {
                self.0[index].stage = Stage::Spoiled;
                let running = self.0.iter_mut().filter(|other| has_begun(other));
                running.for_each(|other| other.stage = Stage::Spoiled);
                files.complain(
                    "turn",
                    "a captured kernel has kept another waiting for 10 s, so both run on uncaptured",
                );
            } else {
                continue;
            }
            self.0[index].turn.set(0);
        }
    }

    /// Lets the captures of one queue, or of all, run on unwatched. Their signals and commands are
    /// never freed, as the device may still use them.
    pub(super) fn abandon(&mut self, queue: Option<u32>) {
        let is_meant = |capture: &mut Capture| queue.is_none_or(|queue| queue == capture.queue);
        for capture in self.0.extract_if(.., is_meant) {
            capture.turn.set(0);
            capture.kernel.count_down();
            std::mem::forget(capture);
        }
    }
}

/// A capture whose packets have all completed.
pub(super) struct Stopped(Capture);

impl Stopped {
    pub(super) fn finish(self, runtime: &Runtime, controls: &Commands<2>, files: &CaptureFiles) {
        let Self(capture) = self;
        if capture.stage == Stage::Running {
            crate::capture::catch_panic((), || {
                files.write_capture(&capture.pattern, controls.read())
            });
        }
        capture.kernel.count_down();
        for signal in [capture.ready, capture.turn, capture.stopped] {
            // SAFETY: it is ours, and the device is past every packet that names it.
            unsafe { signal.destroy(runtime) };
        }
    }
}
