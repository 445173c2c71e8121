use std::io::Write;

use fastrand::Rng;
use flate2::Compression;
use flate2::write::GzEncoder;

use super::*;
use crate::event::Event;
use crate::offline::decimal;
use crate::offline::formats::chrome_json::JsonWriter;
use crate::offline::formats::read;
use crate::perfetto::TraceWriter;

const SAMPLE: &str = include_str!("../../../../../tests/chrome/sample.json");

/// Every event, with its ids, and what was left out.
fn events(mut bytes: &[u8]) -> io::Result<(Vec<String>, Omissions)> {
    let mut lines = Vec::new();
    let mut sink = |event: Event<'_>| lines.push(format!("{event:?}"));
    let imported = read(&mut bytes, None, &mut sink)?;
    Ok((lines, imported))
}

/// Slices as `name start+duration key=value...`.
fn slices(json: &str) -> (Vec<String>, String) {
    let mut lines = Vec::new();
    let mut sink = |event: Event<'_>| {
        if let Event::Slice(slice) = event {
            let args = (slice.args.iter()).map(|arg| format!(" {}={}", arg.key, arg.value));
            let name = slice.name;
            let args = args.collect::<String>();
            lines.push(format!("{name} {}+{}{args}", slice.start, slice.duration));
        }
    };
    let imported = read(&mut json.as_bytes(), None, &mut sink).unwrap();
    (lines, imported.left_out.unwrap_or_default())
}

#[track_caller]
fn assert_refused(bytes: impl AsRef<[u8]>, cause: &str) {
    let error = events(bytes.as_ref()).unwrap_err();
    assert_eq!(error.kind(), io::ErrorKind::InvalidData);
    assert!(error.to_string().contains(cause), "{error}");
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn times_are_exact() {
    for (micros, nanos) in [
        ("1767189312000000.251", Some(1_767_189_312_000_000_251)),
        ("1.767189312000000251E+15", Some(1_767_189_312_000_000_251)),
        ("0.0005", Some(1)),
        ("0.30000000000000004", Some(300)),
        ("2.9999999", Some(3000)),
        ("5e-5", Some(0)),
        ("1e3", Some(1_000_000)),
        ("-0.0", Some(0)),
        ("-1", None),
        ("1e16", None),
        ("1e999", None),
        ("1,5", None),
        ("NaN", None),
        ("", None),
    ] {
        assert_eq!(decimal::nanos(micros), nanos, "{micros}");
    }
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let utf16 = |bytes: fn(u16) -> [u8; 2]| {
        let marked = format!("\u{feff}{SAMPLE}");
        marked.encode_utf16().flat_map(bytes).collect()
    };
    let numbers = regex_lite::Regex::new(r#": ([0-9.]+)"#).unwrap();
    let (head, tail) = SAMPLE.as_bytes().split_at(900);
    let variants: [Vec<u8>; 11] = [
        format!("\u{feff}{SAMPLE}").into(),
        SAMPLE.replace('\n', "\r\n").into(),
        SAMPLE.replace(", ", "\r\t,\r\t").into(),
        numbers.replace_all(SAMPLE, r#": "$1""#).as_bytes().into(),
        SAMPLE.replace(r#""pid": 40"#, r#""pid": 4.0e1"#).into(),
        SAMPLE.replace("é😀", r"\u00e9\ud83d\ude00").into(),
        SAMPLE.replace("}}\n  ]", "}},\n  ]").into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        gzip(format!("\u{feff}{SAMPLE}").as_bytes()),
        [gzip(head), gzip(tail)].concat(),
    ];
    let clean = events(SAMPLE.as_bytes()).unwrap();
    for (index, variant) in variants.iter().enumerate() {
        assert_ne!(variant, SAMPLE.as_bytes(), "variant {index}");
        assert_eq!(events(variant).unwrap(), clean, "variant {index}");
    }
}

#[test]
fn a_cut_file_gives_every_whole_event() {
    let event = r#"{"ph":"X","name":"a\u00e9","ts":10,"dur":25,"args":{"k":[true,"\""]}},"#;
    for start in ["[", r#"{"traceEvents":["#] {
        let json = format!("{start}{}", event.repeat(3));
        for length in 1..=json.len() {
            let whole = (length + 1).saturating_sub(start.len()) / event.len();
            let cut = &json[..length];
            if whole == 0 {
                assert_refused(cut, "cut off before its first whole event");
            } else {
                assert_eq!(slices(cut).0.len(), whole, "{cut}");
                assert!(events(cut.as_bytes()).unwrap().1.cut_off);
            }
        }
    }
    let packed = gzip(SAMPLE.as_bytes());
    assert!(events(&packed[..packed.len() - 90]).unwrap().1.cut_off);
}

#[test]
fn what_profilers_write_against_the_standard_is_read() {
    let json = "[{\"ph\":\"X\",\"name\":\"C:\\Users\\usr\n\\ud83d\",\"ts\":1,\"dur\":1,\
                \"args\":{\"rate\":inf,\"none\":null,\"list\":[NaN, \"\\q\",]}},{}]";
    let expected = "C:\\Users\\usr\n\u{fffd} 1000+1000 rate=inf list=[NaN,\"\\\\q\"]";
    assert_eq!(slices(json), (vec![expected.into()], String::new()));
}

#[test]
fn begins_pair_with_ends_and_the_rest_is_counted() {
    let (slices, warning) = slices(
        r#"[{"ph":"E","ts":0}, {"ph":"B","name":"open","ts":1},
            {"ph":"B","name":"pair","ts":2,"args":{"a":1,"b":1}}, {"ph":"E","ts":3,"args":{"b":2}},
            {"ph":"X","name":"last","ts":4,"dur":1}, {"ph":"X","ts":4,"dur":-1},
            {"ph":"b","cat":"net"}, {"ph":"e","cat":"net"}, {"ph":"O"}]"#,
    );
    let expected = [
        "open 1000+4000 unfinished=true",
        "pair 2000+1000 a=1 b=2",
        "last 4000+1000",
    ];
    assert_eq!(slices, expected);
    assert_eq!(
        warning,
        "not carried over: async events of category \"net\" (2), `E` events that end nothing (1), \
         events of phase \"O\" (1), events whose time is missing, negative or no number (1)"
    );
}

#[test]
fn huge_values_are_cut_and_counted() {
    let long = "é".repeat(100_000);
    let many: String = (0..40).map(|key| format!(r#""k{key}":1,"#)).collect();
    let (slices, warning) = slices(&format!(
        r#"{{"other":["{long}"],"traceEvents":[{{"ph":"X","name":"{long}","ts":1,"dur":1,"args":{{{many}}}}}]}}"#
    ));
    assert!(slices[0].starts_with(&format!("{} 1000+1000 k0=1", &long[..65_536])));
    assert!(slices[0].ends_with("k31=1"));
    assert_eq!(
        warning,
        "not carried over: arguments past an event's 32nd (8), ends of very long texts (1)"
    );
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    assert_refused("[\n{\"ts\":1 2}]", "line 2 (byte 10): expected `,` or `}`");
    assert_refused(r#"[{"ts":1x}]"#, r#""1x" is no value"#);
    assert_refused("[1]", "an event must be an object");
    assert_refused("[][]", "more follows the end");
    assert_refused(r#"{"name":"package"}"#, "holds no trace events");
    assert_refused(gzip(b"text"), "not a Perfetto trace, Chrome JSON");
    assert_refused(format!(r#"{{"a":{}"#, "[".repeat(1 << 20)), "limit of 128");
    let mut damaged = gzip(SAMPLE.as_bytes());
    *damaged.iter_mut().nth_back(5).unwrap() ^= 1;
    assert_refused(damaged, "gzip data is corrupt");
    let bomb = [gzip(b"[{\"a\":\""), gzip(&vec![b'a'; 8 << 20]).repeat(500)];
    assert_refused(bomb.concat(), "limit of 200 times");
    let begins = r#"{"ph":"B","ts":1},"#.repeat(70_000);
    assert_refused(format!("[{begins}]"), "no `E` yet");
    let thread = |tid| format!(r#"{{"ph":"i","ts":1,"tid":{tid}}},"#);
    let threads: String = (0..33_000).map(thread).collect();
    assert_refused(format!("[{threads}]"), "limit of 32768 tracks");
}

/// Set `ROCFETTO_TEST_MUTATIONS` for a longer search.
#[test]
fn a_mutated_file_is_refused_or_gives_a_sound_trace() {
    let to_json = |mut input: &[u8]| {
        let mut writer = JsonWriter::new(Vec::new());
        read(&mut input, None, &mut writer).and_then(|_| writer.finish())
    };
    let ours = to_json(SAMPLE.as_bytes()).unwrap();
    let seeds = [SAMPLE, str::from_utf8(&ours).unwrap()];
    let odd = "0 -1 65535 4294967295 9223372036854775 18446744073709551615 1e999 null [ { \\ é B E";
    let words = regex_lite::Regex::new(r"[\w.]+").unwrap();
    let places = seeds.map(|seed| words.find_iter(seed).collect::<Vec<_>>());
    let rounds = std::env::var("ROCFETTO_TEST_MUTATIONS").map_or(300, |n| n.parse().unwrap());
    let mut accepted = 0;
    for round in 0..rounds {
        let rng = &mut Rng::with_seed(round);
        let which = rng.usize(..2);
        let mut bytes = seeds[which].as_bytes().to_vec();
        let places = &places[which];
        let mut chosen = rng.choose_multiple(places, 1 + round as usize % 6);
        chosen.sort_by_key(|word| std::cmp::Reverse(word.start()));
        let is_number = |word: &str| word.starts_with(|first: char| first.is_ascii_digit());
        for word in chosen {
            let alike = (places.iter().map(|other| other.as_str()))
                .filter(|other| is_number(other) == is_number(word.as_str()));
            let choices: Vec<_> = match rng.u8(..3) {
                0 => odd.split(' ').collect(),
                _ => alike.collect(),
            };
            bytes.splice(word.range(), rng.choice(choices).unwrap().bytes());
        }
        if round % 5 == 0 {
            let at = rng.usize(..bytes.len());
            bytes[at] = rng.u8(..);
        }
        let mut file = Vec::new();
        let outcome = read(
            &mut &bytes[..],
            None,
            &mut TraceWriter::new(&mut file).unwrap(),
        );
        if let Err(error) = outcome {
            assert_eq!(error.kind(), io::ErrorKind::InvalidData, "{round}: {error}");
            continue;
        }
        accepted += 1;
        let mut writer = JsonWriter::new(Vec::new());
        let outcome = crate::perfetto::decode::read(&mut &file[..], &mut writer);
        assert!(outcome.is_ok(), "{round}: {outcome:?}");
        let json = serde_json::from_slice::<serde_json::Value>(&writer.finish().unwrap());
        assert!(json.is_ok(), "{round}: {json:?}");
    }
    assert!(accepted > rounds / 4, "only {accepted} got past the parser");
}
