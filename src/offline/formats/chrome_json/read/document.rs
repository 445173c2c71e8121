//! The shape of a Chrome JSON document: a list of events, alone or in an object.

use std::io;

use serde::{Deserialize, Serialize};

use super::collect::EventCollector;
use super::json::{Json, Token};
use super::{decimal, limits};
use crate::event::Value;

/// The value of an argument.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Scalar {
    Bool(bool),
    Unsigned(u64),
    Signed(i64),
    Float(f64),
    Text(String),
}

impl Scalar {
    /// `null` says nothing, and gives `None`.
    fn new(token: Token, text: &str) -> Option<Self> {
        let number = || {
            (text.parse().map(Self::Unsigned).ok())
                .or_else(|| text.parse().map(Self::Signed).ok())
                .or_else(|| text.parse().map(Self::Float).ok())
        };
        match (token, text) {
            (Token::Bare, "null") => None,
            (Token::Bare, "true" | "false") => Some(Self::Bool(text == "true")),
            (Token::Bare, _) => number(),
            _ => Some(Self::Text(text.into())),
        }
    }

    pub(super) fn value(&self) -> Value<'_> {
        match *self {
            Self::Bool(value) => value.into(),
            Self::Unsigned(value) => value.into(),
            Self::Signed(value) => value.into(),
            Self::Float(value) => value.into(),
            Self::Text(ref text) => text.into(),
        }
    }

    /// The whole number that this is or spells.
    pub(super) fn whole<T: TryFrom<i128>>(&self) -> Option<T> {
        match self {
            Self::Unsigned(value) => i128::from(*value).try_into().ok(),
            other => decimal::whole(&other.value().to_string()),
        }
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct JsonArgs(pub(super) Vec<(String, Scalar)>);

impl JsonArgs {
    fn get(&self, key: &str) -> Option<&Scalar> {
        self.0.iter().find(|arg| arg.0 == key).map(|arg| &arg.1)
    }

    pub(super) fn whole<T: TryFrom<i128>>(&self, key: &str) -> Option<T> {
        self.get(key)?.whole()
    }

    pub(super) fn text(&self, key: &str) -> Option<String> {
        Some(self.get(key)?.value().to_string())
    }

    /// Returns how many were past the limit.
    fn read(&mut self, json: &mut Json<'_>) -> io::Result<u64> {
        let (mut text, mut dropped) = (String::new(), 0);
        json.object(|json, key| {
            if self.0.len() == limits::ARGUMENTS {
                dropped += 1;
                return json.skip();
            }
            let value = Scalar::new(json.value(&mut text)?, &text);
            self.0.extend(value.map(|value| (key.into(), value)));
            Ok(())
        })?;
        Ok(dropped)
    }
}

/// One event as it stands in the file. What it lacks is empty.
#[derive(Default)]
pub(super) struct RawEvent {
    pub(super) phase: String,
    pub(super) category: String,
    pub(super) name: String,
    pub(super) pid: String,
    pub(super) tid: String,
    pub(super) id: String,
    pub(super) time: String,
    pub(super) duration: String,
    pub(super) args: JsonArgs,
}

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
            let mut device = JsonArgs::default();
            device.read(json)?;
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
        let (mut event, mut dropped) = (RawEvent::default(), 0);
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
                "args" => return event.args.read(json).map(|count| dropped += count),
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
