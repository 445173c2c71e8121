//! Builds the tool library that the command carries.

use std::env;
use std::error::Error;
use std::fs;
use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// What is under `src/` but not in the tool library, so that a change to it rebuilds nothing here.
const NOT_IN_THE_TOOL: &[&str] = &[
    "cli", "dump", "layer", "main.rs", "monitor", "offline", "read.rs",
];

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    if cfg!(feature = "cli") {
        provide_tool_library(&PathBuf::from(env::var("OUT_DIR")?))?;
    }
    Ok(())
}

/// `cargo install` installs no libraries, so the command embeds this one and unpacks it.
fn provide_tool_library(out: &Path) -> Result<()> {
    println!("cargo::rerun-if-env-changed=ROCFETTO_BUILD_TOOL_LIBRARY");
    let library = match env::var_os("ROCFETTO_BUILD_TOOL_LIBRARY") {
        Some(prebuilt) => {
            println!("cargo::rerun-if-changed={}", prebuilt.display());
            fs::read(prebuilt)?
        }
        // Clippy links no program, so nothing would ever load the library.
        None if env::var_os("CLIPPY_ARGS").is_some() => Vec::new(),
        None => fs::read(build_tool_library(&out.join("tool"))?)?,
    };
    let mut hasher = DefaultHasher::new();
    hasher.write(&library);
    println!(
        "cargo::rustc-env=TOOL_LIBRARY_HASH={:016x}",
        hasher.finish()
    );
    Ok(fs::write(out.join("librocfetto.so"), library)?)
}

fn build_tool_library(target_dir: &Path) -> Result<PathBuf> {
    for entry in fs::read_dir("src")? {
        let entry = entry?;
        if !NOT_IN_THE_TOOL
            .iter()
            .any(|name| entry.file_name() == *name)
        {
            println!("cargo::rerun-if-changed={}", entry.path().display());
        }
    }
    for input in ["Cargo.toml", "crates/hsa-sys", "crates/roctracer-sys"] {
        if Path::new(input).exists() {
            println!("cargo::rerun-if-changed={input}");
        }
    }

    let target = env::var("TARGET")?;
    let has_debug_info = env::var("DEBUG")? != "false";
    let (profile, folder) = match env::var("PROFILE")?.as_str() {
        "release" => ("tool", "tool"),
        _ if !has_debug_info => ("demo", "demo"),
        _ => ("dev", "debug"),
    };
    let mut cargo = Command::new(env::var("CARGO")?);
    cargo
        .args([
            "rustc",
            "--lib",
            "--crate-type=cdylib",
            "--no-default-features",
        ])
        .args(["--features=rocm", "--profile", profile, "--target", &target])
        .arg("--target-dir")
        .arg(target_dir)
        // ROCr closes its tools at shutdown, while our threads and hooks still need their code.
        .args(["--", "--cfg=tool_library", "-Clink-arg=-Wl,-z,nodelete"])
        // A program that is linked with it gets the copy that a launcher has preloaded.
        .arg("-Clink-arg=-Wl,-soname,librocfetto.so")
        // Two copies in one process keep to their own variables.
        .arg("-Clink-arg=-Wl,-Bsymbolic")
        // The command knows an installed copy by this.
        .arg("-Clink-arg=-Wl,--build-id=sha1");
    for (name, _) in env::vars_os() {
        if name.as_encoded_bytes().starts_with(b"CARGO_FEATURE_") {
            cargo.env_remove(name);
        }
    }
    if !cargo.status()?.success() {
        return Err("the tool library did not build".into());
    }
    Ok(target_dir.join(target).join(folder).join("librocfetto.so"))
}
