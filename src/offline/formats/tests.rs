//! Damaged and hostile files of every format. tests/formats has the sound ones.

use std::fs;
use std::io::{self, Read, Write};

use fastrand::Rng;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;

use super::{Omissions, read};
use crate::event::Event;
use crate::perfetto::{TraceWriter, decode};

fn sample(name: &str) -> Vec<u8> {
    let path = format!("{}/tests/data/formats/{name}", env!("CARGO_MANIFEST_DIR"));
    let mut bytes = fs::read(path).unwrap();
    if name.ends_with(".gz") {
        let packed = std::mem::take(&mut bytes);
        GzDecoder::new(&packed[..]).read_to_end(&mut bytes).unwrap();
    }
    bytes
}

/// The file of a database that starts as `bytes`, after `script`.
fn database(bytes: &[u8], script: &str) -> Vec<u8> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    let connection = rusqlite::Connection::open(&file).unwrap();
    let script = format!("PRAGMA synchronous = OFF; PRAGMA page_size = 512; {script}");
    connection.execute_batch(&script).unwrap();
    fs::read(file).unwrap()
}

fn rpd(script: &str) -> Vec<u8> {
    let tables = String::from_utf8(sample("rpd.sql")).unwrap();
    database(&[], &format!("{tables}{script}"))
}

/// The names of the slices.
fn slices(mut bytes: &[u8]) -> io::Result<(Vec<String>, Omissions)> {
    let mut names = Vec::new();
    let mut sink = |event: Event<'_>| {
        if let Event::Slice(slice) = event {
            names.push(slice.name.to_owned());
        }
    };
    let omissions = read(&mut bytes, None, &mut sink)?;
    Ok((names, omissions))
}

#[track_caller]
fn assert_refused(bytes: impl AsRef<[u8]>, cause: &str) {
    let error = slices(bytes.as_ref()).unwrap_err();
    assert_eq!(error.kind(), io::ErrorKind::InvalidData);
    assert!(error.to_string().contains(cause), "{error}");
}

/// Set `ROCFETTO_TEST_MUTATIONS` for a longer search.
fn check_mutants(seed: &[u8], mutate: impl Fn(&[u8], &mut Rng) -> Vec<u8>) {
    let rounds = std::env::var("ROCFETTO_TEST_MUTATIONS").map_or(100, |n| n.parse().unwrap());
    let mut accepted = 0;
    for round in 0..rounds {
        let rng = &mut Rng::with_seed(round);
        let mut bytes = seed.to_vec();
        for _ in 0..=round % 4 {
            bytes = mutate(&bytes, rng);
        }
        if round % 10 == 0 {
            bytes.truncate(rng.usize(..bytes.len()));
        }
        let mut file = Vec::new();
        match read(
            &mut &bytes[..],
            None,
            &mut TraceWriter::new(&mut file).unwrap(),
        ) {
            Ok(_) => accepted += 1,
            Err(error) => {
                assert_eq!(error.kind(), io::ErrorKind::InvalidData, "{round}: {error}");
                continue;
            }
        }
        let outcome = decode::read(&mut &file[..], &mut |_: Event<'_>| {});
        assert!(outcome.is_ok(), "{round}: {outcome:?}");
    }
    assert!(accepted > rounds / 5, "only {accepted} got past the parser");
}

fn change_a_byte(bytes: &[u8], rng: &mut Rng) -> Vec<u8> {
    // Most of a small database is empty.
    let mut places = std::iter::repeat_with(|| rng.usize(..bytes.len()));
    let at = places.find(|&at| bytes[at] != 0).unwrap();
    let choices = [0, 1, 0x7f, 0x80, 0xff, bytes[at] ^ 1, rng.u8(..)];
    [
        &bytes[..at],
        &[rng.choice(choices).unwrap()],
        &bytes[at + 1..],
    ]
    .concat()
}

fn change_a_word(bytes: &[u8], rng: &mut Rng) -> Vec<u8> {
    let odd =
        "0 -1 65536 4294967296 9223372036854775807 18446744073709551615 1e999 null [ { \" , é";
    let text = String::from_utf8_lossy(bytes).into_owned();
    let words = regex_lite::Regex::new(r"[\w.]+").unwrap();
    let words: Vec<_> = words.find_iter(&text).collect();
    let new = match rng.bool() {
        true => rng.choice(odd.split(' ').collect::<Vec<_>>()).unwrap(),
        false => rng.choice(&words).unwrap().as_str(),
    };
    let old = rng.choice(&words).unwrap().range();
    [&text[..old.start], new, &text[old.end..]].concat().into()
}

#[test]
fn mutated_json_is_refused_or_gives_a_sound_trace() {
    for name in [
        "rocprofv3_results.json",
        "rpd2tracing.json",
        "xla_rows.json",
        "rocprof_v1.json.gz",
        "fused_ranks.json.gz",
    ] {
        check_mutants(&sample(name), change_a_word);
    }
}

#[test]
fn mutated_csv_is_refused_or_gives_a_sound_trace() {
    for kind in [
        "kernel",
        "hip_api",
        "memory_copy",
        "memory_allocation",
        "scratch_memory",
    ] {
        let file = sample(&format!("rocprofv3/mixed_{kind}_trace.csv.gz"));
        let lines = file.split_inclusive(|&byte| byte == b'\n').take(13);
        check_mutants(&lines.collect::<Vec<_>>().concat(), change_a_word);
    }
}

#[test]
fn a_mutated_pftrace_is_refused_or_gives_a_sound_trace() {
    check_mutants(&sample("rocprofv3/mixed_results.pftrace.gz"), change_a_byte);
}

#[test]
fn a_mutated_database_is_refused_or_gives_a_sound_trace() {
    // With more rows, fewer mutants end at the schema.
    let more = "INSERT INTO rocpd_op SELECT NULL, gpuId, queueId, start, end, 6, 5 FROM rocpd_op;
        INSERT INTO rocpd_api SELECT NULL, pid, tid, start, end, 3, 1 FROM rocpd_api;";
    check_mutants(&rpd(&more.repeat(5)), change_a_byte);
    check_mutants(&sample("rocprofv3/mixed_results.db.gz"), change_a_byte);
}

#[test]
fn a_database_cannot_make_its_reader_work_without_end() {
    let endless = "WITH RECURSIVE n(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n)";
    let view = format!(
        "DROP TABLE rocpd_ustring; DROP TABLE rocpd_string;
         CREATE VIEW rocpd_string AS {endless} SELECT id, 'a' AS string FROM n"
    );
    assert_refused(rpd(&view), "cannot read the database");
    let computed = "ALTER TABLE rocpd_ustring RENAME string TO old;
                    ALTER TABLE rocpd_ustring ADD string AS (hex(zeroblob(1000000)))";
    assert_refused(rpd(computed), "\"rocpd_ustring\" has a computed column");
    let repeated_ids = format!(
        "DROP TABLE rocpd_ustring; DROP TABLE rocpd_string;
         CREATE TABLE rocpd_string AS {endless} SELECT id % 8 AS id, 'a' AS string FROM n LIMIT 8000"
    );
    assert_refused(rpd(&repeated_ids), "more work than the limit");
    let huge = "UPDATE rocpd_string SET string = hex(zeroblob(3000000)) WHERE id = 3";
    assert_refused(rpd(huge), "too big");
    let whole = rpd("");
    assert_refused(&whole[..whole.len() / 2], "damaged or cut off");
}

#[test]
fn huge_lines_packets_and_tables_are_refused() {
    let header = "Domain,Function,Process_Id,Thread_Id,Start_Timestamp,End_Timestamp\n";
    assert_refused(
        format!("{header}{}", "a".repeat(5 << 20)),
        "a line is past the limit",
    );
    let threads: String = (1..33_000)
        .map(|tid| format!("X,f,1,{tid},5,6\n"))
        .collect();
    assert_refused(format!("{header}{threads}"), "limit of 32768");
    let mut pftrace = sample("rocprofv3/mixed_results.pftrace.gz");
    pftrace.extend(b"\x0a\xff\xff\xff\x7f");
    assert_refused(pftrace, "a packet is past the limit");
    let names = r#""","#.repeat(800_000);
    let kinds = format!(r#"{{"strings":{{"buffer_records":[{{"operations":[{names}]}}]}}}}"#);
    assert_refused(
        format!(r#"{{"rocprofiler-sdk-tool":[{kinds}]}}"#),
        "table of names",
    );
}

#[test]
fn a_file_that_is_cut_off_gives_what_it_has() {
    for name in [
        "rocprofv3/mixed_results.pftrace.gz",
        "rocprofv3/mixed_hip_api_trace.csv.gz",
        "rocprofv3_results.json",
    ] {
        let bytes = sample(name);
        let mut gzip = GzEncoder::new(Vec::new(), flate2::Compression::none());
        gzip.write_all(&bytes).unwrap();
        let cut = &gzip.finish().unwrap()[..bytes.len() * 3 / 4];
        let (whole, part) = (slices(&bytes).unwrap(), slices(cut).unwrap());
        assert!(part.1.cut_off && !whole.1.cut_off, "{name}");
        assert!(
            (whole.0.len() / 2..whole.0.len()).contains(&part.0.len()),
            "{name}"
        );
    }
}

#[test]
fn a_bad_event_costs_itself_wherever_it_stands() {
    let event = |name: &str| {
        format!(r#"{{"ph":"X","cat":"c","name":"{name}","ts":1,"dur":1,"args":{{"a":[1]}}}}"#)
    };
    let long = format!("\"{}", "} ".repeat(50_000));
    for name in [
        r#"{"kind": "x"}(3): run"#,
        "odd \" quote",
        "[{\"a\": \"b\"}] c",
        "end\\",
        &long,
    ] {
        for at in 0..3 {
            let mut events = vec![event("good"); 2];
            events.insert(at, event(name));
            for (start, comma, end) in [
                ("[", ",", "]"),
                ("{\"traceEvents\":[\n", ",\n  ", "\n],\"traceName\":\"a\"}"),
                ("{\"traceEvents\":[", ", ", ",{}]}\n"),
            ] {
                let json = format!("{start}{}{end}", events.join(comma));
                let (names, omissions) = slices(json.as_bytes()).unwrap();
                assert_eq!(names, ["good", "good"], "{json:.300}");
                let warning = omissions.left_out.unwrap();
                assert!(warning.contains("events with a bad value (1)"), "{warning}");
                assert!(!omissions.cut_off);
            }
        }
    }
}

#[test]
fn only_times_that_cannot_be_true_are_set_aside() {
    const EPOCH: u64 = 1_700_000_000_000_000;
    const HOUR: u64 = 3_600_000_000;
    type PidStartDuration = (u32, u64, u64);
    // The events at the end are the ones to set aside.
    let cases: [(&[PidStartDuration], usize); 9] = [
        (&[(1, 0, 5), (1, 10, 5)], 0),
        (&[(1, 0, 5), (1, 600_000_000, 5)], 0),
        (&[(1, 0, 9 * HOUR), (1, 2 * HOUR, 5), (1, 8 * HOUR, 5)], 0),
        (&[(1, EPOCH, 5), (1, EPOCH + 9, 5), (2, 2 * HOUR, 5)], 0),
        (&[(1, EPOCH, 5), (1, 0, 0), (1, 0, 0)], 2),
        (&[(1, 90 * HOUR, 5), (1, 0, 90 * HOUR)], 1),
        (&[(1, EPOCH, 5), (1, EPOCH + 9, 5), (1, 77, 5)], 1),
        (&[(1, 10, 5), (1, 20, 5), (1, EPOCH, 5)], 1),
        (&[(1, EPOCH, 5), (1, EPOCH + 9, EPOCH)], 1),
    ];
    for (events, impossible) in cases {
        let json = events.iter().enumerate().map(|(index, (pid, start, duration))| {
            format!(r#"{{"ph":"X","name":"{index}","pid":{pid},"tid":1,"ts":{start},"dur":{duration}}},"#)
        });
        let (mut names, omissions) =
            slices(format!("[{}]", String::from_iter(json)).as_bytes()).unwrap();
        names.sort();
        let kept: Vec<_> = (0..events.len() - impossible)
            .map(|index| index.to_string())
            .collect();
        assert_eq!(names, kept, "{events:?}");
        let warning = format!("not carried over: events whose times cannot be true ({impossible})");
        assert_eq!(omissions.left_out, (impossible > 0).then_some(warning));
    }
}
