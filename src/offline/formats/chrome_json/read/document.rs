//! The shape of a Chrome JSON document: a list of events, alone or in an object.

use std::io;

use super::collect::EventCollector;
use super::json::{Json, Token};
use super::limits;
use super::raw_event::RawEvent;
use crate::offline::builder::{Scalar, SpanArgs};
use crate::offline::decimal;

pub(super) fn read(json: &mut Json<'_>, collector: &mut EventCollector) -> io::Result<()> {
    match json.peek()? {
        b'[' => events(json, collector)?,
        b'{' => json.object(|json, key| member(json, key, collector))?,
        _ => return Err(json.corrupt("a trace starts with `[` or `{`")),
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
            read_args(json, &mut device)?;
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
        let mut event = RawEvent::default();
        let mut dropped = 0;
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
                "args" => return read_args(json, &mut event.args).map(|count| dropped += count),
                _ => return json.skip(),
            };
            if json.value(field)? == Token::Bare && field == "null" {
                field.clear();
            }
            Ok(())
        })?;
        collector.left_out.add(limits::ARGUMENTS_DROPPED, dropped);
        collector.event(event)
    })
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

/// Returns how many were past the limit.
fn read_args(json: &mut Json<'_>, args: &mut SpanArgs) -> io::Result<u64> {
    let mut text = String::new();
    let mut dropped = 0;
    json.object(|json, key| {
        if args.0.len() == limits::ARGUMENTS {
            dropped += 1;
            return json.skip();
        }
        let value = scalar(json.value(&mut text)?, &text);
        args.0.extend(value.map(|value| (key.into(), value)));
        Ok(())
    })?;
    Ok(dropped)
}
