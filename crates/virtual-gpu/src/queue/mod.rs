//! Queues: rings of packets that the runtime writes and the device works off.

mod aql;
mod pm4;
mod sdma;

pub(crate) use aql::AqlQueue;
pub(crate) use sdma::SdmaQueue;

use crate::address::Address;
use crate::code_object::Kernels;
use crate::memory::Memory;

pub(crate) struct Ring {
    pub base: Address,
    pub bytes: u64,
    /// Where the read and write positions are kept. AQL counts packets, and SDMA bytes.
    pub read: Address,
    pub write: Address,
}

impl Ring {
    fn at(&self, offset: u64) -> Address {
        self.base.at(offset % self.bytes)
    }
}

pub(crate) enum Queue {
    Aql(AqlQueue),
    Sdma(SdmaQueue),
}

impl Queue {
    /// Works on the next packet, without blocking. False if the queue is empty or has to wait.
    pub fn step(&mut self, memory: &Memory, kernels: &mut Kernels) -> bool {
        match self {
            Self::Aql(queue) => queue.step(memory, kernels),
            Self::Sdma(queue) => queue.step(memory),
        }
    }
}
