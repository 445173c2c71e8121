//! Outputs that are callbacks.

use std::ffi::{c_char, c_void};
use std::io;

use super::values::{c_string, rocfetto_arg, with_c_args};
use crate::event::{Event, FlowId, Sink, Slice, Track, TrackId, TrackKind};

/// Takes the next bytes of the trace, on the tracer's thread. It returns 0, or an `errno`, after
/// which it gets no more.
pub type rocfetto_write_callback =
    Option<unsafe extern "C" fn(context: *mut c_void, bytes: *const u8, count: usize) -> i32>;

/// Takes an event, likewise. The event and its texts last only for the call.
pub type rocfetto_sink_callback =
    Option<unsafe extern "C" fn(context: *mut c_void, event: *const rocfetto_event) -> i32>;

/// What an event is. Skip the kinds that you do not know.
pub type rocfetto_event_kind = u32;
pub const ROCFETTO_EVENT_SLICE: rocfetto_event_kind = 0;
pub const ROCFETTO_EVENT_INSTANT: rocfetto_event_kind = 1;
/// A new value of a counter.
pub const ROCFETTO_EVENT_SAMPLE: rocfetto_event_kind = 2;
/// From here on, they announce or rename a track, before anything is on it.
pub const ROCFETTO_EVENT_PROCESS: rocfetto_event_kind = 3;
pub const ROCFETTO_EVENT_THREAD: rocfetto_event_kind = 4;
pub const ROCFETTO_EVENT_DEVICE: rocfetto_event_kind = 5;
pub const ROCFETTO_EVENT_STREAM: rocfetto_event_kind = 6;
pub const ROCFETTO_EVENT_QUEUE: rocfetto_event_kind = 7;
pub const ROCFETTO_EVENT_COUNTER: rocfetto_event_kind = 8;
pub const ROCFETTO_EVENT_OTHER_TRACK: rocfetto_event_kind = 9;

/// One element of a trace. What does not apply to its kind is 0 or empty. Later versions may add
/// members at the end.
#[repr(C)]
pub struct rocfetto_event {
    pub kind: rocfetto_event_kind,
    /// Of a track: its pid, its tid, its number, or its `rocfetto_unit`.
    pub number: u32,
    pub track: u64,
    /// Of a track: the one that holds it.
    pub parent: u64,
    pub category: *const c_char,
    pub name: *const c_char,
    pub start: u64,
    pub duration: u64,
    /// Of a sample.
    pub value: f64,
    pub args: *const rocfetto_arg,
    pub arg_count: usize,
    /// An arrow goes from a launch to all work that has its `flow_out` as `flow_in`.
    pub flow_out: u64,
    pub flow_in: u64,
}

impl rocfetto_event {
    fn new(kind: rocfetto_event_kind, track: TrackId) -> Self {
        Self {
            kind,
            track: track.get(),
            category: c"".as_ptr(),
            name: c"".as_ptr(),
            // SAFETY: they are numbers and pointers.
            ..unsafe { std::mem::zeroed() }
        }
    }
}

/// A function with its context.
pub(super) struct Callback<F>(pub(super) F, pub(super) *mut c_void);

// SAFETY: the header says on which thread it is called.
unsafe impl<F: Send> Send for Callback<F> {}

/// `None` is a callback that is null.
fn outcome(code: Option<i32>) -> io::Result<()> {
    match code {
        Some(0) => Ok(()),
        Some(code) => Err(io::Error::from_raw_os_error(code)),
        None => Err(io::Error::new(
            io::ErrorKind::InvalidInput,
            "the callback is null",
        )),
    }
}

impl io::Write for Callback<rocfetto_write_callback> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // SAFETY: it gets its own context, and that many bytes.
        let code = (self.0).map(|write| unsafe { write(self.1, bytes.as_ptr(), bytes.len()) });
        outcome(code).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Callback<rocfetto_sink_callback> {
    fn send(&self, event: rocfetto_event) -> io::Result<()> {
        // SAFETY: it gets its own context, and an event that outlives the call.
        outcome(self.0.map(|sink| unsafe { sink(self.1, &event) }))
    }

    fn slice(&self, kind: rocfetto_event_kind, slice: &Slice<'_>) -> io::Result<()> {
        let (category, name) = (c_string(slice.category), c_string(slice.name));
        with_c_args(slice.args.iter().map(|arg| (arg.key, arg.value)), |args| {
            self.send(rocfetto_event {
                category: category.as_ptr(),
                name: name.as_ptr(),
                start: slice.start,
                duration: slice.duration,
                args: args.as_ptr(),
                arg_count: args.len(),
                flow_out: slice.flow_out.map_or(0, FlowId::get),
                flow_in: slice.flow_in.map_or(0, FlowId::get),
                ..rocfetto_event::new(kind, slice.track)
            })
        })
    }

    fn track(&self, track: &Track) -> io::Result<()> {
        let (kind, number) = match track.kind {
            TrackKind::Process(ref process) => (ROCFETTO_EVENT_PROCESS, process.pid),
            TrackKind::Thread(tid) => (ROCFETTO_EVENT_THREAD, tid),
            TrackKind::Device(number) => (ROCFETTO_EVENT_DEVICE, number),
            TrackKind::Stream(number) => (ROCFETTO_EVENT_STREAM, number),
            TrackKind::Queue(number) => (ROCFETTO_EVENT_QUEUE, number),
            TrackKind::Counter(unit) => (ROCFETTO_EVENT_COUNTER, unit as u32),
            TrackKind::Other => (ROCFETTO_EVENT_OTHER_TRACK, 0),
        };
        let name = c_string(&track.name);
        self.send(rocfetto_event {
            number,
            parent: track.parent.map_or(0, TrackId::get),
            name: name.as_ptr(),
            ..rocfetto_event::new(kind, track.id)
        })
    }
}

impl Sink for Callback<rocfetto_sink_callback> {
    fn event(&mut self, event: Event<'_>) -> io::Result<()> {
        match event {
            Event::Track(track) => self.track(track),
            Event::Slice(slice) => self.slice(ROCFETTO_EVENT_SLICE, slice),
            Event::Instant(slice) => self.slice(ROCFETTO_EVENT_INSTANT, slice),
            Event::Sample(sample) => self.send(rocfetto_event {
                start: sample.time,
                value: sample.value,
                ..rocfetto_event::new(ROCFETTO_EVENT_SAMPLE, sample.track)
            }),
            Event::TrackClosed(_) | Event::Finished(..) => Ok(()),
        }
    }
}
