//! Numbers and names for people.

use unicode_width::UnicodeWidthChar;

/// Three significant digits, in the first unit that leaves less than a thousand.
pub(super) fn scaled(number: u64, step: f64, units: &[&str]) -> String {
    let mut value = number as f64;
    let mut unit = 0;
    while value >= 999.5 && unit + 1 < units.len() {
        value /= step;
        unit += 1;
    }
    let decimals = match value {
        _ if unit == 0 => 0,
        ..9.995 => 2,
        ..99.95 => 1,
        _ => 0,
    };
    format!("{value:.decimals$} {}", units[unit])
}

pub(super) fn time(nanoseconds: u64) -> String {
    scaled(nanoseconds, 1000.0, &["ns", "µs", "ms", "s"])
}

/// A time since the start of the trace, fine enough to find it in the viewer.
pub(super) fn moment(nanoseconds: u64) -> String {
    format!("{:.6} s", nanoseconds as f64 / 1e9)
}

pub(super) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// As in "ranks 0-3 and 7". The numbers must be in order.
pub(super) fn ranks(numbers: &[u32]) -> String {
    const MAX_RUNS: usize = 6;
    let runs: Vec<_> = numbers
        .chunk_by(|a, b| a.checked_add(1) == Some(*b))
        .collect();
    let (shown, rest) = runs.split_at(runs.len().min(MAX_RUNS));
    let text = |run: &&[u32]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    let mut texts: Vec<_> = shown.iter().map(text).collect();
    texts.extend((!rest.is_empty()).then(|| format!("{} more", rest.concat().len())));
    let noun = if numbers.len() == 1 { "rank" } else { "ranks" };
    match texts.split_last() {
        Some((last, earlier @ [_, ..])) => format!("{noun} {} and {last}", earlier.join(", ")),
        _ => format!("{noun} {}", texts.concat()),
    }
}

pub(super) fn size(bytes: u64) -> String {
    scaled(bytes, 1024.0, &["B", "KiB", "MiB", "GiB", "TiB"])
}

pub(super) fn percentage(part: u64, whole: u64) -> f64 {
    100.0 * part as f64 / whole.max(1) as f64
}

pub(super) fn share(part: u64, whole: u64) -> String {
    format!("{:.1}%", percentage(part, whole))
}

pub(super) fn bandwidth(bytes_per_second: f64) -> String {
    scaled(
        bytes_per_second as u64,
        1000.0,
        &["B/s", "kB/s", "MB/s", "GB/s", "TB/s"],
    )
}

/// Cuts the middle out of a text that is too wide, as kernels' names differ at both ends. Control
/// characters do not reach the terminal.
pub(super) fn shorten(text: &str, columns: usize) -> String {
    let letters: Vec<_> = (text.chars())
        .map(|c| if c.is_control() { '\u{b7}' } else { c })
        .collect();
    let width = |letter: &char| letter.width().unwrap_or(1);
    if letters.iter().map(width).sum::<usize>() <= columns {
        return letters.into_iter().collect();
    }
    let fitting = |letters: &mut dyn Iterator<Item = &char>, room: usize| {
        let mut used = 0;
        let fits = |letter: &&char| {
            used += width(letter);
            used <= room
        };
        letters.take_while(fits).count()
    };
    let room = columns.saturating_sub(1);
    let start = fitting(&mut letters.iter(), room - room / 3);
    let end = fitting(&mut letters.iter().rev(), room / 3);
    (letters[..start]
        .iter()
        .chain(&['…'])
        .chain(&letters[letters.len() - end..]))
    .collect()
}

/// As [`shorten`], but texts that would come out alike show where they first differ.
pub(super) fn shorten_apart(texts: &[impl AsRef<str>], columns: usize) -> Vec<String> {
    const CONTEXT_BYTES: usize = 8;
    let texts: Vec<&str> = texts.iter().map(AsRef::as_ref).collect();
    let mut short: Vec<_> = texts.iter().map(|text| shorten(text, columns)).collect();
    let mut order: Vec<_> = (0..texts.len()).collect();
    order.sort_by_key(|&at| (&short[at], texts[at]));
    let mut shared = vec![0; texts.len()];
    for pair in order
        .windows(2)
        .filter(|it| short[it[0]] == short[it[1]] && texts[it[0]] != texts[it[1]])
    {
        let bytes = texts[pair[0]].bytes().zip(texts[pair[1]].bytes());
        let length = bytes.take_while(|(a, b)| a == b).count();
        pair.iter()
            .for_each(|&at| shared[at] = shared[at].max(length));
    }
    for (at, text) in texts.iter().enumerate() {
        let start = text.floor_char_boundary(columns / 3);
        let rest = text.floor_char_boundary(shared[at].saturating_sub(CONTEXT_BYTES));
        if start < rest {
            short[at] = shorten(&format!("{}…{}", &text[..start], &text[rest..]), columns);
        }
    }
    short
}

#[test]
fn names_that_differ_in_the_middle_stay_apart() {
    let name = |tile| format!("Cijk_Alik_Bljk_Bias_SAV_UserArgs_MT{tile}_MI16x16x1_WS64_WG32_8_1");
    let short = shorten_apart(&[name(256), name(128), "gemm".into()], 40);
    assert!(
        short[0].starts_with("Cijk_Alik") && short[0].contains("MT256"),
        "{short:?}"
    );
    assert!(
        short[1].ends_with("WG32_8_1") && short[1].contains("MT128"),
        "{short:?}"
    );
    assert_eq!((short[0].chars().count(), &*short[2]), (40, "gemm"));
}

#[test]
fn text_is_cut_to_fit_and_made_harmless() {
    assert_eq!(shorten("abcdefg", 7), "abcdefg");
    assert_eq!(shorten("abcdefgh", 7), "abcd…gh");
    assert_eq!(shorten("日本語の名前", 7), "日本…前");
    assert_eq!(shorten("✅✅✅✅", 6), "✅✅…");
    assert_eq!(shorten("a\x1b[2J\nb", 20), "a·[2J·b");
}

#[test]
fn numbers_keep_three_digits() {
    let times = [0, 999, 1000, 9_996, 999_499, 999_500, 3_600_000_000_000].map(time);
    let expected = [
        "0 ns", "999 ns", "1.00 µs", "10.0 µs", "999 µs", "1.00 ms", "3600 s",
    ];
    assert_eq!(times, expected);
    assert_eq!(
        [512, 1536, 64 << 30].map(size),
        ["512 B", "1.50 KiB", "64.0 GiB"]
    );
}

#[test]
fn ranks_are_given_in_runs() {
    assert_eq!(ranks(&[3]), "rank 3");
    assert_eq!(ranks(&[0, 1, 2, 3, 5, 7, 8]), "ranks 0-3, 5 and 7-8");
    let even: Vec<_> = (0..20).step_by(2).collect();
    assert_eq!(ranks(&even), "ranks 0, 2, 4, 6, 8, 10 and 4 more");
}
