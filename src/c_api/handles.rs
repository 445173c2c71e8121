//! Categories, devices, queues and counters. Each belongs to its tracer.

use std::ffi::c_char;

use super::tracer::rocfetto_tracer;
use super::values::{rocfetto_unit, string, unit_of};
use crate::capture::catch_panic;
use crate::sys::clock::Timestamp;
use crate::tracer::{Category, Counter, Device, Queue, Stream, Ticks};

/// A kind of event that can be turned off as a whole.
pub struct rocfetto_category(pub(super) Category);

/// A GPU, or anything else that works through queues on its own time.
pub struct rocfetto_device {
    number: u16,
    /// With no clock of its own, its ticks are taken for nanoseconds.
    pub(super) device: Device<Ticks>,
}

/// A queue or a stream of a device.
pub struct rocfetto_queue {
    pub(super) queue: Queue<Ticks>,
    pub(super) stream: Option<Stream<Ticks>>,
}

/// A value that changes over time.
pub struct rocfetto_counter(Counter);

/// Get a handle once, and keep it. The same arguments give the same one.
#[cfg_attr(tool_library, unsafe(no_mangle))]
pub unsafe extern "C" fn rocfetto_get_category(
    tracer: Option<&rocfetto_tracer>,
    name: *const c_char,
) -> Option<&rocfetto_category> {
    // SAFETY: the header's contract.
    let (owner, name) = (tracer?, unsafe { string(name) });
    let make = || rocfetto_category(owner.tracer.category(&name));
    catch_panic(None, || owner.handle(format!("category {name}"), make))
}

/// Whether an event would be recorded now. Ask before you compute costly arguments.
#[cfg_attr(tool_library, unsafe(no_mangle))]
pub extern "C" fn rocfetto_is_enabled(category: Option<&rocfetto_category>) -> bool {
    category.is_some_and(|it| it.0.is_enabled())
}

/// Equal numbers mean the same device. Beside HIP's GPUs, number your own from 1,000.
///
/// With `hertz` at 0, the times of its work are those of `rocfetto_now`. Otherwise they are ticks of
/// a clock of about that rate, and it needs a `rocfetto_clock_pair` first.
#[cfg_attr(tool_library, unsafe(no_mangle))]
pub unsafe extern "C" fn rocfetto_get_device(
    tracer: Option<&rocfetto_tracer>,
    number: u16,
    name: *const c_char,
    hertz: u64,
) -> Option<&rocfetto_device> {
    // SAFETY: the header's contract.
    let (owner, name) = (tracer?, unsafe { string(name) });
    let make = || rocfetto_device {
        number,
        device: Device::new(owner.tracer.recorder(), number, &name, hertz),
    };
    catch_panic(None, || owner.handle(format!("device {number}"), make))
}

/// Says that the device's clock read `ticks` at `time`. Add a pair every second or so.
#[cfg_attr(tool_library, unsafe(no_mangle))]
pub extern "C" fn rocfetto_clock_pair(device: Option<&rocfetto_device>, ticks: u64, time: u64) {
    let time = Timestamp::from_nanos(time);
    catch_panic(None, || {
        device.map(|it| it.device.clock_pair(Ticks(ticks), time))
    });
}

/// A queue of a device, which gets a track.
#[cfg_attr(tool_library, unsafe(no_mangle))]
pub unsafe extern "C" fn rocfetto_get_queue<'t>(
    tracer: Option<&'t rocfetto_tracer>,
    device: Option<&rocfetto_device>,
    number: u32,
    name: *const c_char,
) -> Option<&'t rocfetto_queue> {
    // SAFETY: the header's contract.
    let (device, name) = (device?, unsafe { string(name) });
    let make = || rocfetto_queue {
        queue: device.device.queue(number, &name),
        stream: None,
    };
    catch_panic(None, || {
        tracer?.handle(format!("queue {} {number}", device.number), make)
    })
}

/// A queue that the program knows as a stream, and orders with events. Streams of different
/// devices need different numbers, except 0, which is a default stream.
#[cfg_attr(tool_library, unsafe(no_mangle))]
pub unsafe extern "C" fn rocfetto_get_stream<'t>(
    tracer: Option<&'t rocfetto_tracer>,
    device: Option<&rocfetto_device>,
    number: u16,
    name: *const c_char,
) -> Option<&'t rocfetto_queue> {
    // SAFETY: the header's contract.
    let (device, name) = (device?, unsafe { string(name) });
    let make = || {
        let stream = device.device.stream(number, &name);
        rocfetto_queue {
            queue: *stream,
            stream: Some(stream),
        }
    };
    catch_panic(None, || {
        tracer?.handle(format!("queue {} {number}", device.number), make)
    })
}

/// A counter of a device or, if that is null, of the process.
#[cfg_attr(tool_library, unsafe(no_mangle))]
pub unsafe extern "C" fn rocfetto_get_counter<'t>(
    tracer: Option<&'t rocfetto_tracer>,
    category: Option<&rocfetto_category>,
    device: Option<&rocfetto_device>,
    name: *const c_char,
    unit: rocfetto_unit,
) -> Option<&'t rocfetto_counter> {
    // SAFETY: the header's contract.
    let (category, name) = (&category?.0, unsafe { string(name) });
    let make = || {
        rocfetto_counter(match device {
            Some(device) => category.device_counter(&device.device, &name, unit_of(unit)),
            None => category.counter(&name, unit_of(unit)),
        })
    };
    let key = format!(
        "counter {category:p} {:?} {unit} {name}",
        device.map(|it| it.number)
    );
    catch_panic(None, || tracer?.handle(key, make))
}

/// The counter has this value from `time` on or, if that is 0, from now on.
#[cfg_attr(tool_library, unsafe(no_mangle))]
pub extern "C" fn rocfetto_set_counter(counter: Option<&rocfetto_counter>, time: u64, value: f64) {
    let set = |counter: &rocfetto_counter| match time {
        0 => counter.0.set(value),
        _ => counter.0.set_at(Timestamp::from_nanos(time), value),
    };
    catch_panic(None, || counter.map(set));
}
