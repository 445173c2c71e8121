//! HSA signals, as the device sees them (`amd_signal_t`).

use crate::address::Address;
use crate::events;

const VALUE: u64 = 8;
const MAILBOX: u64 = 16;
const EVENT_ID: u64 = 24;
const START_STAMP: u64 = 32;
const END_STAMP: u64 = 40;

#[derive(Clone, Copy)]
pub(crate) struct Signal(Address);

impl Signal {
    /// The signal whose handle is stored in `field`, unless that is null.
    pub fn named_by(field: Address) -> Option<Self> {
        Address::non_null(field.read()).map(Self)
    }

    pub fn value(self) -> i64 {
        self.0.at(VALUE).load_u64() as i64
    }

    pub fn set(self, value: u64) {
        self.change(|field| field.store_u64(value));
    }

    pub fn decrement(self) {
        self.change(|field| field.add_u64(u64::MAX));
    }

    pub fn stamp(self, start: u64, end: u64) {
        self.0.at(START_STAMP).write(start);
        self.0.at(END_STAMP).write(end);
    }

    fn change(self, change: impl FnOnce(Address)) {
        // Read first: the owner may free the signal as soon as it sees the new value.
        let interrupts = self.0.at(MAILBOX).read::<u64>() != 0;
        let event = self.0.at(EVENT_ID).read();
        change(self.0.at(VALUE));
        if interrupts {
            events::raise(event);
        }
    }
}
