//! The recent calls that waited for device work. Work cannot end after such a call returned.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::arrows::Launch;
use super::output::EventArgs;
use crate::event::calls::CallEffect;
use crate::event::{Argument, Value, argument};
use crate::spool::record::{Links, QueueKey, StreamKey, Synchronization};

const MAX_WAITS: usize = 4096;
const MAX_EVENTS: usize = 1024;
/// How many waits after a launch are searched for one that covers it. Later ones bound it loosely.
const SEARCH_LENGTH: usize = 64;

#[derive(Clone, Copy, Serialize, Deserialize)]
enum WaitScope {
    Device(u16),
    Queue(QueueKey),
    Stream(StreamKey),
}

impl WaitScope {
    /// Work on an embedder's stream says so itself, whatever its launch names.
    fn of(stream: StreamKey) -> Self {
        stream.as_queue().map_or(Self::Stream(stream), Self::Queue)
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Wait {
    scope: WaitScope,
    /// It covers the launches that had returned by this time.
    covers_until: u64,
    returned: u64,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Waits {
    /// By the time they returned.
    waits: VecDeque<Wait>,
    /// On which stream each event was last marked, and from when to when.
    events: FxHashMap<u64, (StreamKey, u64, u64)>,
    /// Where the last search began. Most launches have the same wait after them as the one before.
    #[serde(skip)]
    last_first: usize,
}

impl Waits {
    /// Takes note of a call that has returned.
    pub(super) fn note(&mut self, links: &Links, began: u64, returned: u64) {
        let (scope, covers_until) = match (links.sync, links.stream) {
            (Some(Synchronization::WaitsForDevice(device)), _) => {
                (WaitScope::Device(device), began)
            }
            (Some(Synchronization::WaitsForQueue(queue)), _) => (WaitScope::Queue(queue), began),
            (Some(Synchronization::WaitsForStream), Some(stream)) => (WaitScope::of(stream), began),
            (Some(Synchronization::WaitsForEvent(event)), _) => match self.events.get(&event) {
                // Another thread may have marked it again meanwhile.
                Some(&(stream, from, to)) if to <= began => (WaitScope::of(stream), from),
                _ => return,
            },
            (Some(Synchronization::MarksEvent(event)), stream) => {
                if self.events.len() == MAX_EVENTS {
                    self.events.clear();
                }
                match stream {
                    Some(stream) => self.events.insert(event, (stream, began, returned)),
                    None => self.events.remove(&event),
                };
                return;
            }
            _ => return,
        };
        if self.waits.len() == MAX_WAITS {
            self.waits.pop_front();
        }
        let at = self.waits.partition_point(|wait| wait.returned <= returned);
        self.waits.insert(
            at,
            Wait {
                scope,
                covers_until,
                returned,
            },
        );
    }

    /// The index of the first wait that did not return before this time.
    fn first_after(&mut self, time: u64) -> usize {
        let is_before = |index| self.waits.get(index).map(|wait| wait.returned < time);
        let known = self.last_first;
        if is_before(known.wrapping_sub(1)) != Some(true) || is_before(known) == Some(true) {
            self.last_first = self.waits.partition_point(|wait| wait.returned < time);
        }
        self.last_first
    }

    /// When the first call returned that waited for this launch's work on this queue.
    pub(super) fn deadline(&mut self, launch: Launch<'_>, queue: QueueKey) -> Option<u64> {
        let launched = launch.returned()?;
        if launch.waits_for_own_work() {
            return Some(launched);
        }
        let first = self.first_after(launched);
        let covers = |wait: &&Wait| {
            launched <= wait.covers_until
                && match wait.scope {
                    WaitScope::Device(device) => device == queue.device,
                    WaitScope::Queue(waited) => waited == queue,
                    WaitScope::Stream(stream) => launch.stream() == Some(stream),
                }
        };
        self.waits
            .range(first..)
            .take(SEARCH_LENGTH)
            .find(covers)
            .map(|wait| wait.returned)
    }
}

/// Says in a slice's arguments what it waited for, unless the analyses can tell from its name.
#[inline(never)]
pub(super) fn describe(sync: Synchronization, name: &str, args: &mut EventArgs<'_>) {
    if let Synchronization::MarksEvent(event) | Synchronization::WaitsForEvent(event) = sync {
        args.push_if_new(Argument::new(argument::EVENT, Value::Pointer(event)));
    }
    let effect = CallEffect::of(name);
    let (scope, device, queue) = match sync {
        Synchronization::MarksEvent(_) if effect == CallEffect::RecordsEvent => return,
        Synchronization::MarksEvent(_) => {
            return args.push_if_new(Argument::new(argument::MARKS_EVENT, true));
        }
        _ if effect.blocks() => return,
        Synchronization::WaitsForOwnWork => ("work", None, None),
        Synchronization::WaitsForDevice(device) => (argument::DEVICE, Some(device), None),
        Synchronization::WaitsForQueue(key) => (argument::QUEUE, Some(key.device), Some(key.queue)),
        Synchronization::WaitsForStream => (argument::STREAM, None, None),
        Synchronization::WaitsForEvent(_) => (argument::EVENT, None, None),
    };
    args.push_if_new(Argument::new(argument::WAITS_FOR, scope));
    let device = device.map(|device| Argument::new(argument::DEVICE, device));
    let queue = queue.map(|queue| Argument::new(argument::QUEUE, queue));
    (device.into_iter().chain(queue)).for_each(|arg| args.push_if_new(arg));
}
