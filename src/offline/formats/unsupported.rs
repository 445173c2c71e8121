//! Formats that we know and do not read. Each is refused by its name, with a way out.

use std::io;

use super::{Format, Input, Omissions, limits};
use crate::event::Sink;

pub(super) const FROM_NSIGHT: &str = "record with the PyTorch profiler instead, and give its JSON";

/// `what` is the format, with its article.
pub(super) fn refusal(what: &str, way_out: &str) -> io::Error {
    limits::refusal(format!(
        "this is {what}, which rocfetto does not read; {way_out}"
    ))
}

/// An archive, or a compression other than one round of gzip.
pub(super) struct Archive;

impl Archive {
    /// What it is, and the command that unpacks it.
    fn identify(start: &[u8]) -> Option<(&'static str, &'static str)> {
        Some(match start {
            [b'P', b'K', 3, 4, ..] => ("a zip archive", "unzip"),
            [0x28, 0xb5, 0x2f, 0xfd, ..] => ("a zstd file", "zstd -d"),
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => ("an xz file", "xz -d"),
            [b'B', b'Z', b'h', b'1'..=b'9', ..] => ("a bzip2 file", "bzip2 -d"),
            [4, 0x22, 0x4d, 0x18, ..] => ("an lz4 file", "lz4 -d"),
            [b'7', b'z', 0xbc, 0xaf, ..] => ("a 7z archive", "7z x"),
            [0x1f, 0x8b, ..] => ("a file that was gzipped twice", "gzip -d"),
            _ if matches!(start.get(257..263), Some(b"ustar\0" | b"ustar ")) && start[99] == 0 => {
                ("a tar archive", "tar xf")
            }
            _ => return None,
        })
    }
}

impl Format for Archive {
    fn recognises(&self, start: &[u8]) -> bool {
        Self::identify(start).is_some()
    }

    /// It opens some, and that is for it to say.
    fn is_shown_by_perfetto(&self) -> bool {
        true
    }

    fn read(&self, input: Input<'_>, _: &mut dyn Sink) -> io::Result<Omissions> {
        let (what, command) = Self::identify(input.start).unwrap_or_default();
        Err(refusal(what, &format!("unpack it with `{command}`")))
    }
}

/// A trace in the binary format of another tool.
pub(super) struct OtherTrace;

impl OtherTrace {
    /// What it is, and the way out.
    fn identify(start: &[u8]) -> Option<(&'static str, &'static str)> {
        let head = &start[..start.len().min(48)];
        let has = |word: &str| head.windows(word.len()).any(|it| it == word.as_bytes());
        let is_xplane = matches!(head, [b'\n', ..])
            && head.contains(&0x12)
            && (has("/device:") || has("/host:") || has("Task Environment"));
        let is_ctf = head.starts_with(b"/* CTF 1")
            || head.starts_with(&0xc1fc_1fc1_u32.to_le_bytes())
            || head.starts_with(&0x75d1_1d57_u32.to_le_bytes());
        if is_xplane {
            Some((
                "XLA's xplane.pb",
                "give the .trace.json.gz that JAX writes beside it, or export JSON from xprof's \
                 trace viewer",
            ))
        } else if head.starts_with(b"NVIDIA Tegra Profiler Report") {
            Some(("a report of Nsight Systems (nsys-rep)", FROM_NSIGHT))
        } else if has("OTF2\0") {
            Some((
                "an OTF2 archive",
                "give rocprofv3's database instead, which `-f rocpd` writes",
            ))
        } else if is_ctf {
            Some((
                "a trace in CTF, the Common Trace Format",
                "record with `rocfetto run` or rocprofv3 instead",
            ))
        } else {
            None
        }
    }
}

impl Format for OtherTrace {
    fn recognises(&self, start: &[u8]) -> bool {
        Self::identify(start).is_some()
    }

    fn read(&self, input: Input<'_>, _: &mut dyn Sink) -> io::Result<Omissions> {
        let (what, way_out) = Self::identify(input.start).unwrap_or_default();
        Err(refusal(what, way_out))
    }
}

/// What no format recognises.
pub(super) struct Unknown;

impl Format for Unknown {
    fn recognises(&self, _: &[u8]) -> bool {
        true
    }

    /// It reads many more formats than we do.
    fn is_shown_by_perfetto(&self) -> bool {
        true
    }

    fn read(&self, input: Input<'_>, _: &mut dyn Sink) -> io::Result<Omissions> {
        Err(limits::refusal(match input.start {
            [] if input.is_gzipped => "the file is empty, or cut off at its start",
            [] => "the file is empty",
            _ => "not a Perfetto trace, Chrome JSON, or a file of rocprofv3 or rpd",
        }))
    }
}
