//! Debian's llama.cpp, with a model of random weights. The first use fetches 480 MB.

use std::ffi::OsString;
use std::path::PathBuf;

use crate::{Rocm, Run};

/// A program of llama.cpp on ROCm 6.4, and a model that lasts as long as this.
pub struct Llama {
    /// The command line, to which the program's own options are added.
    pub words: Vec<OsString>,
    /// It must run in this folder, where it looks for its backends.
    pub folder: PathBuf,
    _model_folder: Run,
}

impl Llama {
    /// Fetches `llama-bench` if need be, and writes a model with so many layers.
    pub fn bench(layers: u32) -> Self {
        Self::new("llama-bench", &["-r", "1"], layers)
    }

    /// The same for `llama-server`.
    pub fn server(layers: u32) -> Self {
        Self::new(
            "llama-server",
            &["--offline", "--no-webui", "-np", "1"],
            layers,
        )
    }

    fn new(program: &str, options: &[&str], layers: u32) -> Self {
        let rocm = Rocm::V6_4;
        let root = rocm.with_packages(&["llama.cpp-tools", "libggml0-backend-hip"]);
        let models = Run::new();
        let model = models.path("small.gguf");
        (models.command_without_gpu(crate::python(&["gguf==0.17.1"])))
            .arg(crate::workspace().join("crates/testbed/small_model.py"))
            .arg(&model)
            .arg(layers.to_string())
            .succeeds();

        let libraries = rocm.libraries();
        let mut words = rocm.wrap(root.join("usr/bin").join(program));
        // The third word is the loader's library path.
        words[2].push(format!(":{}", libraries.join("llama").display()));
        words.extend(options.iter().chain(&["-t", "1", "-m"]).map(OsString::from));
        words.push(model.into());
        Self {
            words,
            folder: libraries.join("ggml/backends0"),
            _model_folder: models,
        }
    }
}
