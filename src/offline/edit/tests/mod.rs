mod cut;
mod merge;

use testbed::Perfetto;

use super::Rereadable;
use crate::dump::{Detail, Dump};
use crate::event::Sink;

impl Rereadable for Vec<u8> {
    fn feed(&self, sink: &mut dyn Sink) -> anyhow::Result<()> {
        crate::perfetto::decode::read(&mut &self[..], sink)?;
        Ok(())
    }
}

fn import(trace: &[u8]) -> Perfetto {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, trace).unwrap();
    Perfetto::load(&file)
}

#[track_caller]
fn assert_dump(trace: &[u8], expected: &str) {
    if let Some(diff) = Dump::from_bytes(trace, Detail::Full)
        .unwrap()
        .diff(expected)
    {
        panic!("{diff}");
    }
}
