//! The fields of Perfetto's config messages, and the types of their values.

use super::syntax::{ConfigField, ConfigValue};
use super::{Error, Warning, spelling};

/// The fields of one message, as names with spaces between.
pub(super) struct Schema {
    /// Where such fields stand, for messages.
    place: &'static str,
    single: &'static str,
    repeated: &'static str,
    /// Perfetto has these, and we do not.
    unsupported: &'static str,
}

pub(super) const TRACE: Schema = Schema {
    place: "at the top level",
    single: "duration_ms write_into_file output_path file_write_period_ms flush_period_ms \
        max_file_size_bytes compression_type compression",
    repeated: "buffers data_sources",
    unsupported: "activate_triggers allow_user_build_tracing android_report_config \
        bugreport_filename bugreport_score builtin_data_sources cmd_trace_start_delay \
        data_source_stop_timeout_ms deferred_start enable_extra_guardrails exclusive_prio \
        fflush_post_write flush_timeout_ms guardrail_overrides incident_report_config \
        incremental_state_config lockdown_mode notes notify_traceur \
        prefer_suspend_clock_for_duration priority_boost producers session_semaphores \
        statsd_logging statsd_metadata trace_all_machines trace_filter trace_uuid_lsb \
        trace_uuid_msb trigger_config unique_session_name write_flush_mode",
};

pub(super) const BUFFER: Schema = Schema {
    place: "in `buffers`",
    single: "size_kb fill_policy",
    repeated: "",
    unsupported: "clear_before_clone experimental_mode name transfer_on_clone",
};

pub(super) const DATA_SOURCE: Schema = Schema {
    place: "in `data_sources`",
    single: "config",
    repeated: "",
    unsupported: "machine_name_filter producer_name_filter producer_name_regex_filter",
};

pub(super) const SOURCE_CONFIG: Schema = Schema {
    place: "in the `config` of `data_sources`",
    single: "legacy_config name target_buffer track_event_config",
    repeated: "",
    unsupported: "buffer_exhausted_policy chrome_config enable_extra_guardrails \
        interceptor_config prefer_suspend_clock_for_duration priority_boost \
        session_initiator stop_timeout_ms target_buffer_name trace_duration_ms tracing_session_id",
};

pub(super) const TRACK_EVENT: Schema = Schema {
    place: "in `track_event_config`",
    single: "",
    repeated: "enabled_categories disabled_categories",
    unsupported: "disable_incremental_timestamps disabled_tags enable_thread_time_sampling \
        enabled_tags filter_debug_annotations filter_dynamic_event_names \
        thread_time_subsampling_ns timestamp_unit_multiplier",
};

pub(super) const COMPRESSION: Schema = Schema {
    place: "in `compression`",
    single: "deflate zstd",
    repeated: "",
    unsupported: "",
};

const ALL: [&Schema; 6] = [
    &TRACE,
    &BUFFER,
    &DATA_SOURCE,
    &SOURCE_CONFIG,
    &TRACK_EVENT,
    &COMPRESSION,
];

impl Schema {
    pub(super) fn honoured(&self) -> impl Iterator<Item = &'static str> + use<> {
        (self.single.split_whitespace()).chain(self.repeated.split_whitespace())
    }

    /// Refuses unknown and doubled fields, and warns of those that we cannot honour.
    pub(super) fn check<'a>(
        &self,
        fields: &'a [ConfigField],
        warnings: &mut Vec<Warning>,
    ) -> Result<Message<'a>, Error> {
        let message = Message(fields);
        for field in fields {
            let name = field.name.as_str();
            let is_in = |names: &str| names.split_whitespace().any(|own| own == name);
            if is_in(self.unsupported) {
                warnings
                    .push(field.warning(format!("`{name}` is not supported, and has no effect")));
            } else if is_in(self.single) {
                if let Some(first) = message.get(name).filter(|own| !std::ptr::eq(*own, field)) {
                    return Err(field.error(&format!("was set on line {} already", first.line)));
                }
            } else if !is_in(self.repeated) {
                return Err(self.unknown(field));
            }
        }
        Ok(message)
    }

    fn unknown(&self, field: &ConfigField) -> Error {
        let name = field.name.as_str();
        let home = ALL.iter().find(|own| own.honoured().any(|own| own == name));
        let known = self.honoured().chain(self.unsupported.split_whitespace());
        field.error(&match (home, spelling::nearest(name, known)) {
            (Some(home), _) => format!("belongs {}, not {}", home.place, self.place),
            (_, Some(meant)) => format!("is not a field {}; did you mean `{meant}`?", self.place),
            _ => format!(
                "is not a field {}; there are {}",
                self.place,
                self.honoured().collect::<Vec<_>>().join(", ")
            ),
        })
    }
}

#[derive(Clone, Copy)]
pub(super) struct Message<'a>(pub(super) &'a [ConfigField]);

impl<'a> Message<'a> {
    pub(super) fn all(self, name: &str) -> impl Iterator<Item = &'a ConfigField> {
        self.0.iter().filter(move |field| field.name == name)
    }

    pub(super) fn get(self, name: &str) -> Option<&'a ConfigField> {
        self.all(name).next()
    }

    /// Perfetto takes a zero for a field that is not set.
    pub(super) fn positive(self, name: &str, most: u64) -> Result<Option<u64>, Error> {
        let number = self.get(name).map(|field| field.number(most)).transpose()?;
        Ok(number.filter(|number| *number > 0))
    }
}

impl ConfigField {
    /// `complaint` follows the field's name.
    pub(super) fn error(&self, complaint: &str) -> Error {
        Error::at(self.line, format!("`{}` {complaint}", self.name))
    }

    pub(super) fn warning(&self, message: String) -> Warning {
        let line = self.line;
        Warning { line, message }
    }

    fn takes(&self, expected: &str) -> Error {
        let found = match &self.value {
            ConfigValue::Word(word) => format!("`{word}`"),
            ConfigValue::Text(text) => format!("the string {:?}", String::from_utf8_lossy(text)),
            ConfigValue::Message(_) => "`{ ... }`".into(),
        };
        self.error(&format!("takes {expected}, not {found}"))
    }

    fn word(&self) -> &str {
        match &self.value {
            ConfigValue::Word(word) => word,
            _ => "",
        }
    }

    pub(super) fn fields(&self) -> Result<&[ConfigField], Error> {
        match &self.value {
            ConfigValue::Message(fields) => Ok(fields),
            _ => Err(self.takes("fields in braces")),
        }
    }

    pub(super) fn bytes(&self) -> Result<&[u8], Error> {
        match &self.value {
            ConfigValue::Text(text) => Ok(text),
            _ => Err(self.takes("a string in quotes")),
        }
    }

    pub(super) fn text(&self) -> Result<&str, Error> {
        str::from_utf8(self.bytes()?).map_err(|_| self.takes("UTF-8 text"))
    }

    pub(super) fn number(&self, most: u64) -> Result<u64, Error> {
        let word = self.word().to_ascii_lowercase();
        let number = match word.strip_prefix("0x") {
            Some(digits) => u64::from_str_radix(digits, 16),
            // Protobuf reads it as octal, and people as decimal.
            None if word.starts_with('0') && word.parse().is_ok_and(|n: u64| n > 7) => {
                return Err(self.takes("a number without a leading zero"));
            }
            None => word.parse(),
        };
        (number.ok().filter(|number| *number <= most))
            .ok_or_else(|| self.takes(&format!("a whole number from 0 to {most}")))
    }

    pub(super) fn truth(&self) -> Result<bool, Error> {
        match self.word().to_ascii_lowercase().as_str() {
            "true" | "t" | "1" => Ok(true),
            "false" | "f" | "0" => Ok(false),
            _ => Err(self.takes("true or false")),
        }
    }

    /// One of an enum's names, which are given in the order of their numbers.
    pub(super) fn choice(&self, names: &[&'static str]) -> Result<&'static str, Error> {
        let word = self.word();
        let by_name = names.iter().find(|name| name.eq_ignore_ascii_case(word));
        (by_name.or_else(|| names.get(word.parse::<usize>().ok()?)))
            .copied()
            .ok_or_else(|| self.takes(&format!("one of {}", names.join(", "))))
    }
}
