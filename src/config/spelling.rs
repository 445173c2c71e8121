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
        let edits = distance(word.as_bytes(), name.to_ascii_lowercase().as_bytes());
        (edits, name)
    });
    let (edits, name) = scored.min_by_key(|(edits, _)| *edits)?;
    (edits <= limit).then_some(name)
}

/// The fewest insertions, deletions, replacements and swaps of neighbours that make `a` into `b`.
fn distance(a: &[u8], b: &[u8]) -> usize {
    let mut rows: Vec<Vec<usize>> = vec![(0..=b.len()).collect()];
    for i in 0..a.len() {
        let mut row = vec![i + 1];
        for j in 0..b.len() {
            let mut best =
                (rows[i][j] + usize::from(a[i] != b[j])).min(rows[i][j + 1].min(row[j]) + 1);
            if i > 0 && j > 0 && a[i] == b[j - 1] && a[i - 1] == b[j] {
                best = best.min(rows[i - 1][j - 1] + 1);
            }
            row.push(best);
        }
        rows.push(row);
    }
    rows[a.len()][b.len()]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_close_name_is_offered() {
        assert_eq!(distance(b"kitten", b"sitting"), 3);
        assert_eq!(distance(b"pdi", b"pid"), 1);
        assert_eq!(distance(b"", b"abc"), 3);
        let names = ["output", "hsa_trace", "hip_trace"];
        assert_eq!(nearest("OUPTUT", names), Some("output"));
        assert_eq!(nearest("hsatrace", names), Some("hsa_trace"));
        assert_eq!(nearest("colour", names), None);
    }
}
