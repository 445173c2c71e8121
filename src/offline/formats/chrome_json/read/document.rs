//! The shape of a Chrome JSON document: a list of events, alone or in an object.

use std::io;

use super::collect::EventCollector;
use super::raw_event::RawEvent;
use crate::offline::builder::{Scalar, SpanArgs};
use crate::offline::decimal;
use crate::offline::formats::json::{Json, Token, is_bad_syntax};
use crate::offline::formats::left_out::{BAD_EVENTS, LeftOut};
use crate::offline::formats::limits;

/// What an event may start with.
const EVENT_KEYS: [&str; 14] = [
    "ph", "cat", "name", "pid", "tid", "id", "ts", "dur", "args", "s", "bp", "tts", "cname",
    "bind_id",
];

pub(super) fn read(json: &mut Json<'_>, collector: &mut EventCollector) -> io::Result<()> {
    match json.peek()? {
        b'[' => events(json, collector)?,
        b'{' => json.object(|json, key| member(json, key, collector))?,
        _ => return Err(json.corrupt("a trace starts with `[` or `{`; remove what is above it")),
    }
    json.end()
}

fn member(json: &mut Json<'_>, key: &str, collector: &mut EventCollector) -> io::Result<()> {
    let header = &mut collector.layout.header;
    let mut text = String::new();
    match key {
        "traceEvents" => events(json, collector),
        "baseTimeNanoseconds" => {
            json.value(&mut text)?;
            header.realtime_offset = decimal::whole(&text);
            Ok(())
        }
        "distributedInfo" => json.object(|json, key| {
            if key != "rank" {
                return json.skip();
            }
            json.value(&mut text)?;
            header.rank = decimal::whole(&text);
            Ok(())
        }),
        "deviceProperties" if json.peek()? == b'[' => json.list(|json| {
            let mut device = SpanArgs::default();
            read_args(json, &mut device, &mut collector.left_out)?;
            let name = device.text("name").filter(|name| !name.is_empty());
            let name = name.as_deref().map(limits::short);
            header.device_names.extend(device.whole("id").zip(name));
            Ok(())
        }),
        // These hold events too, in formats of their own.
        "systemTraceEvents" | "samples" | "powerTraceAsString" => {
            collector.left_out.add_named("top-level member", key);
            json.skip()
        }
        _ => json.skip(),
    }
}

fn events(json: &mut Json<'_>, collector: &mut EventCollector) -> io::Result<()> {
    json.list(|json| {
        if json.peek()? != b'{' {
            return Err(json.corrupt("an event must be an object"));
        }
        match event(json, &mut collector.left_out) {
            Ok(event) => collector.event(event),
            Err(error) if is_bad_syntax(&error) => {
                collector
                    .left_out
                    .add_fault(BAD_EVENTS, || error.to_string());
                json.skip_to(b"}", ends_an_event)?;
                json.expect(b'}')
            }
            Err(error) => Err(error),
        }
    })
}

/// Whether another event or the end of their list follows the brace that `text` starts with.
///
/// The PyTorch profiler leaves quotes in names unescaped, and after those, brackets cannot be counted.
fn ends_an_event(text: &[u8]) -> bool {
    let text: Vec<_> = (text.iter().copied())
        .filter(|byte| !byte.is_ascii_whitespace())
        .take(16)
        .collect();
    if let Some(member) = text.strip_prefix(b"},{\"") {
        let starts = |key: &&str| member.strip_prefix(key.as_bytes());
        return (EVENT_KEYS.iter().filter_map(starts)).any(|rest| rest.starts_with(b"\":"));
    }
    // The list may end in a comma, or in an empty event.
    let ends: [&[u8]; 3] = [b"}]", b"},]", b"},{}]"];
    (ends.iter().filter_map(|end| text.strip_prefix(*end)))
        .any(|rest| matches!(rest, [] | [b'}'] | [b',', b'"', ..]))
}

fn event(json: &mut Json<'_>, left_out: &mut LeftOut) -> io::Result<RawEvent> {
    let mut event = RawEvent::default();
    json.object(|json, key| {
        let field = match key {
            "ph" => &mut event.phase,
            "cat" => &mut event.category,
            "name" => &mut event.name,
            "pid" => &mut event.pid,
            "tid" => &mut event.tid,
            "id" => &mut event.id,
            "ts" => &mut event.time,
            "dur" => &mut event.duration,
            "args" => return read_args(json, &mut event.args, left_out),
            _ => return json.skip(),
        };
        if json.value(field)? == Token::Bare && field == "null" {
            field.clear();
        }
        Ok(())
    })?;
    match json.peek() {
        Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => Err(error),
        Err(_) | Ok(b',' | b']' | b'{') => Ok(event),
        // The brace that seemed to end it was within a name.
        Ok(_) => Err(json.corrupt("expected `,` or `]`")),
    }
}

/// `null` says nothing, and gives `None`.
fn scalar(token: Token, text: &str) -> Option<Scalar> {
    let number = || {
        (text.parse().map(Scalar::Unsigned).ok())
            .or_else(|| text.parse().map(Scalar::Signed).ok())
            .or_else(|| text.parse().map(Scalar::Float).ok())
    };
    match (token, text) {
        (Token::Bare, "null") => None,
        (Token::Bare, "true" | "false") => Some(Scalar::Bool(text == "true")),
        (Token::Bare, _) => number(),
        _ => Some(Scalar::Text(text.into())),
    }
}

fn read_args(json: &mut Json<'_>, args: &mut SpanArgs, left_out: &mut LeftOut) -> io::Result<()> {
    let mut text = String::new();
    json.object(|json, key| {
        let is_bare = !matches!(json.peek()?, b'"' | b'[' | b'{');
        match json.value(&mut text) {
            Ok(_) if args.0.len() == limits::ARGUMENTS => {
                left_out.add(limits::ARGUMENTS_DROPPED, 1)
            }
            Ok(token) => (args.0).extend(scalar(token, &text).map(|value| (key.into(), value))),
            // The PyTorch profiler writes `N/A`, or nothing, in every event of some kinds.
            Err(error) if is_bare && is_bad_syntax(&error) => {
                left_out.add_fault("arguments with a bad value", || error.to_string());
                json.skip_to(b",}", |_| true)?;
            }
            Err(error) => return Err(error),
        }
        Ok(())
    })
}
