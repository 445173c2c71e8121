//! One GPU's thread trace: its buffer, and the markers of the code that it has loaded.

use std::sync::Arc;

use hsa_sys::hsa_agent_t;

use super::super::DeviceTimer;
use super::aqlprofile::{Aqlprofile, Commands, Marker};
use super::loaded::LoadedCodeObject;
use super::memory::BufferPools;
use super::{captures, whole_device};
use crate::capture::hsa::loader::target_of;
use crate::capture::options::thread_trace::ThreadTrace;

pub(super) struct CodeObject {
    pub(super) executable: u64,
    pub(super) place: hsa_sys::aqlprofile_att_codeobj_data_t,
    /// For a capture that starts while it is loaded.
    pub(super) marker: Marker,
}

pub(super) struct TracedGpu {
    pub(super) number: u16,
    pub(super) target: String,
    pub(super) memory: &'static BufferPools,
    /// Start and stop.
    pub(super) controls: Arc<Commands<2>>,
    pub(super) code_objects: Vec<CodeObject>,
    pub(super) captures: captures::Captures,
    pub(super) whole_device: Option<whole_device::WholeDevice>,
}

impl TracedGpu {
    pub(super) fn new(
        timer: &'static DeviceTimer,
        library: &'static Aqlprofile,
        options: &ThreadTrace,
        agent: hsa_agent_t,
        number: u16,
    ) -> Result<Self, String> {
        let runtime = &timer.runtime;
        let target = target_of(agent);
        let engines = runtime.agent_number(agent, hsa_sys::HSA_AMD_AGENT_INFO_NUM_SHADER_ENGINES);
        let simd_select = check(options, &target, engines)?;
        let memory =
            BufferPools::new(runtime, agent).ok_or("it has no memory pool that would serve")?;
        // aqlprofile keeps its address, and may outlive us.
        let memory = Box::leak(Box::new(memory));
        let controls = library.controls(memory, options, simd_select);
        let controls = controls.map_err(|status| {
            format!("aqlprofile cannot prepare a capture (status {status:#x}); is there room for --att-buffer-size?")
        })?;
        Ok(Self {
            number,
            target,
            memory,
            controls: Arc::new(controls),
            code_objects: Vec::new(),
            captures: captures::Captures::default(),
            whole_device: (options.whole_device)
                .then(|| whole_device::WholeDevice::new(runtime, agent))
                .transpose()?,
        })
    }

    pub(super) fn load(
        &mut self,
        library: &'static Aqlprofile,
        executable: u64,
        id: u64,
        loaded: &LoadedCodeObject<'_>,
    ) -> Result<&CodeObject, hsa_sys::hsa_status_t> {
        let place = hsa_sys::aqlprofile_att_codeobj_data_t {
            id,
            addr: loaded.address,
            size: loaded.size,
            agent: loaded.agent,
            bits: hsa_sys::AQLPROFILE_CODEOBJ_FROM_START,
        };
        let marker = Arc::new(library.marker(self.memory, place)?);
        self.code_objects.push(CodeObject {
            executable,
            place,
            marker,
        });
        Ok(&self.code_objects[self.code_objects.len() - 1])
    }

    pub(super) fn markers(&self) -> Vec<Marker> {
        let markers = self.code_objects.iter().map(|object| &object.marker);
        markers.cloned().collect()
    }
}

/// Checks that the options suit this GPU, and gives the SIMD selection for it.
fn check(options: &ThreadTrace, target: &str, engines: u64) -> Result<u32, String> {
    if u64::from(options.engine_mask.ilog2()) >= engines {
        return Err(format!(
            "--att-shader-engine-mask {:#x} goes beyond its {engines} shader engines",
            options.engine_mask
        ));
    }
    match (target.starts_with("gfx9"), options.simd_select) {
        (true, Some(0)) => Err(format!(
            "--att-simd-select is a mask on {target}, and 0 selects nothing"
        )),
        (false, Some(4..)) => Err(format!(
            "--att-simd-select is a number from 0 to 3 on {target}"
        )),
        (_, Some(simds)) => Ok(simds),
        (true, None) => Ok(0xf),
        (false, None) => Ok(0),
    }
}
