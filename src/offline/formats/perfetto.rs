//! Our own traces.

use std::io;

use super::{Format, Input, Omissions};
use crate::event::Sink;
use crate::perfetto::decode;

pub(super) struct Perfetto;

impl Format for Perfetto {
    fn recognises(&self, start: &[u8]) -> bool {
        decode::starts_a_trace(start)
    }

    fn is_shown_by_perfetto(&self) -> bool {
        true
    }

    fn read(&self, input: Input<'_>, sink: &mut dyn Sink) -> io::Result<Omissions> {
        let outcome = decode::read(input.bytes, sink)?;
        Ok(Omissions {
            cut_off: outcome.cut_off,
            unfinished: outcome.unfinished,
            ..Omissions::default()
        })
    }
}
