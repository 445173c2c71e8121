//! Decodes traces with Perfetto's full schema, which shares nothing with our encoder, and fails on
//! any field that it does not know.

use std::collections::BTreeSet;
use std::error::Error;
use std::io::Read;
use std::process::ExitCode;
use std::{env, fs};

use flate2::read::ZlibDecoder;
use perfetto_protos::trace::Trace;
use perfetto_protos::trace_packet::TracePacket;
use protobuf::reflect::{ReflectFieldRef, ReflectValueRef};
use protobuf::{Message, MessageDyn};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// `sibling_merge_behavior` and `sibling_merge_key` came in v52, and the crate's schema is v51.
const NEWER_THAN_THE_SCHEMA: [(&str, u32); 2] = [("TrackDescriptor", 15), ("TrackDescriptor", 16)];

/// All packets in order, each compressed one followed by those inside it.
fn packets_of(file: &[u8]) -> Result<Vec<TracePacket>> {
    let mut packets = Vec::new();
    for packet in Trace::parse_from_bytes(file)?.packet {
        let mut inner = Vec::new();
        if packet.has_compressed_packets() {
            ZlibDecoder::new(packet.compressed_packets()).read_to_end(&mut inner)?;
        }
        packets.push(packet);
        packets.extend(Trace::parse_from_bytes(&inner)?.packet);
    }
    Ok(packets)
}

/// Perfetto's names for all fields that a trace uses.
fn fields_of(file: &[u8]) -> Result<BTreeSet<String>> {
    let mut fields = BTreeSet::new();
    for packet in packets_of(file)? {
        visit(&packet, &mut fields)?;
    }
    Ok(fields)
}

fn visit(message: &dyn MessageDyn, fields: &mut BTreeSet<String>) -> Result<()> {
    let descriptor = message.descriptor_dyn();
    let name = descriptor.name();
    // A known number with the wrong wire type ends up here too.
    for (number, _) in message.unknown_fields_dyn() {
        if !NEWER_THAN_THE_SCHEMA.contains(&(name, number)) {
            return Err(format!("Perfetto's {name} has no such field {number}").into());
        }
    }
    for field in descriptor.fields() {
        let values: Vec<_> = match field.get_reflect(message) {
            ReflectFieldRef::Optional(value) => value.value().into_iter().collect(),
            ReflectFieldRef::Repeated(values) => values.into_iter().collect(),
            ReflectFieldRef::Map(_) => continue,
        };
        for value in values {
            fields.insert(format!("{name}.{}", field.name()));
            match value {
                ReflectValueRef::Message(inner) => visit(&*inner, fields)?,
                ReflectValueRef::Enum(kind, number) if kind.value_by_number(number).is_none() => {
                    return Err(format!("Perfetto's {} has no value {number}", kind.name()).into());
                }
                _ => {}
            }
        }
    }
    Ok(())
}

fn main() -> ExitCode {
    let mut status = ExitCode::SUCCESS;
    for path in env::args_os().skip(1) {
        let file = fs::read(&path).map_err(Box::from);
        match file.and_then(|file| fields_of(&file)) {
            Ok(fields) => println!("{}: all {} fields are known", path.display(), fields.len()),
            Err(error) => {
                eprintln!("{}: {error}", path.display());
                status = ExitCode::FAILURE;
            }
        }
    }
    status
}

#[cfg(test)]
mod golden;
#[cfg(test)]
mod tests;
