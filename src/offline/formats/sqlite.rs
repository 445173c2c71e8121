//! SQLite files, which rocprofv3 and rpd write.

use std::fs::File;
use std::io;
use std::path::Path;

use super::database::Database;
use super::{Format, Input, Omissions, is_cut_off, limits, rocprofv3, rpd, unsupported};
use crate::event::Sink;

pub(super) struct Sqlite;

impl Format for Sqlite {
    fn recognises(&self, start: &[u8]) -> bool {
        start.starts_with(b"SQLite format 3\0")
    }

    fn read(&self, input: Input<'_>, sink: &mut dyn Sink) -> io::Result<Omissions> {
        if let Some(path) = input.path.filter(|_| !input.is_gzipped) {
            return read_file(path, sink);
        }
        // SQLite needs to seek. A folder also takes the files that it may put beside a database.
        let folder = tempfile::tempdir()?;
        let copy = folder.path().join("unpacked.db");
        if is_cut_off(io::copy(input.bytes, &mut File::create(&copy)?))? {
            return Err(limits::refusal("the database is cut off"));
        }
        read_file(&copy, sink)
    }
}

fn read_file(path: &Path, sink: &mut dyn Sink) -> io::Result<Omissions> {
    let database = Database::open(path)?;
    let has_any = |tables: &[&str]| tables.iter().any(|table| database.has(table));
    let recording = if database.has("rocpd_op") {
        rpd::read(&database)?
    } else if rocprofv3::is_rocpd(&database) {
        rocprofv3::read_rocpd(&database)?
    } else if has_any(&["StringIds", "CUPTI_ACTIVITY_KIND_KERNEL"]) {
        let what = "a database that Nsight Systems has exported";
        return Err(unsupported::refusal(what, unsupported::FROM_NSIGHT));
    } else if has_any(&["KERN", "OPS", "HIP", "HSA"]) {
        let way_out = "give the .json file beside it";
        return Err(unsupported::refusal("rocprof v1's database", way_out));
    } else {
        let cause = "this SQLite database has the tables of neither rocprofv3 nor rpd";
        return Err(limits::refusal(cause));
    };
    recording.finish("the database", false, sink)
}
