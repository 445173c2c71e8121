//! The traces of the golden scripts.

#[path = "../../golden/scenarios.rs"]
mod scenarios;
#[path = "../../golden/script.rs"]
mod script;

use std::collections::HashMap;

use perfetto_protos::track_event::track_event::Type;

use self::script::Script;
use super::{fields_of, packets_of};

/// Every field is known, and the slices' names and the counters' values are the script's.
fn check(_name: &str, script: fn(&mut Script)) {
    let (trace, expected) = Script::run(script);
    fields_of(&trace).unwrap();

    let (mut names, mut categories) = (HashMap::new(), HashMap::new());
    let (mut slices, mut values, mut open) = (Vec::new(), Vec::new(), 0);
    for packet in packets_of(&trace).unwrap() {
        let (interned, event) = (&packet.interned_data, packet.track_event());
        let key = |iid| (packet.trusted_packet_sequence_id(), iid);
        for name in &interned.event_names {
            names.insert(key(name.iid()), name.name().to_owned());
        }
        for category in &interned.event_categories {
            categories.insert(key(category.iid()), category.name().to_owned());
        }
        match event.type_() {
            kind @ (Type::TYPE_SLICE_BEGIN | Type::TYPE_INSTANT) => {
                open += i32::from(kind == Type::TYPE_SLICE_BEGIN);
                if categories[&key(event.category_iids[0])] != "rocfetto" {
                    slices.push(names[&key(event.name_iid())].clone());
                }
            }
            Type::TYPE_SLICE_END => open -= 1,
            Type::TYPE_COUNTER if event.has_counter_value() => {
                values.push(event.counter_value() as f64);
            }
            Type::TYPE_COUNTER => values.push(event.double_counter_value()),
            Type::TYPE_UNSPECIFIED => {}
        }
    }
    assert_eq!(open, 0);
    slices.sort();
    let expected_names = expected.slices.into_iter().map(|(name, _)| name);
    assert_eq!(slices, expected_names.collect::<Vec<_>>());
    let mut expected_values: Vec<_> = expected.samples.iter().map(|sample| sample.2).collect();
    expected_values.sort_by(f64::total_cmp);
    values.sort_by(f64::total_cmp);
    assert_eq!(values, expected_values);
}

scenarios::test_each_with!(check);
