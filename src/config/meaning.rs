//! What the fields of a `TraceConfig` mean for a tracer inside one process.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use super::fields::{self, Message};
use super::syntax::ConfigField;
use super::{CategoryRule, Error, TraceConfig, Warning, spelling};
use crate::writer::retention::plan::{MIN_BYTES, Period, Retention};

const OUR_SOURCE: &str = "track_event";
const MAX_U32: u64 = u32::MAX as u64;

struct BufferConfig {
    bytes: u64,
    is_ring: bool,
    line: usize,
}

pub(super) fn interpret(fields: &[ConfigField]) -> Result<TraceConfig, Error> {
    let mut config = TraceConfig::default();
    if fields.is_empty() {
        config.warnings.push(Warning {
            line: 1,
            message: "the config is empty, so the defaults apply".into(),
        });
    }
    let trace = fields::TRACE.check(fields, &mut config.warnings)?;
    let buffers = (trace.all("buffers").map(|field| config.read_buffer(field)))
        .collect::<Result<Vec<_>, _>>()?;
    let buffer = match config.read_sources(trace)? {
        None => buffers.first(),
        Some(target) => match target.number(MAX_U32)? as usize {
            index if index == 0 || index < buffers.len() => buffers.get(index),
            _ => return Err(target.error("names a buffer that is not there; the first is 0")),
        },
    };
    config.plan.retention = retention(trace, buffer)?;
    if let (Retention::Newest(..MIN_BYTES), Some(buffer)) = (config.plan.retention, buffer) {
        config.warnings.push(Warning {
            line: buffer.line,
            message: format!("a ring buffer gets at least {} KiB", MIN_BYTES >> 10),
        });
    }

    let millis = |name| Ok(trace.positive(name, MAX_U32)?.map(Duration::from_millis));
    (config.plan.periods).extend(millis("duration_ms")?.map(|duration| Period {
        delay: Duration::ZERO,
        duration,
        repeat: 1,
    }));
    let periods = [millis("flush_period_ms")?, millis("file_write_period_ms")?];
    config.flush_period = periods.into_iter().flatten().min();
    config.read_compression(trace)?;
    let path = trace
        .get("output_path")
        .map(ConfigField::bytes)
        .transpose()?;
    config.output_path =
        (path.filter(|path| !path.is_empty())).map(|path| OsStr::from_bytes(path).into());
    config.warnings.sort_by_key(|warning| warning.line);
    Ok(config)
}

/// As in Perfetto, the buffer is the whole trace unless it is drained into the file.
fn retention(trace: Message, buffer: Option<&BufferConfig>) -> Result<Retention, Error> {
    let streams = trace
        .get("write_into_file")
        .map(ConfigField::truth)
        .transpose()?;
    let limit = trace.positive("max_file_size_bytes", u64::MAX)?;
    let Some(buffer) = buffer.filter(|_| streams != Some(true)) else {
        return Ok(limit.map_or(Retention::Everything, Retention::Oldest));
    };
    let bytes = buffer.bytes.min(limit.unwrap_or(u64::MAX));
    Ok(if buffer.is_ring {
        Retention::Newest(bytes)
    } else {
        Retention::Oldest(bytes)
    })
}

impl TraceConfig {
    fn read_buffer(&mut self, field: &ConfigField) -> Result<BufferConfig, Error> {
        let buffer = fields::BUFFER.check(field.fields()?, &mut self.warnings)?;
        let kilobytes = (buffer.positive("size_kb", MAX_U32)?)
            .ok_or_else(|| field.error("needs a `size_kb` above 0"))?;
        let policy = (buffer.get("fill_policy"))
            .map(|policy| policy.choice(&["UNSPECIFIED", "RING_BUFFER", "DISCARD"]))
            .transpose()?;
        Ok(BufferConfig {
            bytes: kilobytes << 10,
            is_ring: policy != Some("DISCARD"),
            line: field.line,
        })
    }

    /// Returns our data source's `target_buffer`.
    fn read_sources<'a>(&mut self, trace: Message<'a>) -> Result<Option<&'a ConfigField>, Error> {
        let mut ours = None;
        for field in trace.all("data_sources") {
            let source = fields::DATA_SOURCE.check(field.fields()?, &mut self.warnings)?;
            let inner = (source.get("config")).ok_or_else(|| field.error("needs a `config`"))?;
            let Some(name) = Message(inner.fields()?).get("name") else {
                fields::SOURCE_CONFIG.check(inner.fields()?, &mut self.warnings)?;
                return Err(inner.error("needs `name: \"track_event\"`"));
            };
            let complaint = match name.text()? {
                OUR_SOURCE if ours.is_none() => {
                    ours = Some(fields::SOURCE_CONFIG.check(inner.fields()?, &mut self.warnings)?);
                    continue;
                }
                OUR_SOURCE => "only the first \"track_event\" data source has an effect".into(),
                other if spelling::nearest(other, [OUR_SOURCE]).is_some() => {
                    return Err(name.error(&format!("is {other:?}; did you mean {OUR_SOURCE:?}?")));
                }
                other => format!("the data source {other:?} is not supported, and has no effect"),
            };
            self.warnings.push(name.warning(complaint));
        }
        if let Some(field) = ours.and_then(|source| source.get("track_event_config")) {
            self.read_categories(field)?;
        }
        if let Some(field) = ours.and_then(|source| source.get("legacy_config")) {
            self.read_own_setting(field);
        }
        Ok(ours.and_then(|source| source.get("target_buffer")))
    }

    /// `legacy_config` is Perfetto's place for a text that only the data source understands.
    fn read_own_setting(&mut self, field: &ConfigField) {
        let value = field.text().ok().and_then(|text| text.split_once('='));
        self.graph_sample = value
            .filter(|(name, _)| name.trim() == "graph_sample")
            .and_then(|(_, number)| number.trim().parse().ok());
        if self.graph_sample.is_none() {
            let message =
                "`legacy_config` has no effect unless it is \"graph_sample=N\", with N above 0";
            self.warnings.push(field.warning(message.into()));
        }
    }

    fn read_categories(&mut self, field: &ConfigField) -> Result<(), Error> {
        let lists = fields::TRACK_EVENT.check(field.fields()?, &mut self.warnings)?;
        for (list, enables) in [("enabled_categories", true), ("disabled_categories", false)] {
            for entry in lists.all(list) {
                let rule = CategoryRule {
                    pattern: entry.text()?.into(),
                    enables,
                    line: entry.line,
                };
                self.warnings.extend(rule.misspells().map(|meant| {
                    entry.warning(format!(
                        "{:?} matches no ROCm category; did you mean {meant:?}?",
                        rule.pattern
                    ))
                }));
                self.categories.push(rule);
            }
        }
        Ok(())
    }

    /// Newer versions of Perfetto have `compression` in place of `compression_type`.
    fn read_compression(&mut self, trace: Message) -> Result<(), Error> {
        const DEFLATE: &str = "COMPRESSION_TYPE_DEFLATE";
        if let Some(field) = trace.get("compression_type") {
            self.compress =
                Some(field.choice(&["COMPRESSION_TYPE_UNSPECIFIED", DEFLATE])? == DEFLATE);
        }
        if let Some(field) = trace.get("compression") {
            let codecs = fields::COMPRESSION.check(field.fields()?, &mut self.warnings)?;
            self.compress = Some(!codecs.0.is_empty());
            if let Some(zstd) = codecs.get("zstd") {
                (self.warnings)
                    .push(zstd.warning("`zstd` is not supported; deflate is used".into()));
            }
            for setting in codecs
                .get("deflate")
                .map_or(Ok(&[][..]), ConfigField::fields)?
            {
                let message = format!("`{}` is not supported, and has no effect", setting.name);
                self.warnings.push(setting.warning(message));
            }
        }
        Ok(())
    }
}
