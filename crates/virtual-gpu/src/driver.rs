//! The ioctls of `/dev/kfd`. The structures are those of Linux's `kfd_ioctl.h`, or their start.

use crate::address::Address;
use crate::device::{self, device};
use crate::memory::{self, VRAM_BYTES};
use crate::node::Node;
use crate::queue::{AqlQueue, Queue, Ring, SdmaQueue};
use crate::settings::SETTINGS;
use crate::sharing::{Buffer, Exported};
use crate::topology::FIRST_GPU_ID;
use crate::truth::Origin;
use crate::{Errno, clock, events};
use std::time::Duration;

const GET_VERSION: u8 = 0x01;
const CREATE_QUEUE: u8 = 0x02;
const DESTROY_QUEUE: u8 = 0x03;
const SET_MEMORY_POLICY: u8 = 0x04;
const GET_CLOCK_COUNTERS: u8 = 0x05;
const UPDATE_QUEUE: u8 = 0x07;
const CREATE_EVENT: u8 = 0x08;
const DESTROY_EVENT: u8 = 0x09;
const SET_EVENT: u8 = 0x0a;
const RESET_EVENT: u8 = 0x0b;
const WAIT_EVENTS: u8 = 0x0c;
const SET_SCRATCH_BACKING_VA: u8 = 0x11;
const GET_TILE_CONFIG: u8 = 0x12;
const SET_TRAP_HANDLER: u8 = 0x13;
const GET_PROCESS_APERTURES_NEW: u8 = 0x14;
const ACQUIRE_VM: u8 = 0x15;
const ALLOC_MEMORY_OF_GPU: u8 = 0x16;
const FREE_MEMORY_OF_GPU: u8 = 0x17;
const MAP_MEMORY_TO_GPU: u8 = 0x18;
const UNMAP_MEMORY_FROM_GPU: u8 = 0x19;
const SET_CU_MASK: u8 = 0x1a;
const GET_DMABUF_INFO: u8 = 0x1c;
const IMPORT_DMABUF: u8 = 0x1d;
const ALLOC_QUEUE_GWS: u8 = 0x1e;
const SMI_EVENTS: u8 = 0x1f;
const SET_XNACK_MODE: u8 = 0x21;
const AVAILABLE_MEMORY: u8 = 0x23;
const EXPORT_DMABUF: u8 = 0x24;
const RUNTIME_ENABLE: u8 = 0x25;

const VERSION: [u32; 2] = [1, 14];
const VERSION_WITH_VIRTUAL_MEMORY: [u32; 2] = [1, 15];

/// Serves the ioctl whose request has `number` in its lowest byte.
pub(crate) fn ioctl(number: u8, argument: Address) -> Result<(), Errno> {
    match number {
        GET_VERSION if SETTINGS.virtual_memory => argument.write(VERSION_WITH_VIRTUAL_MEMORY),
        GET_VERSION => argument.write(VERSION),
        GET_PROCESS_APERTURES_NEW => serve::<GetApertures>(argument)?,
        GET_CLOCK_COUNTERS => serve::<GetClocks>(argument)?,
        CREATE_QUEUE => serve::<CreateQueue>(argument)?,
        DESTROY_QUEUE => device().remove_queue(argument.read()),
        CREATE_EVENT => serve::<CreateEvent>(argument)?,
        DESTROY_EVENT => events::destroy(argument.read()),
        RESET_EVENT => events::reset(argument.read()),
        SET_EVENT => events::raise(argument.read()),
        WAIT_EVENTS => serve::<WaitEvents>(argument)?,
        ALLOC_MEMORY_OF_GPU => serve::<Allocate>(argument)?,
        FREE_MEMORY_OF_GPU => {
            let mut device = device();
            device.memory.unpin(argument.read());
            device.allocations.remove(argument.read());
            device.kernels.forget();
        }
        MAP_MEMORY_TO_GPU | UNMAP_MEMORY_FROM_GPU => serve::<Map>(argument)?,
        EXPORT_DMABUF => serve::<Export>(argument)?,
        GET_DMABUF_INFO => serve::<Describe>(argument)?,
        IMPORT_DMABUF => serve::<Import>(argument)?,
        SMI_EVENTS => {
            let events = device().evictions.listen(argument.read());
            argument.at(4).write(events.map_err(|_| libc::EMFILE)?);
        }
        AVAILABLE_MEMORY => argument.write(VRAM_BYTES),
        SET_XNACK_MODE => argument.write(0_i32),
        ACQUIRE_VM
        | ALLOC_QUEUE_GWS
        | GET_TILE_CONFIG
        | RUNTIME_ENABLE
        | SET_CU_MASK
        | SET_MEMORY_POLICY
        | SET_SCRATCH_BACKING_VA
        | SET_TRAP_HANDLER
        | UPDATE_QUEUE => {}
        _ => {
            if SETTINGS.debug {
                eprintln!("virtual-gpu: unsupported ioctl {number:#x}");
            }
            return Err(libc::EINVAL);
        }
    }
    Ok(())
}

/// An ioctl's argument, which carries the reply too.
trait Request: Copy {
    fn serve(&mut self) -> Result<(), Errno>;
}

fn serve<T: Request>(argument: Address) -> Result<(), Errno> {
    let mut request: T = argument.read();
    request.serve()?;
    argument.write(request);
    Ok(())
}

#[derive(Clone, Copy)]
#[repr(C)]
struct GetApertures {
    out: u64,
    gpus: u32,
    _pad: u32,
}

impl Request for GetApertures {
    fn serve(&mut self) -> Result<(), Errno> {
        const LDS: u64 = 1 << 48;
        const SCRATCH: u64 = 2 << 48;
        const LAST: u64 = u32::MAX as u64;
        self.gpus = SETTINGS.gpus;
        let Some(out) = Address::non_null(self.out) else {
            return Ok(());
        };
        for gpu in 0..u64::from(self.gpus) {
            // The base and limit of LDS, scratch and virtual memory, then the GPU's id.
            let id = u64::from(FIRST_GPU_ID) + gpu;
            let entry = [
                LDS,
                LDS + LAST,
                SCRATCH,
                SCRATCH + LAST,
                1 << 24,
                (1 << 47) - 1,
                id,
            ];
            out.at(gpu * size_of_val(&entry) as u64).write(entry);
        }
        Ok(())
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
struct GetClocks {
    gpu: u64,
    cpu: u64,
    system: u64,
    system_frequency: u64,
    gpu_id: u32,
    _pad: u32,
}

impl Request for GetClocks {
    fn serve(&mut self) -> Result<(), Errno> {
        self.cpu = clock::read(libc::CLOCK_MONOTONIC_RAW);
        self.system = clock::now();
        self.system_frequency = 1_000_000_000;
        let gpu = self.gpu_id.checked_sub(FIRST_GPU_ID);
        self.gpu = gpu.map_or(0, |gpu| clock::ticks(gpu, self.system));
        Ok(())
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
struct CreateQueue {
    ring: u64,
    write_position: u64,
    read_position: u64,
    doorbell_offset: u64,
    ring_bytes: u32,
    gpu_id: u32,
    kind: u32,
    _percentage: u32,
    _priority: u32,
    queue_id: u32,
}

impl Request for CreateQueue {
    fn serve(&mut self) -> Result<(), Errno> {
        const COMPUTE_AQL: u32 = 2;
        let gpu = self.gpu_id.checked_sub(FIRST_GPU_ID).ok_or(libc::EINVAL)?;
        let ring = Ring {
            base: Address(self.ring),
            bytes: self.ring_bytes.into(),
            read: Address(self.read_position),
            write: Address(self.write_position),
        };
        device::start();
        self.queue_id = device().add_queue(|queue| match self.kind {
            COMPUTE_AQL => Queue::Aql(AqlQueue::new(Origin { gpu, queue }, ring)),
            _ => Queue::Sdma(SdmaQueue::new(Origin { gpu, queue }, ring)),
        })?;
        self.doorbell_offset = u64::from(self.queue_id) * 8;
        Ok(())
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
struct CreateEvent {
    page_offset: u64,
    trigger_data: u32,
    kind: u32,
    auto_reset: u32,
    _node: u32,
    id: u32,
    slot: u32,
}

impl Request for CreateEvent {
    fn serve(&mut self) -> Result<(), Errno> {
        const SIGNAL: u32 = 0;
        const EVENT_PAGE: u64 = 2 << 62;
        self.id = events::create(self.auto_reset != 0)?;
        self.slot = self.id;
        self.trigger_data = self.id;
        self.page_offset = if self.kind == SIGNAL { EVENT_PAGE } else { 0 };
        Ok(())
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
struct WaitEvents {
    events: u64,
    count: u32,
    _wait_for_all: u32,
    timeout_ms: u32,
    timed_out: u32,
}

impl Request for WaitEvents {
    fn serve(&mut self) -> Result<(), Errno> {
        let timeout = Duration::from_millis(self.timeout_ms.into());
        self.timed_out = (!events::wait(Address(self.events), self.count, timeout)).into();
        Ok(())
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Allocate {
    address: u64,
    bytes: u64,
    handle: u64,
    /// In: the host address of a range to pin. Out: the offset to map.
    mmap_offset: u64,
    gpu_id: u32,
    flags: u32,
}

impl Request for Allocate {
    fn serve(&mut self) -> Result<(), Errno> {
        const USER_POINTER: u32 = 1 << 2;
        self.handle = self.address.max(1);
        if self.flags & USER_POINTER != 0 {
            if self.address != self.mmap_offset {
                device()
                    .memory
                    .pin(self.address, self.mmap_offset, self.bytes);
            }
            return Ok(());
        }
        if self.bytes > VRAM_BYTES {
            return Err(libc::ENOMEM);
        }
        if let Some(start) = Address::non_null(self.address) {
            memory::commit(start, self.bytes);
            let buffer = Buffer {
                bytes: self.bytes,
                gpu_id: self.gpu_id,
            };
            device().allocations.add(start, buffer);
        }
        self.mmap_offset = 0;
        Ok(())
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Map {
    _handle: u64,
    _gpu_ids: u64,
    gpus: u32,
    succeeded: u32,
}

impl Request for Map {
    fn serve(&mut self) -> Result<(), Errno> {
        self.succeeded = self.gpus;
        Ok(())
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Export {
    handle: u64,
    _flags: u32,
    descriptor: i32,
}

impl Request for Export {
    fn serve(&mut self) -> Result<(), Errno> {
        self.descriptor = match SETTINGS.virtual_memory {
            // Such a handle has no content of its own.
            true => Node::Render.open(),
            false => device().allocations.export(self.handle)?,
        };
        Ok(())
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Describe {
    bytes: u64,
    _metadata: u64,
    metadata_bytes: u32,
    gpu_id: u32,
    flags: u32,
    descriptor: i32,
}

impl Request for Describe {
    fn serve(&mut self) -> Result<(), Errno> {
        const VRAM: u32 = 1;
        Buffer {
            bytes: self.bytes,
            gpu_id: self.gpu_id,
        } = Exported::at(self.descriptor)?.buffer;
        (self.metadata_bytes, self.flags) = (0, VRAM);
        Ok(())
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Import {
    address: u64,
    handle: u64,
    _gpu_id: u32,
    descriptor: i32,
}

impl Request for Import {
    fn serve(&mut self) -> Result<(), Errno> {
        self.handle = self.address;
        let exported = Exported::at(self.descriptor)?;
        if let Some(start) = Address::non_null(self.address) {
            exported.map(start);
        }
        Ok(())
    }
}
