//! Finds the name that a mistyped one was meant to be.

/// Longer words are no slip of the pen, and would only cost time.
const MAX_BYTES: usize = 128;

/// The closest of `names`, if it is close enough to be what was meant. Case does not count.
pub(crate) fn nearest<'a>(word: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    if word.len() > MAX_BYTES {
        return None;
    }
    let word = word.to_ascii_lowercase();
    let limit = (word.len() / 3).clamp(1, 4);
    let scored = names.into_iter().map(|name| {
        let edits = strsim::osa_distance(&word, &name.to_ascii_lowercase());
        (edits, name)
    });
    let (edits, name) = scored.min_by_key(|(edits, _)| *edits)?;
    (edits <= limit).then_some(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_close_name_is_offered() {
        assert_eq!(strsim::osa_distance("kitten", "sitting"), 3);
        assert_eq!(strsim::osa_distance("pdi", "pid"), 1);
        assert_eq!(strsim::osa_distance("", "abc"), 3);
        let names = ["output", "hsa_trace", "hip_trace"];
        assert_eq!(nearest("OUPTUT", names), Some("output"));
        assert_eq!(nearest("hsatrace", names), Some("hsa_trace"));
        assert_eq!(nearest("colour", names), None);
    }
}
