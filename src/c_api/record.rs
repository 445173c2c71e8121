//! Host slices and device work.

use super::handles::{rocfetto_category, rocfetto_device, rocfetto_queue};
use super::values::{as_name, rocfetto_arg, rocfetto_text, with_label};
use crate::capture::catch_panic;
use crate::spool::record::SliceKey;
use crate::sys::clock::Timestamp;
use crate::tracer::{Category, CorrelationId, OpenRange, OpenSlice, SliceBuilder, Ticks};

/// How a slice is tied to device work. Of the flags from `ROCFETTO_WAITS_FOR_DEVICE` on, give one.
pub type rocfetto_flags = u32;
/// The work with its `correlation` gets an arrow from it. If none comes, that is reported.
pub const ROCFETTO_LAUNCHES: rocfetto_flags = 1;
/// It is also drawn on each device, over the work that its thread launches while it is open.
pub const ROCFETTO_PROJECTED: rocfetto_flags = 2;
/// It ends only after all earlier work of its `device`.
pub const ROCFETTO_WAITS_FOR_DEVICE: rocfetto_flags = 4;
/// The same for its `queue`, which may be a stream.
pub const ROCFETTO_WAITS_FOR_QUEUE: rocfetto_flags = 8;
/// It ends only after the work that it launches.
pub const ROCFETTO_WAITS_FOR_OWN_WORK: rocfetto_flags = 16;
/// It puts its `event` behind the work so far on its `queue`, which must be a stream.
pub const ROCFETTO_MARKS_EVENT: rocfetto_flags = 32;
/// It ends only after the work that was before its `event` when that was last marked.
pub const ROCFETTO_WAITS_FOR_EVENT: rocfetto_flags = 64;

/// Describes a host slice. Start from all zeros. A later version reads a further member only if a
/// further flag says so.
#[repr(C)]
pub struct rocfetto_slice {
    pub name: rocfetto_text,
    /// Past 32, they are left out.
    pub args: *const rocfetto_arg,
    pub arg_count: usize,
    /// From `rocfetto_correlation_id`, or 0.
    pub correlation: u64,
    pub flags: rocfetto_flags,
    pub device: *const rocfetto_device,
    /// If it is a stream, the slice and its work get the argument `stream`.
    pub queue: *const rocfetto_queue,
    /// An event's address, or any other number below 2^60.
    pub event: u64,
}

/// A slice that has begun. It is 0 if it was not recorded.
pub type rocfetto_open_slice = u64;

/// A range that has begun.
pub struct rocfetto_open_range(OpenRange);

impl rocfetto_slice {
    #[inline(always)]
    fn has(&self, flag: rocfetto_flags) -> bool {
        self.flags & flag != 0
    }

    #[inline(always)]
    fn link<'c, 'a>(&self, slice: SliceBuilder<'c, 'a>) -> SliceBuilder<'c, 'a> {
        let slice = match CorrelationId::new(self.correlation) {
            Some(id) if self.has(ROCFETTO_LAUNCHES) => slice.launches(id),
            Some(id) => slice.correlation(id),
            None => slice,
        };
        if self.has(ROCFETTO_PROJECTED) {
            slice.projected()
        } else {
            slice
        }
    }

    #[inline(always)]
    fn has_waits(&self) -> bool {
        self.flags >= ROCFETTO_WAITS_FOR_DEVICE || !self.queue.is_null()
    }

    /// Begins it if it has only stored names and a few numbers. With their count known, each such
    /// shape compiles to a few stores, as a slice in Rust does.
    ///
    /// # Safety
    /// Its arguments must be null or valid.
    #[inline(always)]
    unsafe fn begin_if_plain(&self, category: &Category) -> Option<OpenSlice> {
        let name = as_name(self.name).filter(|_| !self.has_waits())?;
        // SAFETY: the caller vouches for it, and each arm below keeps within the count.
        let arg = |index| unsafe {
            self.args
                .as_ref()
                .and_then(|_| (*self.args.add(index)).without_text())
        };
        let slice = self.link(category.slice(name));
        Some(match self.arg_count {
            0 => slice.begin(),
            1 => slice.args(&[arg(0)?]).begin(),
            2 => slice.args(&[arg(0)?, arg(1)?]).begin(),
            3 => slice.args(&[arg(0)?, arg(1)?, arg(2)?]).begin(),
            _ => return None,
        })
    }

    /// # Safety
    /// Its device and queue must be null or valid.
    #[inline(never)]
    unsafe fn add_waits<'c, 'a>(&self, slice: SliceBuilder<'c, 'a>) -> SliceBuilder<'c, 'a> {
        // SAFETY: the caller vouches for them.
        let (device, queue) = unsafe { (self.device.as_ref(), self.queue.as_ref()) };
        let stream = queue.and_then(|it| it.stream.as_ref());
        let slice = stream.map_or(slice, |stream| slice.stream(stream));
        match (device, queue, stream) {
            (Some(it), ..) if self.has(ROCFETTO_WAITS_FOR_DEVICE) => {
                slice.waits_for_device(&it.device)
            }
            (.., Some(it)) if self.has(ROCFETTO_WAITS_FOR_QUEUE) => slice.waits_for_stream(it),
            (_, Some(it), _) if self.has(ROCFETTO_WAITS_FOR_QUEUE) => {
                slice.waits_for_queue(&it.queue)
            }
            (.., Some(it)) if self.has(ROCFETTO_MARKS_EVENT) => slice.marks_event(it, self.event),
            _ if self.has(ROCFETTO_WAITS_FOR_EVENT) => slice.waits_for_event(self.event),
            _ if self.has(ROCFETTO_WAITS_FOR_OWN_WORK) => slice.waits_for_own_work(),
            _ => slice,
        }
    }
}

/// Has `record` record the slice, if its category is on.
///
/// # Safety
/// The slice's pointers must be null or valid.
#[inline(always)]
unsafe fn with_slice<T>(
    category: Option<&rocfetto_category>,
    described: Option<&rocfetto_slice>,
    record: impl FnOnce(SliceBuilder<'_, '_>) -> T,
) -> Option<T> {
    let (category, it) = (&category.filter(|it| it.0.is_enabled())?.0, described?);
    // SAFETY: the caller vouches for them.
    let record = || unsafe {
        with_label(
            it.name,
            it.args,
            it.arg_count,
            #[inline(always)]
            |name, args| {
                let mut slice = it.link(category.slice(name).args(args));
                if it.has_waits() {
                    slice = it.add_waits(slice);
                }
                Some(record(slice))
            },
        )
    };
    catch_panic(None, record)
}

#[inline(always)]
fn open_slice(slice: rocfetto_open_slice) -> OpenSlice {
    OpenSlice::from_key((slice != 0).then_some(SliceKey(slice)))
}

/// Begins a slice now. Pass the result to `rocfetto_end`, once and on the same thread.
#[cfg_attr(tool_library, unsafe(no_mangle))]
pub unsafe extern "C" fn rocfetto_begin(
    category: Option<&rocfetto_category>,
    slice: Option<&rocfetto_slice>,
) -> rocfetto_open_slice {
    // SAFETY: the header's contract.
    let plain = || unsafe { slice?.begin_if_plain(&category?.0) };
    // SAFETY: likewise.
    let open = catch_panic(None, plain).or_else(|| unsafe { begin_any(category, slice) });
    open.and_then(OpenSlice::into_key).map_or(0, |key| key.0)
}

#[inline(never)]
unsafe fn begin_any(
    category: Option<&rocfetto_category>,
    slice: Option<&rocfetto_slice>,
) -> Option<OpenSlice> {
    // SAFETY: the caller vouches for them.
    unsafe { with_slice(category, slice, |it| it.begin()) }
}

/// Ends it now, with more arguments, which may be null.
#[cfg_attr(tool_library, unsafe(no_mangle))]
pub unsafe extern "C" fn rocfetto_end(
    category: Option<&rocfetto_category>,
    slice: rocfetto_open_slice,
    args: *const rocfetto_arg,
    arg_count: usize,
) {
    let Some(rocfetto_category(category)) = category else {
        return;
    };
    catch_panic((), || match arg_count {
        0 => category.end(open_slice(slice), &[]),
        // SAFETY: the header's contract.
        _ => unsafe { end_with(category, open_slice(slice), args, arg_count) },
    });
}

/// Apart, so that a plain end needs no room for arguments.
#[inline(never)]
unsafe fn end_with(category: &Category, slice: OpenSlice, args: *const rocfetto_arg, count: usize) {
    // SAFETY: the caller vouches for them.
    unsafe {
        with_label(std::ptr::null(), args, count, |_, args| {
            category.end(slice, args)
        })
    }
}

/// Says what an open slice launches, for a call that knows it only as it ends. 0 withdraws a launch.
#[cfg_attr(tool_library, unsafe(no_mangle))]
pub extern "C" fn rocfetto_set_launch(
    category: Option<&rocfetto_category>,
    slice: rocfetto_open_slice,
    correlation: u64,
) {
    let id = CorrelationId::new(correlation);
    catch_panic(None, || {
        category.map(|it| it.0.set_launch(&open_slice(slice), id))
    });
}

/// Records a slice with times of your own, in any order, for the thread `tid` or, if that is 0, for
/// this one.
#[cfg_attr(tool_library, unsafe(no_mangle))]
pub unsafe extern "C" fn rocfetto_record(
    category: Option<&rocfetto_category>,
    slice: Option<&rocfetto_slice>,
    tid: u32,
    start: u64,
    end: u64,
) {
    let time = Timestamp::from_nanos(start)..Timestamp::from_nanos(end);
    let record = |slice: SliceBuilder<'_, '_>| match tid {
        0 => slice.record(time),
        _ => slice.record_on_thread(tid, time),
    };
    // SAFETY: the header's contract.
    unsafe { with_slice(category, slice, record) };
}

/// Records an instant at `time` or, if that is 0, now.
#[cfg_attr(tool_library, unsafe(no_mangle))]
pub unsafe extern "C" fn rocfetto_instant(
    category: Option<&rocfetto_category>,
    slice: Option<&rocfetto_slice>,
    time: u64,
) {
    let record = |slice: SliceBuilder<'_, '_>| match time {
        0 => slice.instant(),
        _ => slice.instant_at(Timestamp::from_nanos(time)),
    };
    // SAFETY: the header's contract.
    unsafe { with_slice(category, slice, record) };
}

/// Begins a range that any thread may end, and that need not nest. It is null if it was not recorded.
#[cfg_attr(tool_library, unsafe(no_mangle))]
pub unsafe extern "C" fn rocfetto_start_range(
    category: Option<&rocfetto_category>,
    slice: Option<&rocfetto_slice>,
) -> Option<Box<rocfetto_open_range>> {
    // SAFETY: the header's contract.
    unsafe {
        with_slice(category, slice, |it| {
            Box::new(rocfetto_open_range(it.start_range()))
        })
    }
}

/// Ends it now, with more arguments, and frees it.
#[cfg_attr(tool_library, unsafe(no_mangle))]
pub unsafe extern "C" fn rocfetto_stop_range(
    range: Option<Box<rocfetto_open_range>>,
    args: *const rocfetto_arg,
    arg_count: usize,
) {
    let Some(range) = range else { return };
    // SAFETY: the header's contract.
    catch_panic((), || unsafe {
        with_label(std::ptr::null(), args, arg_count, |_, args| {
            range.0.end_with(args)
        })
    });
}

/// Records a kernel, copy or other work on the slice's `queue`, with its `name` and `args`. It gets
/// an arrow from the launch with its `correlation`. The times are those of the device's clock.
#[cfg_attr(tool_library, unsafe(no_mangle))]
pub unsafe extern "C" fn rocfetto_work(
    category: Option<&rocfetto_category>,
    slice: Option<&rocfetto_slice>,
    start: u64,
    end: u64,
) {
    let Some((category, it)) = category.zip(slice) else {
        return;
    };
    // SAFETY: the header's contract.
    let Some(queue) = (unsafe { it.queue.as_ref() }) else {
        return;
    };
    // SAFETY: likewise.
    catch_panic((), || unsafe {
        with_label(it.name, it.args, it.arg_count, |name, args| {
            (category.0.work(&queue.queue, name).args(args))
                .launched_by(CorrelationId::new(it.correlation))
                .record(Ticks(start)..Ticks(end));
        })
    });
}
