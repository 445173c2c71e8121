//! The ROCm versions, and where they come from.

use crate::apt::Sysroot;
use crate::host::find_program;
use crate::{OrFail, cache};
use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};

/// Headers and bitcode. What they depend on is a whole compiler, and the host has one.
const DEVELOPMENT_PACKAGES: &[&str] = &[
    "libamdhip64-dev",
    "libhsa-runtime-dev",
    "libroctx-dev",
    "rocm-device-libs-22",
];

/// A release of AMD's runtimes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Rocm {
    /// From Debian experimental.
    V7_2,
    /// From Debian sid.
    V6_4,
    /// 6.4 with rocprofiler-register, as in AMD's own builds. It is built here, in some minutes.
    Registered,
    /// From conda-forge. It has no roctx. Its programs are compiled with the headers of 6.4.
    V6_3,
    /// From Debian 13: HIP 5.7 on ROCr 6.1. Its programs are compiled with the headers of 6.4.
    V5_7,
}

impl fmt::Display for Rocm {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(match self {
            Self::V7_2 => "7.2",
            Self::V6_4 => "6.4",
            Self::Registered => "6.4-registered",
            Self::V6_3 => "6.3",
            Self::V5_7 => "5.7",
        })
    }
}

impl Rocm {
    /// All versions but 5.7 and the registered one, which only a few tests add. The newest is first.
    pub const ALL: [Self; 3] = [Self::V7_2, Self::V6_4, Self::V6_3];
    /// The versions that can run every test: they have roctx, and take further packages.
    pub const RECENT: [Self; 2] = [Self::V7_2, Self::V6_4];

    /// The folder that holds this version, fetched if need be.
    pub fn root(self) -> PathBuf {
        if self == Self::Registered {
            return Self::V6_4.root();
        }
        let Some((sysroot, packages)) = self.debian() else {
            return crate::conda("rocm-6.3", &["hip-runtime-amd=6.3.3"]);
        };
        let root = sysroot.root();
        cache::once(&format!("rocm-{self}-base"), || {
            // Of the oldest, only the links to its libraries are needed.
            let development = if self == Self::V5_7 {
                &DEVELOPMENT_PACKAGES[..2]
            } else {
                DEVELOPMENT_PACKAGES
            };
            sysroot.add(packages, development);
            // Where the run path of libLLVM looks for its dependencies.
            let link = root.join("usr/lib/lib");
            if !link.is_symlink() {
                std::os::unix::fs::symlink("x86_64-linux-gnu", &link).or_fail(&link);
            }
        });
        root
    }

    /// Adds Debian packages of this version's suite, such as `rocminfo`, and returns the root.
    pub fn with_packages(self, packages: &[&str]) -> PathBuf {
        let (sysroot, _) = self
            .debian()
            .expect("ROCm 6.3 is not from Debian, and takes no packages");
        let root = self.root();
        sysroot.add(packages, &[]);
        root
    }

    /// The folder of the shared libraries.
    pub fn libraries(self) -> PathBuf {
        self.root().join(if self == Self::V6_3 {
            "lib"
        } else {
            "usr/lib/x86_64-linux-gnu"
        })
    }

    /// Where its programs look for libraries.
    pub(crate) fn library_path(self) -> OsString {
        let own = (self == Self::Registered).then(crate::registered::libraries);
        std::env::join_paths(own.into_iter().chain([self.libraries()]))
            .expect("the cache's path has no colon")
    }

    /// The folder that holds `hip/` and `hsa/`.
    pub fn include(self) -> PathBuf {
        self.development_prefix().join("include")
    }

    /// The command line that runs any ELF program, but no script, on this version's libraries.
    ///
    /// It starts with a dynamic loader, and does not carry over to programs that this one executes.
    /// What [`compile`](Self::compile) built needs none of this.
    pub fn wrap(self, program: impl AsRef<Path>) -> Vec<OsString> {
        let program = program.as_ref();
        let on_path = program
            .to_str()
            .filter(|name| !name.contains('/'))
            .and_then(find_program);
        let program = on_path.unwrap_or_else(|| program.to_owned());
        vec![
            self.loader().into(),
            "--library-path".into(),
            self.library_path(),
            program.into(),
        ]
    }

    /// Debian's builds need their own, newer C library, and so its loader.
    pub fn loader(self) -> PathBuf {
        let folder = if self == Self::V6_3 {
            "/lib64".into()
        } else {
            self.libraries()
        };
        folder.join("ld-linux-x86-64.so.2")
    }

    pub(crate) fn development_prefix(self) -> PathBuf {
        let with_headers = if self == Self::V7_2 { self } else { Self::V6_4 };
        with_headers.root().join("usr")
    }

    fn debian(self) -> Option<(Sysroot, &'static [&'static str])> {
        let (suite, packages): (_, &[_]) = match self {
            Self::V7_2 => (
                "experimental",
                &[
                    "libamdhip64-7",
                    "libhiprtc7",
                    "libroctx64-4",
                    "libhsa-amd-aqlprofile64-1-dev",
                ],
            ),
            Self::V6_4 => ("sid", &["libamdhip64-6", "libhiprtc6", "libroctx64-4"]),
            Self::Registered => return Self::V6_4.debian(),
            Self::V6_3 => return None,
            Self::V5_7 => ("trixie", &["libamdhip64-5"]),
        };
        Some((
            Sysroot {
                name: format!("rocm-{self}"),
                suite,
                has_sources: false,
            },
            packages,
        ))
    }
}
