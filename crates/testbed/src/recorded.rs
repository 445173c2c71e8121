//! Traces that the PyTorch profiler wrote on real GPUs.

use std::path::PathBuf;

/// `cargo xtask corpus` names its folder in this.
pub const CORPUS_VARIABLE: &str = "ROCFETTO_TEST_TRACES";

/// One of our own, from `tests/data/pytorch`.
pub fn pytorch_trace(name: &str) -> PathBuf {
    crate::workspace().join(format!("tests/data/pytorch/{name}.json.gz"))
}

/// One of other people's, for a test that only `cargo xtask corpus` runs.
pub fn corpus_trace(name: &str) -> PathBuf {
    corpus_file(&format!("kineto_{name}.json.gz"))
}

/// The same for a file of any tool, by its whole name.
pub fn corpus_file(name: &str) -> PathBuf {
    let folder = std::env::var_os(CORPUS_VARIABLE).expect("run `cargo xtask corpus FOLDER`");
    let trace = PathBuf::from(folder).join(name);
    assert!(trace.is_file(), "the corpus has no {}", trace.display());
    trace
}
