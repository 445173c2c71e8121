//! The Rust types of `proto/trace.proto` are committed, so that users need not build a compiler for
//! the schema.

use std::fs;
use std::path::Path;

#[test]
fn the_trace_types_are_those_of_the_schema() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let folder = tempfile::tempdir().unwrap();
    let schema = protox::compile(["trace.proto"], [root.join("proto")]).unwrap();
    prost_build::Config::new()
        .out_dir(folder.path())
        .compile_fds(schema)
        .unwrap();
    let generated = fs::read_to_string(folder.path().join("rocfetto.trace.rs")).unwrap();

    let committed = root.join("src/perfetto/generated/trace.rs");
    if std::env::var_os("ROCFETTO_BLESS").is_some_and(|value| value == "1") {
        fs::write(&committed, &generated).unwrap();
    }
    assert!(
        fs::read_to_string(committed).unwrap() == generated,
        "the schema has changed; run `ROCFETTO_BLESS=1 cargo test --test schema`"
    );
}
