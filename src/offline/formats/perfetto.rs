//! Our own traces.

use std::io::{self, Read};

use super::{Format, Omissions};
use crate::event::Sink;
use crate::perfetto::decode;

pub(super) struct Perfetto;

impl Format for Perfetto {
    fn recognises(&self, start: &[u8]) -> bool {
        decode::starts_a_trace(start)
    }

    fn read(&self, input: &mut dyn Read, sink: &mut dyn Sink) -> io::Result<Omissions> {
        let outcome = decode::read(input, sink)?;
        Ok(Omissions {
            cut_off: outcome.cut_off,
            unfinished: outcome.unfinished,
            left_out: None,
        })
    }
}
