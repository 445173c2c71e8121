//! The GPUs of this process, numbered as HIP numbers them.

use std::ffi::CStr;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU16, AtomicU32, AtomicU64};

use hsa_sys::{hsa_agent_get_info_fn, hsa_agent_t, hsa_iterate_agents_fn};

use super::lock;
use super::tables::push_item;
use crate::spool::record::Subject;
use crate::spool::watch::{MAX_GPUS, PciAddress};
use crate::tracer::Recorder;

/// How the driver knows a GPU.
#[derive(Clone, Copy)]
pub(crate) struct DriverIds {
    pub(crate) address: PciAddress,
    pub(crate) kfd_id: u32,
}

/// A GPU's number is its HIP ordinal. Those that are hidden from HIP come after.
pub(crate) struct Gpus {
    agents: [AtomicU64; MAX_GPUS],
    nodes: [AtomicU32; MAX_GPUS],
    driver_ids: Mutex<Vec<DriverIds>>,
    count: AtomicU16,
    visible_to_hip: AtomicU16,
    /// The list of visible devices that the numbers come from.
    list: Mutex<Option<String>>,
    hip_has_started: AtomicBool,
}

impl Default for Gpus {
    fn default() -> Self {
        Self {
            agents: [const { AtomicU64::new(0) }; MAX_GPUS],
            nodes: [const { AtomicU32::new(0) }; MAX_GPUS],
            driver_ids: Mutex::default(),
            count: AtomicU16::new(0),
            visible_to_hip: AtomicU16::new(0),
            list: Mutex::new(None),
            hip_has_started: AtomicBool::new(false),
        }
    }
}

/// Every agent of the runtime, processors too.
pub(crate) fn all_agents(iterate: hsa_iterate_agents_fn) -> Vec<hsa_agent_t> {
    let mut agents: Vec<hsa_agent_t> = Vec::new();
    // SAFETY: the callback takes its data for what it is.
    unsafe { iterate(Some(push_item), (&raw mut agents).cast()) };
    agents
}

impl Gpus {
    /// Learns the agents, which are new after each `hsa_init`, and names their tracks.
    pub(crate) fn discover(
        &self,
        iterate: hsa_iterate_agents_fn,
        get_info: hsa_agent_get_info_fn,
        recorder: &Recorder,
    ) {
        let info = |agent, attribute| {
            let mut value = [0u64; 16];
            // SAFETY: no attribute that we ask for has more than 64 bytes.
            unsafe { get_info(agent, attribute, value.as_mut_ptr().cast()) };
            value
        };
        let number = |agent, attribute| info(agent, attribute)[0] as u32;
        let text = |agent, attribute| {
            let value = info(agent, attribute);
            let text = CStr::from_bytes_until_nul(bytemuck::cast_slice(&value)).unwrap_or_default();
            text.to_string_lossy().trim().to_owned()
        };
        let mut gpus = all_agents(iterate);
        gpus.retain(|&agent| {
            number(agent, hsa_sys::HSA_AGENT_INFO_DEVICE) == hsa_sys::HSA_DEVICE_TYPE_GPU
        });
        gpus.truncate(MAX_GPUS);

        let uuids: Vec<_> = gpus
            .iter()
            .map(|&agent| text(agent, hsa_sys::HSA_AMD_AGENT_INFO_UUID))
            .collect();
        let list = list_of_visible_devices();
        let visible = visible_to_hip(list.as_deref(), &uuids);
        *lock(&self.list) = list;
        let hidden = (0..gpus.len()).filter(|index| !visible.contains(index));
        let mut driver_ids = Vec::new();
        for (ordinal, index) in visible.iter().copied().chain(hidden).enumerate() {
            let agent = gpus[index];
            self.agents[ordinal].store(agent.handle, Relaxed);
            self.nodes[ordinal].store(
                number(agent, hsa_sys::HSA_AMD_AGENT_INFO_DRIVER_NODE_ID),
                Relaxed,
            );
            driver_ids.push(DriverIds {
                address: PciAddress {
                    domain: number(agent, hsa_sys::HSA_AMD_AGENT_INFO_DOMAIN),
                    location: number(agent, hsa_sys::HSA_AMD_AGENT_INFO_BDFID) as u16,
                },
                kfd_id: number(agent, hsa_sys::HSA_AMD_AGENT_INFO_DRIVER_UID),
            });
            let product = text(agent, hsa_sys::HSA_AMD_AGENT_INFO_PRODUCT_NAME);
            let target = text(agent, hsa_sys::HSA_AGENT_INFO_NAME);
            let model = if product.is_empty() {
                target
            } else {
                format!("{product} ({target})")
            };
            let remark = if ordinal < visible.len() {
                ""
            } else {
                ", hidden from HIP"
            };
            recorder.give_name(
                Subject::Device(ordinal as u16),
                &format!("GPU {ordinal}: {model}{remark}"),
            );
        }
        *lock(&self.driver_ids) = driver_ids;
        self.count.store(gpus.len() as u16, Relaxed);
        self.visible_to_hip.store(visible.len() as u16, Relaxed);
    }

    /// HIP reads the list of visible devices once, as it starts.
    #[inline]
    pub(crate) fn note_start_of_hip(&self) {
        // Every thread's launches come here, and a store would take the cache line from the others.
        if !self.hip_has_started.load(Relaxed) {
            self.hip_has_started.store(true, Relaxed);
        }
    }

    /// Whether the program has changed that list since [`Gpus::discover`], in time for HIP.
    pub(crate) fn are_misnumbered(&self) -> bool {
        !self.hip_has_started.load(Relaxed) && *lock(&self.list) != list_of_visible_devices()
    }

    #[inline]
    pub(crate) fn of_node(&self, node: u32) -> Option<u16> {
        (0..self.count.load(Relaxed))
            .find(|&gpu| self.nodes[usize::from(gpu)].load(Relaxed) == node)
    }

    #[inline]
    pub(crate) fn of_agent(&self, agent: hsa_agent_t) -> Option<u16> {
        (0..self.count.load(Relaxed))
            .find(|&gpu| self.agents[usize::from(gpu)].load(Relaxed) == agent.handle)
    }

    pub(crate) fn driver_ids(&self, gpu: u16) -> Option<DriverIds> {
        lock(&self.driver_ids).get(usize::from(gpu)).copied()
    }

    /// How many devices HIP has.
    pub(crate) fn hip_count(&self) -> u16 {
        self.visible_to_hip.load(Relaxed)
    }
}

fn list_of_visible_devices() -> Option<String> {
    ["HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"]
        .into_iter()
        .find_map(|name| std::env::var(name).ok().filter(|list| !list.is_empty()))
}

/// The indices of HIP's devices, in its order. It reads indices and UUIDs up to the first entry
/// that is neither.
fn visible_to_hip(list: Option<&str>, uuids: &[String]) -> Vec<usize> {
    let Some(list) = list else {
        return (0..uuids.len()).collect();
    };
    let resolve = |entry: &str| match entry.parse::<usize>() {
        Ok(index) => (index < uuids.len() && index.to_string() == entry).then_some(index),
        Err(_) => uuids
            .iter()
            .position(|uuid| entry.starts_with("GPU-") && uuid.contains(entry)),
    };
    let mut visible = Vec::new();
    for index in list.split(',').map_while(resolve) {
        if !visible.contains(&index) {
            visible.push(index);
        }
    }
    visible
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_list_of_visible_devices_is_read_as_hip_reads_it() {
        let uuids = ["GPU-aa11", "GPU-bb22", "GPU-cc33"].map(String::from);
        let visible = |list| super::visible_to_hip(list, &uuids);
        assert_eq!(visible(None), [0, 1, 2]);
        assert_eq!(visible(Some("2,0,2")), [2, 0]);
        assert_eq!(visible(Some("GPU-bb,0")), [1, 0]);
        assert_eq!(visible(Some("1,7,0")), [1]);
        assert!(visible(Some("-1")).is_empty());
    }
}
