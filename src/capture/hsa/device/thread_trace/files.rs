//! The files of one process, named as ROCprof Compute Viewer expects.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::super::lock;
use super::aqlprofile::Data;
use crate::sys;

pub(super) struct CaptureFiles {
    /// Each process has its own, since each numbers its code objects from 1.
    folder: PathBuf,
    said: Mutex<BTreeSet<&'static str>>,
}

impl CaptureFiles {
    pub(super) fn new(parent: &Path) -> Result<Self, String> {
        let folder = parent.join(std::process::id().to_string());
        std::path::absolute(&folder)
            .and_then(|folder| std::fs::create_dir_all(&folder).map(|()| folder))
            .map(|folder| Self {
                folder,
                said: Mutex::default(),
            })
            .map_err(|error| format!("cannot create {}: {error}", folder.display()))
    }

    /// Prints a warning, unless one of this kind has been printed.
    pub(super) fn complain(&self, kind: &'static str, message: &str) {
        if lock(&self.said).insert(kind) {
            sys::say(&format!("thread trace: {message}"));
        }
    }

    fn write(&self, name: &str, bytes: &[u8]) {
        let path = self.folder.join(name);
        let written =
            sys::check_file_size(bytes.len() as u64).and_then(|()| std::fs::write(&path, bytes));
        if let Err(error) = written {
            let message = format!("cannot write {}: {error}", path.display());
            self.complain("write", &message);
        }
    }

    pub(super) fn write_code_object(&self, target: &str, id: u64, bytes: &[u8]) {
        self.write(&format!("{target}_code_object_id_{id}.out"), bytes);
    }

    /// The names of one capture's files, with `*` for the shader engine.
    pub(super) fn pattern(gpu: u16, capture: u32) -> String {
        let process = std::process::id();
        format!("{process}_{gpu}_shader_engine_*_{capture}.att")
    }

    pub(super) fn write_capture(&self, pattern: &str, data: Result<Data, hsa_sys::hsa_status_t>) {
        match data {
            Ok(data) => {
                for (engine, bytes) in &data.engines {
                    self.write(&pattern.replace('*', &engine.to_string()), bytes);
                }
                if data.is_truncated {
                    sys::say(&format!(
                        "thread trace: the buffer was full, so {pattern} ends early; raise --att-buffer-size"
                    ));
                }
            }
            Err(status) => self.complain(
                "read",
                &format!("aqlprofile cannot read {pattern} (status {status:#x})"),
            ),
        }
    }
}
