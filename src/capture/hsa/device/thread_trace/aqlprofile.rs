//! AMD's aqlprofile, which builds the commands of a capture and reads its result.

use std::ffi::{CStr, c_void};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use hsa_sys::{HSA_STATUS_SUCCESS, aqlprofile_handle_t, hsa_status_t};

use super::super::packet::AqlPacket;
use super::memory::{self, BufferPools};
use crate::capture::options::thread_trace::ThreadTrace;
use crate::sys::library::Library;

pub(super) struct Aqlprofile {
    create_packets: hsa_sys::aqlprofile_att_create_packets_fn,
    create_marker: hsa_sys::aqlprofile_att_codeobj_marker_fn,
    iterate_data: hsa_sys::aqlprofile_att_iterate_data_fn,
    delete_packets: hsa_sys::aqlprofile_att_delete_packets_fn,
    /// Its destructors or the runtime's have begun, so it must not be called any more.
    pub(super) is_closed: AtomicBool,
}

/// The packet that tells a capture of a code object.
pub(super) type Marker = std::sync::Arc<Commands<1>>;

/// Packets whose commands aqlprofile keeps until this is dropped.
pub(super) struct Commands<const N: usize> {
    library: &'static Aqlprofile,
    handle: aqlprofile_handle_t,
    pub(super) packets: [AqlPacket; N],
}

/// What one capture gave.
pub(super) struct Data {
    /// For each shader engine, its number and its bytes.
    pub(super) engines: Vec<(u32, Vec<u8>)>,
    pub(super) is_truncated: bool,
}

impl Aqlprofile {
    /// Only the copy that ROCr has loaded will do: any other aborts the process when it is used.
    pub(super) fn find(is_known_to_rocr: bool) -> Result<Self, String> {
        let library = Library::find("libhsa-amd-aqlprofile64").filter(|_| is_known_to_rocr);
        let library = library.ok_or(
            "ROCr could not load libhsa-amd-aqlprofile64.so; install aqlprofile with its development files",
        )?;
        fn function<F>(library: &Library, name: &CStr) -> Result<F, String> {
            // SAFETY: each field below has the type of the function that it is given.
            unsafe { library.function(name) }
                .ok_or_else(|| format!("{} is too old: it has no {name:?}", library.path))
        }
        Ok(Self {
            create_packets: function(&library, c"aqlprofile_att_create_packets")?,
            create_marker: function(&library, c"aqlprofile_att_codeobj_marker")?,
            iterate_data: function(&library, c"aqlprofile_att_iterate_data")?,
            delete_packets: function(&library, c"aqlprofile_att_delete_packets")?,
            is_closed: false.into(),
        })
    }

    /// The packets that start and stop a capture, with a buffer of their own.
    pub(super) fn controls(
        &'static self,
        memory: &'static BufferPools,
        options: &ThreadTrace,
        simd_select: u32,
    ) -> Result<Commands<2>, hsa_status_t> {
        use hsa_sys::{
            HSA_VEN_AMD_AQLPROFILE_PARAMETER_NAME_ATT_BUFFER_SIZE as BUFFER_SIZE,
            HSA_VEN_AMD_AQLPROFILE_PARAMETER_NAME_COMPUTE_UNIT_TARGET as TARGET_CU,
            HSA_VEN_AMD_AQLPROFILE_PARAMETER_NAME_SE_MASK as ENGINE_MASK,
            HSA_VEN_AMD_AQLPROFILE_PARAMETER_NAME_SIMD_SELECTION as SIMD_SELECTION,
        };
        let parameters = [
            (TARGET_CU, options.target_cu),
            (ENGINE_MASK, options.engine_mask),
            (SIMD_SELECTION, simd_select),
            (BUFFER_SIZE, options.buffer_bytes),
        ]
        .map(
            |(parameter_name, value)| hsa_sys::aqlprofile_att_parameter_t {
                parameter_name,
                value,
            },
        );
        let profile = hsa_sys::aqlprofile_att_profile_t {
            agent: memory.gpu,
            parameters: parameters.as_ptr(),
            parameter_count: parameters.len() as u32,
        };
        // SAFETY: there is room for both packets, and the callbacks take their data for what it is.
        self.commands(|handle, packets| unsafe {
            (self.create_packets)(
                handle,
                packets.cast(),
                profile,
                Some(memory::allocate),
                Some(memory::free),
                Some(memory::copy),
                memory.as_data(),
            )
        })
    }

    /// A packet that tells the capture where a code object is, or that it is gone.
    pub(super) fn marker(
        &'static self,
        memory: &'static BufferPools,
        data: hsa_sys::aqlprofile_att_codeobj_data_t,
    ) -> Result<Commands<1>, hsa_status_t> {
        // SAFETY: there is room for the packet, and the callbacks take their data for what it is.
        self.commands(|handle, packet| unsafe {
            (self.create_marker)(
                packet.cast(),
                handle,
                data,
                Some(memory::allocate),
                Some(memory::free),
                memory.as_data(),
            )
        })
    }

    fn commands<const N: usize>(
        &'static self,
        create: impl FnOnce(&mut aqlprofile_handle_t, *mut AqlPacket) -> hsa_status_t,
    ) -> Result<Commands<N>, hsa_status_t> {
        let mut handle = aqlprofile_handle_t { handle: 0 };
        let mut packets = [AqlPacket::default(); N];
        if self.is_closed.load(SeqCst) {
            return Err(hsa_sys::HSA_STATUS_ERROR_NOT_INITIALIZED);
        }
        match create(&mut handle, packets.as_mut_ptr()) {
            HSA_STATUS_SUCCESS => Ok(Commands {
                library: self,
                handle,
                packets: packets.map(AqlPacket::with_vendor_header),
            }),
            status => Err(status),
        }
    }
}

impl Commands<2> {
    /// The stop packet must have completed.
    pub(super) fn read(&self) -> Result<Data, hsa_status_t> {
        unsafe extern "C" fn collect(
            engine: u32,
            bytes: *mut c_void,
            length: u64,
            engines: *mut c_void,
        ) -> hsa_status_t {
            // SAFETY: aqlprofile lends that many bytes, and the data is our vector.
            unsafe {
                let bytes = std::slice::from_raw_parts(bytes.cast(), length as usize);
                (*engines.cast::<Vec<(u32, Vec<u8>)>>()).push((engine, bytes.into()));
            }
            HSA_STATUS_SUCCESS
        }
        let mut engines: Vec<(u32, Vec<u8>)> = Vec::new();
        let list = (&raw mut engines).cast();
        // SAFETY: the handle is alive, and the callback takes its data for what it is.
        match unsafe { (self.library.iterate_data)(self.handle, Some(collect), list) } {
            status @ (HSA_STATUS_SUCCESS | hsa_sys::HSA_STATUS_ERROR_OUT_OF_RESOURCES) => {
                Ok(Data {
                    engines,
                    is_truncated: status != HSA_STATUS_SUCCESS,
                })
            }
            status => Err(status),
        }
    }
}

impl<const N: usize> Drop for Commands<N> {
    fn drop(&mut self) {
        if !self.library.is_closed.load(SeqCst) {
            // SAFETY: the handle is alive, and whoever submits the packets holds this until they end.
            unsafe { (self.library.delete_packets)(self.handle) };
        }
    }
}
