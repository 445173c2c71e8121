use super::*;
use crate::writer::retention::plan::{Period, Retention};

const SAMPLE: &str = r#"# A comment { with "noise
buffers { size_kb: 16 }
buffers: < size_kb: 0x400, fill_policy: DISCARD; >
data_sources {
  config {
    name: "track" '_event'  # Strings join.
    target_buffer: 1
    track_event_config {
      disabled_categories: "*"
      enabled_categories: ["hip*", "caf\303\251 #\u00e9\x21\""]
    }
  }
}
duration_ms: 1500
output_path: "out/t.pftrace"
flush_period_ms: 900
file_write_period_ms: 300
compression_type: COMPRESSION_TYPE_UNSPECIFIED
"#;

fn parse(text: &str) -> TraceConfig {
    text.parse().unwrap_or_else(|error| panic!("{error}"))
}

#[test]
fn every_field_takes_effect() {
    let config = parse(SAMPLE);
    assert!(config.warnings().is_empty());
    assert_eq!(config.flush_period, Some(Duration::from_millis(300)));
    assert_eq!(config.compress, Some(false));
    assert_eq!(config.output_path, Some("out/t.pftrace".into()));
    let builder = crate::Tracer::builder().config(&config);
    assert_eq!(builder.filter.enabled, ["hip*", "café #é!\""]);
    assert_eq!(builder.filter.disabled, ["*"]);
    assert_eq!(builder.plan.retention, Retention::Oldest(1_048_576));
    let period = Period {
        delay: Duration::ZERO,
        duration: Duration::from_millis(1500),
        repeat: 1,
    };
    assert_eq!(builder.plan.periods, [period]);
}

#[test]
fn the_buffer_is_the_trace_unless_it_is_written_into_a_file() {
    use Retention::*;
    for (text, retention) in [
        ("", Everything),
        ("buffers { size_kb: 2 }", Newest(2048)),
        ("buffers { size_kb: 2 fill_policy: 2 }", Oldest(2048)),
        ("buffers { size_kb: 2 } max_file_size_bytes: 99", Newest(99)),
        ("buffers { size_kb: 2 } write_into_file: true", Everything),
        (
            "buffers { size_kb: 2 } write_into_file: true max_file_size_bytes: 5000",
            Oldest(5000),
        ),
        ("max_file_size_bytes: 0", Everything),
    ] {
        assert_eq!(parse(text).plan.retention, retention, "{text}");
    }
}

#[test]
fn line_ends_and_encodings_make_no_difference() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("config");
    let marked = format!("\u{feff}{SAMPLE}");
    for bytes in [
        SAMPLE.replace('\n', "\r\n").into_bytes(),
        SAMPLE.replace('\n', "\r").into_bytes(),
        marked.clone().into_bytes(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        [SAMPLE.as_bytes(), b"# Latin-1: \xe9"].concat(),
    ] {
        std::fs::write(&path, bytes).unwrap();
        let loaded = TraceConfig::load(&path).unwrap();
        assert_eq!(format!("{loaded:?}"), format!("{:?}", parse(SAMPLE)));
    }
}

#[test]
fn a_fault_is_named_with_its_line() {
    for (text, cause) in [
        ("duraton_ms: 5", "did you mean `duration_ms`?"),
        ("colour: 5", "`colour` is not a field at the top level"),
        ("size_kb: 5", "belongs in `buffers`, not at the top level"),
        ("duration_ms: -5", "from 0 to 4294967295, not `-5`"),
        ("duration_ms: 4294967296", "from 0 to 4294967295"),
        ("duration_ms: 1.5", "a whole number"),
        ("duration_ms: 010", "without a leading zero"),
        ("duration_ms: 10,000", "has a comma or space in it"),
        ("duration_ms = 5", "after `duration_ms`, found `=`"),
        ("duration_ms: 1 duration_ms: 2", "was set on line 3 already"),
        ("write_into_file: yes", "true or false, not `yes`"),
        ("buffers { size_kb: 1 fill_policy: RING }", "RING_BUFFER"),
        ("buffers { }", "needs a `size_kb`"),
        ("buffers {\n\n", "the `{` of `buffers` is never closed"),
        ("buffers { >", "expected `}`"),
        ("}", "closes nothing"),
        ("// note", "a comment starts with #"),
        ("output_path: t.pftrace", "a string in quotes"),
        ("output_path: “t”", "use straight quotes"),
        ("output_path: \"t\n\"", "no closing quote"),
        (r#"output_path: "c:\dir""#, "unknown escape"),
        ("data_sources { config { name: 'trackevent' } }", "mean"),
        ("data_sources { config { nmae: 'x' } }", "mean `name`?"),
        (
            "data_sources { config { name: 'track_event' target_buffer: 1 } }",
            "not there",
        ),
        (&"a {".repeat(10_000), "nested more than 16 deep"),
    ] {
        let error = format!("# one\r\n\n{text}")
            .parse::<TraceConfig>()
            .unwrap_err();
        assert_eq!(error.line(), Some(3), "{error}");
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn what_is_no_config_is_refused_at_once() {
    let message = |path| TraceConfig::load(path).unwrap_err().to_string();
    assert_eq!(
        message("/dev/zero"),
        "/dev/zero: a config may have at most 64 KiB"
    );
    assert!(message("/no/such").starts_with("/no/such: cannot read it"));
    let binary = "\n\x03\x08\x00".parse::<TraceConfig>().unwrap_err();
    assert!(binary.to_string().contains("not the binary one"));
}

#[test]
fn what_cannot_be_honoured_is_named() {
    let config = parse(
        "data_sources { config { name: 'linux.ftrace' ftrace_config { events: ['a', 'b'] } } }
         trigger_config { trigger_mode: START_TRACING }
         compression { zstd { level: 3 } }
         data_sources { config { name: 'track_event' track_event_config {
           enabled_tags: 'slow'
           enabled_categories: ['kernel_dispach', 'physics'] } } }
         buffers { size_kb: 4 }",
    );
    let warnings: Vec<_> = config.warnings().iter().map(Warning::to_string).collect();
    assert_eq!(
        warnings,
        [
            r#"line 1: the data source "linux.ftrace" is not supported, and has no effect"#,
            "line 2: `trigger_config` is not supported, and has no effect",
            "line 3: `zstd` is not supported; deflate is used",
            "line 5: `enabled_tags` is not supported, and has no effect",
            r#"line 6: "kernel_dispach" matches no ROCm category; did you mean "kernel_dispatch"?"#,
            "line 7: a ring buffer gets at least 64 KiB",
        ]
    );
    assert_eq!(config.compress, Some(true));
    assert!(
        parse("# Nothing.").warnings()[0]
            .to_string()
            .contains("is empty")
    );
}

#[test]
fn damaged_text_gives_a_config_or_one_of_its_lines() {
    let mut random = fastrand::Rng::with_seed(4);
    let noise: Vec<char> = "{}<>[]:,;#'\"\\\n 0x9-é\u{feff}".chars().collect();
    for _ in 0..3000 {
        let mut text: Vec<char> = SAMPLE.chars().collect();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..text.len());
            match random.u8(..3) {
                0 => text.insert(at, noise[random.usize(..noise.len())]),
                1 if at > 0 => {
                    text.remove(at);
                }
                _ => text.truncate(at + 1),
            }
        }
        let text: String = text.into_iter().collect();
        if let Err(error) = text.parse::<TraceConfig>() {
            let lines = 1..=text.split('\n').count();
            assert!(lines.contains(&error.line().unwrap()), "{error}\n{text}");
        }
    }
}
