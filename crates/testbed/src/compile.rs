//! Compiles HIP, C++ and C sources against a ROCm version, once for each content.

use crate::host::{require, run_tool, workspace};
use crate::{OrFail, Rocm, cache};
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

const COMMON: &[&str] = &["-O2", "-Wall", "-Wextra", "-Werror"];
const LINKABLE: &[&str] = &["amdhip64", "hiprtc", "hsa-runtime64", "roctx64"];

impl Rocm {
    /// Builds a `.hip`, `.cpp` or `.c` source into a program that runs as it is, named after it.
    ///
    /// A relative path starts at the root of the checkout. A `.hip` source is linked with HIP; ask
    /// for anything else in `flags`, as in `-lhsa-runtime64`, `-lroctx64` or `-shared -fPIC`.
    /// Warnings are errors.
    pub fn compile(self, source: impl AsRef<Path>, flags: &[&str]) -> PathBuf {
        let source = workspace().join(source);
        let extension = source.extension().and_then(|extension| extension.to_str());
        let (driver, mut options) = match extension {
            Some("hip") => ("clang++-22", self.hip_options()),
            Some("cpp") => ("clang++-22", vec!["-D__HIP_PLATFORM_AMD__".into()]),
            Some("c") => ("clang-22", vec!["-D__HIP_PLATFORM_AMD__".into()]),
            _ => panic!("{}: not a .hip, .cpp or .c source", source.display()),
        };
        options.extend(flags.iter().map(OsString::from));
        if extension == Some("hip") {
            options.push("-lamdhip64".into());
        }
        options.extend([
            "-fuse-ld=lld".into(),
            joined("-L", self.link_folder()),
            // Unlike a run path, an rpath also serves the libraries' own dependencies.
            joined(
                "-Wl,--allow-shlib-undefined,--disable-new-dtags,-rpath,",
                self.library_path(),
            ),
            joined("-Wl,--dynamic-linker=", self.loader()),
        ]);
        self.build(driver, &source, options, "")
    }

    /// Builds the kernels of a `.hip` source into a bare gfx90a code object, as HSA loads them.
    pub fn code_object(self, source: impl AsRef<Path>, flags: &[&str]) -> PathBuf {
        let mut options = self.hip_options();
        let device_only = ["--offload-device-only", "--no-gpu-bundle-output"];
        options.extend(device_only.iter().chain(flags).map(OsString::from));
        self.build("clang++-22", &workspace().join(source), options, "hsaco")
    }

    fn hip_options(self) -> Vec<OsString> {
        let prefix = self.development_prefix();
        vec![
            "--offload-arch=gfx90a".into(),
            "-mcode-object-version=5".into(),
            "-D__AMDGCN_WAVEFRONT_SIZE=64".into(),
            joined(
                "--rocm-device-lib-path=",
                prefix.join("lib/llvm-22/lib/clang/22/amdgcn/bitcode"),
            ),
            joined("--rocm-path=", prefix),
        ]
    }

    /// Links to ROCm's libraries alone: in their own folder the linker would find a C library too.
    fn link_folder(self) -> PathBuf {
        let libraries = self.libraries();
        cache::folder(&format!("links-{self}"), |folder| {
            fs::create_dir_all(folder).or_fail(folder);
            for name in LINKABLE.iter().map(|name| format!("lib{name}.so")) {
                std::os::unix::fs::symlink(libraries.join(&name), folder.join(name))
                    .or_fail(folder);
            }
        })
    }

    fn build(
        self,
        driver: &str,
        source: &Path,
        mut options: Vec<OsString>,
        extension: &str,
    ) -> PathBuf {
        options.push(joined("-isystem", self.include()));
        let name = Path::new(source.file_name().expect("a source has a name"));
        let key = cache::digest((
            // Debug information names the checkout, and checkouts share the cache.
            workspace(),
            driver,
            COMMON,
            &options,
            name,
            contents_with_headers(source),
        ));
        let output = name.with_extension(extension);
        let folder = cache::folder(&format!("programs/{key}"), |folder| {
            install_compiler();
            fs::create_dir_all(folder).or_fail(folder);
            let mut compiler = Command::new(driver);
            compiler
                .current_dir(workspace())
                .args(COMMON)
                .arg(source)
                .args(&options);
            run_tool(compiler.arg("-o").arg(folder.join(&output)));
        });
        folder.join(output)
    }

    /// Fetches all that [`compile`](Self::compile) needs, ahead of its first use.
    pub fn prepare(self) {
        self.link_folder();
        self.include();
        install_compiler();
    }
}

fn install_compiler() {
    require("clang++-22", "clang-22");
    require("ld.lld-22", "lld-22");
    require("clang-offload-bundler-22", "clang-tools-22");
}

fn joined(option: &str, path: impl Into<OsString>) -> OsString {
    OsString::from_iter([option.into(), path.into()])
}

/// The text of a source and of all that it includes as `"header"`, relative to itself.
fn contents_with_headers(source: &Path) -> Vec<String> {
    let mut files = vec![source.canonicalize().or_fail(source)];
    let mut contents = Vec::new();
    while let Some(file) = files.get(contents.len()).cloned() {
        let text = fs::read_to_string(&file).or_fail(&file);
        let names = text
            .lines()
            .filter_map(|line| line.trim().strip_prefix("#include \"")?.split('"').next());
        for header in names.filter_map(|name| file.with_file_name(name).canonicalize().ok()) {
            if !files.contains(&header) {
                files.push(header);
            }
        }
        contents.push(text);
    }
    contents
}

#[cfg(test)]
mod tests {
    use super::contents_with_headers;
    use crate::Run;

    #[test]
    fn the_key_of_a_program_follows_headers_in_other_folders() {
        let run = Run::new();
        std::fs::create_dir(run.path("programs")).unwrap();
        let main = "#include \"../outer.h\"";
        let outer = "#include \"inner.h\"";
        let source = run.write("programs/main.c", main);
        run.write("outer.h", outer);
        for inner in ["before", "#include \"outer.h\""] {
            run.write("inner.h", inner);
            assert_eq!(contents_with_headers(&source), [main, outer, inner]);
        }
    }
}
