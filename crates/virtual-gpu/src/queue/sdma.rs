//! A copy engine: runs the SDMA packets of one queue. The data really moves.

use super::Ring;
use crate::address::Address;
use crate::memory::Memory;
use crate::settings::SETTINGS;
use crate::truth::Origin;
use crate::{clock, events};
use std::ops::Range;

const NOP: u8 = 0;
const COPY: u8 = 1;
const FENCE: u8 = 5;
const TRAP: u8 = 6;
const POLL: u8 = 8;
const ATOMIC_ADD: u8 = 10;
const FILL: u8 = 11;
const TIMESTAMP: u8 = 13;
const CACHE_CONTROL: u8 = 17;
const COPY_RECTANGLE: u8 = 4;

const COPY_LATENCY_NS: u64 = 1000;
/// The high word of the address of a poll that only flushes a cache.
const FLUSH_REGISTER: u32 = 0x8000_0000;

/// A packet, which is a sequence of 32-bit words.
#[derive(Clone, Copy)]
struct Packet<'a> {
    start: Address,
    memory: &'a Memory,
}

impl Packet<'_> {
    fn word(self, index: u64) -> u32 {
        self.start.element(index)
    }

    fn bits(self, index: u64, shift: u32, width: u32) -> u64 {
        u64::from(self.word(index) >> shift) & ((1 << width) - 1)
    }

    fn double_word(self, index: u64) -> u64 {
        self.start.at(4 * index).read()
    }

    fn address(self, index: u64) -> Address {
        self.memory.host(self.double_word(index))
    }
}

pub(crate) struct SdmaQueue {
    origin: Origin,
    ring: Ring,
    /// The start and the earliest end of the copy in progress.
    running: Option<Range<u64>>,
}

impl SdmaQueue {
    pub fn new(origin: Origin, ring: Ring) -> Self {
        Self {
            origin,
            ring,
            running: None,
        }
    }

    pub fn step(&mut self, memory: &Memory) -> bool {
        let offset = self.ring.read.load_u64();
        if offset >= self.ring.write.load_u64() {
            return false;
        }
        let Some(words) = self.run(Packet {
            start: self.ring.at(offset),
            memory,
        }) else {
            return false;
        };
        self.ring.read.store_u64(offset + 4 * words);
        true
    }

    /// The packet's length in words, once it is done.
    fn run(&mut self, packet: Packet) -> Option<u64> {
        let [operation, variant, ..] = packet.word(0).to_le_bytes();
        match operation {
            NOP => Some(1 + packet.bits(0, 16, 14)),
            COPY if variant == COPY_RECTANGLE => {
                copy_rectangle(packet);
                Some(13)
            }
            COPY => self.copy(packet).then_some(7),
            FENCE => {
                packet.address(1).store_u32(packet.word(3));
                Some(4)
            }
            TRAP => {
                events::raise(packet.bits(1, 0, 28) as u32);
                Some(2)
            }
            POLL => {
                let polls_memory = packet.bits(0, 31, 1) == 1 && packet.word(2) != FLUSH_REGISTER;
                (!polls_memory || packet.address(1).load_u32() & packet.word(4) == packet.word(3))
                    .then_some(6)
            }
            ATOMIC_ADD => {
                packet.address(1).add_u64(packet.double_word(3));
                Some(8)
            }
            FILL => {
                packet
                    .address(1)
                    .fill_words(packet.word(3), packet.bits(4, 0, 22) / 4 + 1);
                Some(5)
            }
            TIMESTAMP => {
                packet
                    .address(1)
                    .store_u64(clock::stamp(self.origin.gpu, clock::now()));
                Some(3)
            }
            CACHE_CONTROL => Some(5),
            _ => crate::fail(format_args!("unknown SDMA packet {:#x}", packet.word(0))),
        }
    }

    fn copy(&mut self, packet: Packet) -> bool {
        let bytes = packet.bits(1, 0, 30) + 1;
        let time = self.running.take().unwrap_or_else(|| {
            let start = clock::now();
            packet.address(5).copy_from(packet.address(3), bytes);
            start..start + COPY_LATENCY_NS + bytes / SETTINGS.copy_bytes_per_ns
        });
        let now = clock::now();
        if now < time.end {
            self.running = Some(time);
            return false;
        }
        self.origin.log_copy(time.start..now, bytes);
        true
    }
}

fn copy_rectangle(packet: Packet) {
    let element_shift = packet.bits(0, 29, 3);
    let row_bytes = (packet.bits(11, 0, 14) + 1) << element_shift;
    for z in 0..=packet.bits(12, 0, 11) {
        for y in 0..=packet.bits(11, 16, 14) {
            // Each side takes five words: its address, then its origin and pitches.
            let row = |side: u64| {
                let element = packet.bits(side + 2, 0, 14)
                    + (y + packet.bits(side + 2, 16, 14)) * (packet.bits(side + 3, 13, 19) + 1)
                    + (z + packet.bits(side + 3, 0, 11)) * (packet.bits(side + 4, 0, 28) + 1);
                packet
                    .memory
                    .host(packet.double_word(side) + (element << element_shift))
            };
            row(6).copy_from(row(1), row_bytes);
        }
    }
}
