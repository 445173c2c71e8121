//! `--config`: a Perfetto `TraceConfig` as the base that the other options change.

use std::ffi::OsStr;
use std::path::Path;

use super::template::Template;
use super::{RunOptions, Setting, Takes, setting};
use crate::config::{self, TraceConfig, spelling};

/// A config that goes wrong on every line should not bury the program's output.
const MAX_WARNINGS: usize = 20;

macro_rules! shipped {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("../../../perfetto-configs/", $name, ".cfg")))),*]
    };
}

/// An installed command has no checkout to find them in.
const SHIPPED: [(&str, &str); 5] = shipped!(
    "default",
    "kernels-only",
    "everything",
    "flight-recorder",
    "always-on"
);

#[derive(Clone, Debug)]
pub(crate) struct ConfigFile {
    pub(crate) text: String,
    pub(super) config: TraceConfig,
}

pub(super) const SETTINGS: &[Setting] = &[setting(
    "config",
    "A Perfetto TraceConfig in text format, or one of default, kernels-only, everything, \
     flight-recorder and always-on. Other options beat it",
    Takes::Path("FILE", load),
)
.short('c')];

fn load(options: &mut RunOptions, path: &OsStr) -> Result<(), String> {
    let text = match SHIPPED.iter().find(|(name, _)| *name == path) {
        Some((_, text)) if !Path::new(path).is_file() => (*text).into(),
        _ => config::read_text(path.as_ref()).map_err(|error| {
            match spelling::nearest(&path.to_string_lossy(), SHIPPED.map(|(name, _)| name)) {
                Some(meant) => format!("{error}; did you mean {meant}?"),
                None => error.to_string(),
            }
        })?,
    };
    let warnings = warnings(&adopt(options, text)?.config);
    let (shown, rest) = warnings.split_at(warnings.len().min(MAX_WARNINGS));
    let more = (!rest.is_empty()).then(|| format!("{} more warnings", rest.len()));
    let named = |warning| format!("{}: {warning}", path.display());
    options
        .warnings
        .extend(shown.iter().chain(&more).map(named));
    Ok(())
}

pub(super) fn adopt(options: &mut RunOptions, text: String) -> Result<&ConfigFile, String> {
    let config: TraceConfig = text.parse().map_err(|error| format!("{error}"))?;
    options.keep.plan = config.plan.clone();
    options.content.take_categories(&config);
    if let Some(one_in) = config.graph_sample {
        options.content.graph_sample = one_in;
    }
    let path = (config.output_path.as_ref()).map(|path| Template::parse(path.as_os_str()));
    options.output.fallback =
        (path.transpose()).map_err(|cause| format!("`output_path`: {cause}"))?;
    Ok(options.config.insert(ConfigFile { text, config }))
}

/// A traced program has only our categories, so any other name in the config is a mistake.
fn warnings(config: &TraceConfig) -> Vec<String> {
    let foreign = (config.categories.iter())
        .filter(|rule| !rule.matches_rocm() && rule.misspells().is_none())
        .map(|rule| {
            format!(
                "line {}: {:?} matches no ROCm category; there are {}",
                rule.line,
                rule.pattern,
                crate::event::category::traced_names()
                    .collect::<Vec<_>>()
                    .join(", ")
            )
        });
    let own = config.warnings().iter().map(ToString::to_string);
    own.chain(foreign).collect()
}
