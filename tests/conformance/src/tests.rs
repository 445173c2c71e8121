//! The fields of a trace, by the names that Perfetto gives them.

use rocfetto::{Arg, Timestamp, Tracer, Unit, Value};
use testbed::{Run, TRACE};

use super::fields_of;

/// A trace that uses every field of `proto/trace.proto`.
fn rich_trace() -> Vec<u8> {
    let run = Run::new();
    let tracer = Tracer::to_file(run.path(TRACE)).unwrap();
    let (calls, at) = (tracer.category("calls"), Timestamp::from_nanos);
    let queue = tracer.device(0, "GPU").queue(0, "queue");
    let args = [
        Arg::new("bool", true),
        Arg::new("unsigned", 1u32),
        Arg::new("signed", -1),
        Arg::new("float", 0.5),
        Arg::new("pointer", Value::Pointer(16)),
        Arg::new("text", "text"),
    ];
    let id = tracer.correlation_id();
    let launch = calls.slice("launch").args(&args).launches(id);
    launch.record(at(100)..at(200));
    let work = calls.work(&queue, "kernel").launched_by(id);
    work.record(at(300)..at(400));
    for _ in 0..1000 {
        calls
            .slice("often enough to get the default track")
            .instant();
    }
    let counter = calls.counter("memory", Unit::Bytes);
    counter.set(1.0);
    counter.set(1.5);
    tracer.finish().unwrap();
    std::fs::read(run.path(TRACE)).unwrap()
}

/// A wrong number would often be some other field of Perfetto's, so the names are checked too.
#[test]
fn every_field_means_what_we_take_it_to_mean() {
    let expected = "
        ChromeEventBundle: metadata
        ChromeMetadata: name string_value
        Clock: clock_id is_incremental timestamp
        ClockSnapshot: clocks
        CounterDescriptor: unit
        DebugAnnotation: bool_value double_value int_value name_iid pointer_value string_value_iid
        DebugAnnotation: uint_value
        DebugAnnotationName: iid name
        EventCategory: iid name
        EventName: iid name
        InternedData: debug_annotation_names debug_annotation_string_values event_categories
        InternedData: event_names
        InternedString: iid str
        LegacyEvent: bind_id flow_direction
        ProcessDescriptor: cmdline pid process_name
        ThreadDescriptor: pid thread_name tid
        TracePacket: chrome_events clock_snapshot compressed_packets interned_data sequence_flags
        TracePacket: timestamp trace_packet_defaults trace_uuid track_descriptor track_event
        TracePacket: trusted_packet_sequence_id
        TracePacketDefaults: timestamp_clock_id track_event_defaults
        TraceUuid: lsb msb
        TrackDescriptor: child_ordering counter name parent_uuid process sibling_order_rank thread
        TrackDescriptor: uuid
        TrackEvent: category_iids counter_value debug_annotations double_counter_value flow_ids
        TrackEvent: legacy_event name_iid track_uuid type
        TrackEventDefaults: track_uuid";
    let expected = (expected.lines())
        .filter_map(|line| line.trim().split_once(": "))
        .flat_map(|(message, fields)| fields.split(' ').map(move |it| format!("{message}.{it}")));
    assert_eq!(fields_of(&rich_trace()).unwrap(), expected.collect());
}

#[test]
fn a_field_of_the_wrong_type_is_noticed() {
    let timestamp_as_bytes = b"\x0a\x02\x42\x00";
    assert!(fields_of(timestamp_as_bytes).is_err());
}
