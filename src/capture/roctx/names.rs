//! The calls with which a program names its threads, devices and streams.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};

use hsa_sys::hsa_agent_t;

use crate::capture::hip::thread_state::stream_key;
use crate::capture::{Session, lock};
use crate::spool::record::Subject;

/// Kept, since the runtime's start names every GPU after its model, and may come later.
pub(super) type DeviceNames = Mutex<BTreeMap<u8, String>>;

fn device_names(session: &Session) -> MutexGuard<'_, BTreeMap<u8, String>> {
    lock(&session.host.markers.device_names)
}

fn name_gpu(session: &Session, gpu: u16, name: &str) {
    let name = format!("GPU {gpu}: {name}");
    session.recorder.give_name(Subject::Device(gpu), &name);
}

pub(super) fn show_device_names(session: &Session) {
    for (&ordinal, name) in device_names(session).iter() {
        if u16::from(ordinal) < session.gpus.hip_count() {
            name_gpu(session, ordinal.into(), name);
        }
    }
}

pub(crate) fn name_thread(session: &Session, name: &str) {
    session.recorder.give_name(Subject::Thread, name);
}

pub(crate) fn name_device(session: &Session, ordinal: i32, name: &str) {
    if let Ok(ordinal) = u8::try_from(ordinal) {
        device_names(session).insert(ordinal, name.to_owned());
        show_device_names(session);
    }
}

/// A processor has no track, so its name goes nowhere.
pub(crate) fn name_agent(session: &Session, agent: hsa_agent_t, name: &str) {
    if let Some(gpu) = session.gpus.of_agent(agent) {
        device_names(session).insert(gpu as u8, name.to_owned());
        name_gpu(session, gpu, name);
    }
}

pub(crate) fn name_stream(session: &Session, handle: u64, name: &str) {
    if let Some(stream) = stream_key(handle) {
        session.recorder.give_name(Subject::Stream(stream), name);
    }
}
