//! Any bytes give a dump or an error. docs/format.md says how to run this.
#![no_main]

use std::io::Write;

use flate2::Compression;
use flate2::write::ZlibEncoder;
use rocfetto::dump::{Detail, Dump};

const HEADER: &[u8] = b"\x0a\x18\xca\x05\x15\x08\xef\xe8\xd1\xab\xe6\xec\xd8\xb7\x72\
                        \x10\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01";
/// Sequence 3, the start of a group, and the tag of `compressed_packets`.
const CHUNK_START: &[u8] = b"\x50\x03\x68\x01\x92\x03";

fn with_length(bytes: &[u8]) -> Vec<u8> {
    let (mut out, mut length) = (Vec::new(), bytes.len());
    while length >= 0x80 {
        out.push(length as u8 | 0x80);
        length >>= 7;
    }
    out.push(length as u8);
    [&out, bytes].concat()
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = Dump::from_bytes(bytes, Detail::NoTimes);

    // No mutation of a file gets past deflate's checksum, so also try the bytes inside a chunk.
    let mut deflater = ZlibEncoder::new(Vec::new(), Compression::none());
    deflater.write_all(bytes).unwrap();
    let chunk = [CHUNK_START, &with_length(&deflater.finish().unwrap())].concat();
    let file = [HEADER, b"\x0a", &with_length(&chunk)].concat();
    let dump = Dump::from_bytes(&file, Detail::Full);
    assert!(dump.is_ok() || !bytes.is_empty(), "the wrapping is wrong");
});
