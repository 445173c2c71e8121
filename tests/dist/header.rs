//! The C header is what its sources generate.

use std::fs;

use testbed::{Run, workspace};

const FILES: [&str; 9] = [
    "status", "values", "app", "builder", "sink", "tracer", "handles", "record", "hip",
];

#[test]
fn the_header_is_up_to_date() {
    let folder = workspace().join("src/c_api");
    assert_eq!(
        fs::read_dir(&folder).unwrap().count(),
        FILES.len() + 1,
        "a file is not listed"
    );
    let run = Run::new();
    let config = cbindgen::Config::from_file(workspace().join("packaging/cbindgen.toml")).unwrap();
    let mut builder = cbindgen::Builder::new().with_config(config);
    for file in FILES.map(|name| format!("{name}.rs")) {
        let source = fs::read_to_string(folder.join(&file)).unwrap();
        let exported = source.replace("cfg_attr(tool_library, unsafe(no_mangle))", "no_mangle");
        builder = builder.with_src(run.write(file, exported));
    }
    let mut generated = Vec::new();
    builder.generate().unwrap().write(&mut generated);
    let header = workspace().join("include/rocfetto.h");
    if std::env::var_os("ROCFETTO_BLESS").is_some() {
        fs::write(&header, &generated).unwrap();
    }
    assert!(
        fs::read(header).unwrap() == generated,
        "run this with ROCFETTO_BLESS=1"
    );
}
