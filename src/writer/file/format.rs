//! What the name of an output asks for.

use std::path::Path;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum FileFormat {
    Perfetto,
    Json,
    GzippedJson,
}

impl FileFormat {
    pub(crate) fn of(path: &Path) -> Result<Self, String> {
        let name = path.as_os_str().as_encoded_bytes().to_ascii_lowercase();
        if name.ends_with(b".json") {
            Ok(Self::Json)
        } else if name.ends_with(b".json.gz") {
            Ok(Self::GzippedJson)
        } else if name.ends_with(b".gz") {
            Err(format!(
                "a Perfetto trace is compressed already; drop the .gz from {}, or end it in .json.gz",
                path.display()
            ))
        } else {
            Ok(Self::Perfetto)
        }
    }
}
