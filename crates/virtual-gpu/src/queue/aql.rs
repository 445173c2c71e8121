//! The command processor: runs the AQL packets of one compute queue, one at a time.

use super::{Ring, pm4};
use crate::address::Address;
use crate::code_object::Kernels;
use crate::fault::Fault;
use crate::memory::Memory;
use crate::peers::Collective;
use crate::settings::SETTINGS;
use crate::signal::Signal;
use crate::truth::Origin;
use crate::{clock, power};
use std::ops::Range;

const PACKET_BYTES: u64 = 64;
const COMPLETION_SIGNAL: u64 = 56;
const BARRIER_NS: u64 = 20;

// Packet types, and the vendor formats that are understood.
const VENDOR: u8 = 0;
const INVALID: u8 = 1;
const DISPATCH: u8 = 2;
const BARRIER_AND: u8 = 3;
const BARRIER_OR: u8 = 5;
const VENDOR_PM4: u8 = 1;
const VENDOR_BARRIER_VALUE: u8 = 2;

// Offsets in `amd_queue_t`, and its property bits.
const READ_INDEX: u64 = 128;
const SCRATCH_LANE_BYTES: u64 = 176;
const PROPERTIES: u64 = 180;
const INACTIVE_SIGNAL: u64 = 192;
const PROFILING: u32 = 1 << 3;
const SCRATCH_ONCE: u32 = 1 << 4;

// Values of the inactive signal. The queue stalls until the runtime has set it back to 0.
const NEED_SCRATCH: u64 = 1;
const RECLAIM_SCRATCH: u64 = 512;

/// The start of `hsa_kernel_dispatch_packet_t`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Dispatch {
    _header_and_workgroup: [u16; 6],
    grid: [u32; 3],
    scratch_bytes: u32,
    _group_bytes: u32,
    descriptor: u64,
    arguments: u64,
}

impl Dispatch {
    fn items(&self) -> u64 {
        self.grid.map(u64::from).iter().product()
    }
}

pub(crate) struct AqlQueue {
    origin: Origin,
    ring: Ring,
    /// The runtime's `amd_queue_t`.
    descriptor: Address,
    /// Packets below this index have been ready since `ready_since`.
    ready_below: u64,
    ready_since: u64,
    /// When the previous packet ended.
    free_since: u64,
    /// The host times of the kernel in progress.
    running: Option<Range<u64>>,
    /// Set while that kernel waits for its peers.
    collective: Option<Collective>,
}

impl AqlQueue {
    pub fn new(origin: Origin, ring: Ring) -> Self {
        let descriptor = Address(ring.read.0 - READ_INDEX);
        Self {
            origin,
            ring,
            descriptor,
            ready_below: 0,
            ready_since: 0,
            free_since: 0,
            running: None,
            collective: None,
        }
    }

    pub fn step(&mut self, memory: &Memory, kernels: &mut Kernels) -> bool {
        let Some((kind, packet)) = self.next_packet() else {
            return false;
        };
        if kind == DISPATCH {
            return self.step_dispatch(packet, memory, kernels);
        }
        let open = match kind {
            BARRIER_AND => dependencies(packet).all(|signal| signal.value() == 0),
            BARRIER_OR => {
                dependencies(packet).next().is_none()
                    || dependencies(packet).any(|signal| signal.value() == 0)
            }
            VENDOR if packet.at(2).read::<u8>() == VENDOR_BARRIER_VALUE => {
                value_barrier_open(packet)
            }
            VENDOR if packet.at(2).read::<u8>() == VENDOR_PM4 => {
                pm4::run(self.origin.gpu, packet);
                true
            }
            _ => true, // The rest complete without effect.
        };
        if open {
            let start = clock::now();
            let end = start + BARRIER_NS;
            self.retire(packet, end, Some(start..end));
        }
        open
    }

    fn next_packet(&mut self) -> Option<(u8, Address)> {
        let index = self.ring.read.load_u64();
        if index >= self.ready_below {
            self.ready_below = self.ring.write.load_u64();
            if index >= self.ready_below {
                return None;
            }
            self.ready_since = clock::now();
        }
        let packet = self.ring.at(index * PACKET_BYTES);
        let kind = packet.load_u16() as u8;
        if kind == INVALID
            || self
                .inactive_signal()
                .is_some_and(|signal| signal.value() != 0)
        {
            self.ready_below = index;
            return None;
        }
        Some((kind, packet))
    }

    fn step_dispatch(&mut self, packet: Address, memory: &Memory, kernels: &mut Kernels) -> bool {
        let dispatch: Dispatch = packet.read();
        let mut time = match self.running.take() {
            Some(time) => time,
            None if dispatch.scratch_bytes > self.descriptor.at(SCRATCH_LANE_BYTES).load_u32() => {
                self.ask_runtime(NEED_SCRATCH);
                return true;
            }
            None => {
                let start = self.ready_since.max(self.free_since);
                if SETTINGS.collectives.is_some() {
                    let symbol = &kernels.get(Address(dispatch.descriptor)).symbol;
                    self.collective = Collective::begin(self.origin.gpu, symbol, start);
                }
                let usual = SETTINGS.kernel_ns + dispatch.items() * SETTINGS.ns_per_item;
                start..start + usual * power::slowdown(start)
            }
        };
        if let Some(last_start) = self.collective.and_then(Collective::last_start) {
            time.end += last_start - time.start;
            self.collective = None;
        }
        if self.collective.is_some() || clock::now() < time.end || SETTINGS.fault == Fault::Hang {
            self.running = Some(time);
            return false;
        }
        let kernel = kernels.get(Address(dispatch.descriptor));
        let has_effect = dispatch.arguments != 0 && SETTINGS.fault != Fault::LostWrites;
        if let Some(builtin) = kernel.builtin.filter(|_| has_effect) {
            let began = clock::now();
            builtin.run(memory, memory.host(dispatch.arguments), dispatch.grid[0]);
            // It also lasts as long as it took to move its bytes.
            time.end += clock::now() - began;
        }
        self.origin
            .log_kernel(time.clone(), dispatch.items(), &kernel.symbol);
        pm4::note_kernel(self.origin.gpu, &kernel.symbol, dispatch.items());
        if dispatch.scratch_bytes > 0 && self.has_property(SCRATCH_ONCE) {
            self.ask_runtime(RECLAIM_SCRATCH);
        }
        self.retire(packet, time.end, SETTINGS.fault.stamped(time));
        true
    }

    fn retire(&mut self, packet: Address, end: u64, stamped: Option<Range<u64>>) {
        let completion = Signal::named_by(packet.at(COMPLETION_SIGNAL));
        if let Some((signal, time)) = completion.zip(stamped)
            && self.has_property(PROFILING)
        {
            let stamp = |host_ns| clock::stamp(self.origin.gpu, host_ns);
            signal.stamp(stamp(time.start), stamp(time.end));
        }
        self.free_since = end;
        packet.store_u16(INVALID.into());
        self.ring.read.store_u64(self.ring.read.load_u64() + 1);
        if let Some(signal) = completion {
            signal.decrement();
        }
    }

    fn has_property(&self, bit: u32) -> bool {
        self.descriptor.at(PROPERTIES).load_u32() & bit != 0
    }

    fn inactive_signal(&self) -> Option<Signal> {
        Signal::named_by(self.descriptor.at(INACTIVE_SIGNAL))
    }

    fn ask_runtime(&self, request: u64) {
        if let Some(signal) = self.inactive_signal() {
            signal.set(request);
        }
    }
}

/// The signals that a barrier packet waits for.
fn dependencies(packet: Address) -> impl Iterator<Item = Signal> {
    (1..=5).filter_map(move |slot| Signal::named_by(packet.at(8 * slot)))
}

fn value_barrier_open(packet: Address) -> bool {
    let Some(signal) = Signal::named_by(packet.at(8)) else {
        return true;
    };
    let [wanted, mask]: [i64; 2] = packet.at(16).read();
    let value = signal.value() & mask;
    match packet.at(32).read::<u32>() & 3 {
        0 => value == wanted,
        1 => value != wanted,
        2 => value < wanted,
        _ => value >= wanted,
    }
}
