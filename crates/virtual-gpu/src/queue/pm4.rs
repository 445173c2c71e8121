//! Enough of PM4 for aqlprofile's thread trace: register writes and reads.
//!
//! The capture is not a real one. Each shader engine that is switched on writes lines of text:
//! `marker` and the value for each write to a user-data register, and `kernel` and the symbol for
//! each dispatch, which then takes four more bytes for each work-item.

use crate::address::Address;
use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

const COPY_DATA: u32 = 0x40;
const SET_UCONFIG_REG: u32 = 0x79;
const FIRST_UCONFIG_REG: u32 = 0xc000;
/// As the source or target of `COPY_DATA`.
const REGISTER: u32 = 0;
const PRIVILEGED_REGISTER: u32 = 4;

// Registers of gfx9.
const GRBM_GFX_INDEX: u32 = 0xc200;
const TRACE_BASE: u32 = 0xc330;
const TRACE_SIZE: u32 = 0xc331;
const TRACE_MODE: u32 = 0xc336;
const TRACE_BASE_HIGH: u32 = 0xc337;
const TRACE_WRITE_POINTER: u32 = 0xc339;
const TRACE_STATUS: u32 = 0xc33a;
const TRACE_USER_DATA: std::ops::RangeInclusive<u32> = 0xc340..=0xc343;

const ALL_ENGINES: u32 = 1 << 31;
const MODE_ON: u32 = 3 << 21;
const STATUS_FULL: u32 = 1 << 31;
const PAGE_SHIFT: u32 = 12;
/// The unit of the write pointer.
const BLOCK_BYTES: u64 = 32;

#[derive(Default)]
struct Engine {
    base: [u32; 2],
    capacity: u64,
    written: u64,
    is_on: bool,
}

impl Engine {
    fn append(&mut self, line: &str, padding: u64) {
        if !self.is_on {
            return;
        }
        let [low, high] = self.base.map(u64::from);
        let at = Address((high << 32 | low) << PAGE_SHIFT).at(self.written);
        let length = (line.len() as u64 + padding + 1).next_multiple_of(BLOCK_BYTES);
        let length = length.min(self.capacity.saturating_sub(self.written));
        at.fill_words(u32::from_ne_bytes(*b"\n\n\n\n"), length / 4);
        at.write_bytes(&line.as_bytes()[..line.len().min(length as usize)]);
        self.written += length;
    }
}

#[derive(Default)]
struct Gpu {
    /// `None` for all of them.
    selected: Option<u8>,
    engines: BTreeMap<u8, Engine>,
}

fn gpus() -> MutexGuard<'static, BTreeMap<u32, Gpu>> {
    static GPUS: Mutex<BTreeMap<u32, Gpu>> = Mutex::new(BTreeMap::new());
    GPUS.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Gpu {
    fn write(&mut self, register: u32, value: u32) {
        if register == GRBM_GFX_INDEX {
            self.selected = (value & ALL_ENGINES == 0).then_some((value >> 16) as u8);
        }
        if let Some(number) = self.selected {
            self.engines.entry(number).or_default();
        }
        for (&number, engine) in &mut self.engines {
            match register {
                _ if self.selected.is_some_and(|selected| selected != number) => {}
                TRACE_BASE => (engine.base[0], engine.written) = (value, 0),
                TRACE_BASE_HIGH => engine.base[1] = value,
                TRACE_SIZE => engine.capacity = u64::from(value) << PAGE_SHIFT,
                TRACE_MODE => engine.is_on = value & MODE_ON != 0,
                _ if TRACE_USER_DATA.contains(&register) => {
                    engine.append(&format!("marker {value:x}"), 0);
                }
                _ => {}
            }
        }
    }

    fn read(&self, register: u32) -> u32 {
        let engine = self.selected.and_then(|number| self.engines.get(&number));
        match (register, engine.filter(|engine| engine.capacity > 0)) {
            (TRACE_WRITE_POINTER, Some(engine)) => (engine.written / BLOCK_BYTES) as u32,
            (TRACE_STATUS, Some(engine)) if engine.written == engine.capacity => STATUS_FULL,
            _ => 0,
        }
    }

    fn copy_data(&mut self, [control, from, _, low, high]: [u32; 5]) {
        let is_register = |place| matches!(place & 0xf, REGISTER | PRIVILEGED_REGISTER);
        match (is_register(control), is_register(control >> 8)) {
            (true, false) => Address(u64::from(high) << 32 | u64::from(low)).write(self.read(from)),
            (false, true) => self.write(low, from),
            _ => {}
        }
    }
}

/// Runs the commands that an AQL packet of the PM4 format points to.
pub(super) fn run(gpu: u32, packet: Address) {
    let Some(commands) = Address::non_null(packet.at(8).read::<u64>() & 0xffff_ffff_fffc) else {
        return;
    };
    let words = u64::from(packet.at(16).read::<u32>() & 0xf_ffff);
    let mut gpus = gpus();
    let gpu = gpus.entry(gpu).or_default();
    let mut index = 0;
    while index < words {
        let header: u32 = commands.element(index);
        let body = commands.at(4 * (index + 1));
        match header >> 8 & 0xff {
            SET_UCONFIG_REG => {
                let [offset, value]: [u32; 2] = body.read();
                gpu.write(FIRST_UCONFIG_REG + (offset & 0xffff), value);
            }
            COPY_DATA => gpu.copy_data(body.read()),
            _ => {}
        }
        index += u64::from(header >> 16 & 0x3fff) + 2;
    }
}

pub(super) fn note_kernel(gpu: u32, symbol: &str, items: u64) {
    if let Some(gpu) = gpus().get_mut(&gpu) {
        for engine in gpu.engines.values_mut() {
            engine.append(&format!("kernel {symbol}"), 4 * items);
        }
    }
}
