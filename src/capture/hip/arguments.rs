//! Reads a HIP call's arguments, and turns them into those of its slice and its kernel.

use std::ffi::c_void;

use roctracer_sys::hip::{self as sys, ApiLayout, Class, Parameter};

use super::functions::{Dispatch, Function};
use super::thread_state::resolve_default;
use crate::capture::Session;
use crate::capture::kernels::args::{ArgList, KernelKeys};
use crate::event::{Value, argument};
use crate::spool::record::{Arg, Audience, Name};

/// How both `hipLaunchConfig_t` and `HIP_LAUNCH_CONFIG` begin.
#[derive(Clone, Copy)]
#[repr(C)]
struct LaunchConfiguration {
    workgroups: [u32; 3],
    workgroup: [u32; 3],
    /// The first has 64 bits here, of which these are the low ones.
    shared_bytes: u32,
    stream: u64,
}

/// The arguments of a call in progress.
#[derive(Clone, Copy)]
pub(super) struct Arguments(*const u8);

impl Arguments {
    /// # Safety
    /// `data` must be a call's callback data, with its arguments filled in. Only that function's
    /// parameters may be read.
    pub(super) unsafe fn new(data: *const c_void) -> Self {
        Self(data.cast::<u8>().wrapping_add(ApiLayout::ARGUMENTS))
    }

    #[inline]
    fn at<T>(self, offset: u16) -> T {
        // SAFETY: the function has a parameter of that size there.
        unsafe { self.0.add(offset.into()).cast::<T>().read_unaligned() }
    }

    /// A pointer or integer, widened with zeros.
    #[inline]
    pub(super) fn word(self, parameter: Parameter) -> u64 {
        match parameter.class.size() {
            8 => self.at(parameter.offset),
            4 => self.at::<u32>(parameter.offset).into(),
            _ => 0,
        }
    }

    /// The pointer or handle at this offset.
    pub(super) fn word_at(self, offset: u16) -> u64 {
        self.at(offset)
    }

    /// The `hipStream_t` that the call works on, if any.
    #[inline]
    pub(super) fn stream(self, function: &Function) -> Option<u64> {
        let handle = match (function.stream, self.configuration(function)) {
            (Some(stream), _) => Some(self.word(stream)),
            (None, Some(configuration)) => Some(configuration.stream),
            (None, None) => function.on_default_stream.then_some(0),
        };
        handle.map(resolve_default)
    }

    #[inline]
    fn configuration(self, function: &Function) -> Option<LaunchConfiguration> {
        let pointer = self.word(function.configuration?) as *const LaunchConfiguration;
        // SAFETY: it is null, or the configuration that HIP is about to read.
        unsafe { pointer.as_ref() }.copied()
    }

    /// A launch's grid and workgroup, as it gives them.
    #[inline]
    pub(super) fn shape(self, dispatch: &Dispatch) -> Option<([u32; 3], [u32; 3])> {
        (dispatch.shape).map(|(grid, workgroup)| (self.at(grid), self.at(workgroup)))
    }

    /// The argument that the function's slice shows under this key.
    pub(super) fn shown_as(self, function: &Function, key: Name) -> Option<u64> {
        let shown = function.shown.iter().find(|(shown, _)| *shown == key);
        shown.map(|&(_, parameter)| self.word(parameter))
    }

    /// The first argument of this class that the function's slice shows.
    #[inline]
    pub(super) fn shown_word(self, function: &Function, class: Class) -> Option<u64> {
        function
            .shown
            .iter()
            .find(|(_, parameter)| parameter.class == class)
            .map(|(_, parameter)| self.word(*parameter))
    }
}

pub(super) struct Keys {
    pub(super) kernel: Name,
    pub(super) ptr: Name,
    pub(super) size: Name,
    pub(super) graph_id: Name,
    pub(super) untimed: Name,
    pub(super) captured: Name,
    pub(super) error: Name,
    copy_kinds: [(u32, Name); 6],
}

impl Keys {
    pub(super) fn new(session: &Session) -> Self {
        let copy_kinds = [
            (sys::hipMemcpyHostToHost, "HostToHost"),
            (sys::hipMemcpyHostToDevice, "HostToDevice"),
            (sys::hipMemcpyDeviceToHost, "DeviceToHost"),
            (sys::hipMemcpyDeviceToDevice, "DeviceToDevice"),
            (sys::hipMemcpyDefault, "Default"),
            (sys::hipMemcpyDeviceToDeviceNoCU, "DeviceToDeviceNoCU"),
        ];
        Self {
            kernel: session.name("kernel"),
            ptr: session.name("ptr"),
            size: session.name("size"),
            graph_id: session.name(argument::GRAPH_ID),
            untimed: session.name(argument::UNTIMED),
            captured: session.name(argument::CAPTURED),
            error: session.name(argument::ERROR),
            copy_kinds: copy_kinds.map(|(kind, name)| (kind, session.name(name))),
        }
    }

    #[inline]
    pub(super) fn add_shown(&self, function: &Function, arguments: Arguments, list: &mut ArgList) {
        for &(key, parameter) in &function.shown {
            let word = arguments.word(parameter);
            list.push(match parameter.class {
                Class::Pointer | Class::Event => Arg::new(key, Value::Pointer(word)),
                Class::I32 => Arg::new(key, word as i32),
                Class::MemcpyKind => match self
                    .copy_kinds
                    .iter()
                    .find(|(kind, _)| u64::from(*kind) == word)
                {
                    Some(&(_, name)) => Arg::text(key, name),
                    None => Arg::new(key, word),
                },
                _ => Arg::new(key, word),
            });
        }
    }
}

/// HIP's record of a kernel has no shape, so the launch leaves it to the kernel's slice.
#[inline]
pub(super) fn add_shape(
    keys: &KernelKeys,
    function: &Function,
    dispatch: &Dispatch,
    arguments: Arguments,
    list: &mut ArgList,
) {
    let first = list.len();
    let (shape, shared_bytes) = match arguments.configuration(function) {
        Some(given) => (
            Some((given.workgroups, given.workgroup)),
            Some(given.shared_bytes.into()),
        ),
        None => (
            arguments.shape(dispatch),
            (dispatch.shared_bytes).map(|parameter| arguments.word(parameter)),
        ),
    };
    if let Some((grid, workgroup)) = shape {
        let mut grid = grid.map(u64::from);
        let workgroup = workgroup.map(u64::from);
        if !dispatch.grid_is_global {
            grid = [0, 1, 2].map(|axis| grid[axis] * workgroup[axis]);
        }
        keys.add_shape(grid, workgroup, list);
    }
    if let Some(bytes @ 1..) = shared_bytes {
        list.push(Arg::new(keys.dynamic_lds_bytes, bytes));
    }
    for arg in &mut list[first..] {
        *arg = arg.meant_for(Audience::Work);
    }
}
