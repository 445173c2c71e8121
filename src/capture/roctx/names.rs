//! The calls with which a program names its threads, devices and streams.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};

use hsa_sys::hsa_agent_t;

use super::Markers;
use crate::capture::hip::thread_state::stream_key;
use crate::capture::lock;
use crate::spool::record::Subject;

/// Kept, since the runtime's start names every GPU after its model, and may come later.
pub(super) type DeviceNames = Mutex<BTreeMap<u8, String>>;

fn device_names(markers: &Markers) -> MutexGuard<'_, BTreeMap<u8, String>> {
    lock(&markers.device_names)
}

fn name_gpu(markers: &Markers, gpu: u16, name: &str) {
    let name = format!("GPU {gpu}: {name}");
    markers
        .session
        .recorder
        .give_name(Subject::Device(gpu), &name);
}

pub(super) fn show_device_names(markers: &Markers) {
    for (&ordinal, name) in device_names(markers).iter() {
        if u16::from(ordinal) < markers.session.gpus.hip_count() {
            name_gpu(markers, ordinal.into(), name);
        }
    }
}

pub(crate) fn name_thread(markers: &Markers, name: &str) {
    markers.session.recorder.give_name(Subject::Thread, name);
}

pub(crate) fn name_device(markers: &Markers, ordinal: i32, name: &str) {
    if let Ok(ordinal) = u8::try_from(ordinal) {
        device_names(markers).insert(ordinal, name.to_owned());
        show_device_names(markers);
    }
}

/// A processor has no track, so its name goes nowhere.
pub(crate) fn name_agent(markers: &Markers, agent: hsa_agent_t, name: &str) {
    if let Some(gpu) = markers.session.gpus.of_agent(agent) {
        device_names(markers).insert(gpu as u8, name.to_owned());
        name_gpu(markers, gpu, name);
    }
}

pub(crate) fn name_stream(markers: &Markers, handle: u64, name: &str) {
    if let Some(stream) = stream_key(handle) {
        markers
            .session
            .recorder
            .give_name(Subject::Stream(stream), name);
    }
}
