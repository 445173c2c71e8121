use fastrand::Rng;

use super::*;
use crate::event::{Argument, Value};

struct Numbered;

impl Names for Numbered {
    fn text(&self, id: u32) -> Option<&str> {
        ["", "foreign", "full", "category", "interned"]
            .get(id as usize - 1)
            .copied()
    }
}

const OWNER: u32 = 7;
const CATEGORY: Name = Name {
    id: 4,
    owner: OWNER,
};
const INTERNED: Name = Name {
    id: 5,
    owner: OWNER,
};

fn words_of(record: &Record<'_>) -> Vec<u64> {
    let mut words = Vec::new();
    record.write(OWNER, &mut words);
    assert!(words.len() <= record.max_words() && record.max_words() <= MAX_WORDS);
    words
}

fn any_kind(rng: &mut Rng) -> RecordKind {
    let queue = QueueKey {
        device: rng.u16(..),
        queue: rng.u32(..),
    };
    let syncs = [
        Synchronization::WaitsForDevice(rng.u16(..)),
        Synchronization::WaitsForQueue(queue),
        Synchronization::WaitsForStream,
        Synchronization::WaitsForOwnWork,
        Synchronization::WaitsForEvent(rng.u64(..1 << 57)),
        Synchronization::MarksEvent(rng.u64(..1 << 57)),
    ];
    let maybe = |rng: &mut Rng| rng.bool().then(|| rng.u64(..));
    let links = Links {
        correlation: maybe(rng),
        launches: [
            Launches::Nothing,
            Launches::Perhaps,
            Launches::Surely,
            Launches::AtLeastOnce,
        ][rng.usize(..4)],
        stream: maybe(rng).map(StreamKey),
        sync: syncs.get(rng.usize(..8)).copied(),
        external: maybe(rng),
        projected: rng.bool(),
    };
    let a = rng.u64(..);
    let b = rng.u64(..);
    let time = if rng.bool() {
        Time::Ticks(a)
    } else {
        Time::Nanos(a)
    };
    let counter = CounterKey {
        device: rng.bool().then_some(queue.device),
        unit: Unit::ALL[rng.usize(..Unit::ALL.len())],
    };
    let correlation = maybe(rng);
    let reported_ticks = maybe(rng);
    let kinds = [
        RecordKind::Begin { ticks: a, links },
        RecordKind::Complete {
            start: a,
            end: b,
            links,
        },
        RecordKind::CompleteOn {
            tid: rng.u32(..),
            start: a,
            end: b,
            links,
        },
        RecordKind::Named(Subject::OtherThread(rng.u32(..))),
        RecordKind::Named(Subject::Launch(
            SliceKey::of(a),
            correlation.filter(|&id| id > 0),
        )),
        RecordKind::Instant { time, links },
        RecordKind::RangeStart { time, id: b, links },
        RecordKind::RangeEnd { time, id: b },
        RecordKind::Work(Work {
            queue,
            by_stream: rng.bool(),
            needs_launch: rng.bool(),
            start: a,
            end: b,
            correlation,
            reported_ticks,
            replay: rng.bool().then(|| ReplayKey {
                graph: rng.u32(..),
                serial: rng.u32(..),
            }),
        }),
        RecordKind::ReplayPieces {
            serial: rng.u32(..),
            count: rng.u32(..),
        },
        RecordKind::Sample {
            time,
            counter,
            value: rng.f64(),
        },
        RecordKind::Named(Subject::Queue(queue)),
        RecordKind::Named(Subject::Stream(StreamKey(a))),
        RecordKind::Named(Subject::Work(a)),
        RecordKind::Named(Subject::RcclThread),
        RecordKind::Named(Subject::RcclStream(StreamKey(a))),
        RecordKind::ClockPair(ClockPair {
            device: queue.device,
            ticks: a,
            nanos: b,
            hertz: 5,
        }),
        RecordKind::ThreadExit,
        RecordKind::HiddenRange,
        RecordKind::Pause { start: a, end: b },
    ];
    kinds[rng.usize(..kinds.len())]
}

fn any_text(rng: &mut Rng, max_chars: usize) -> String {
    (0..rng.usize(..=max_chars))
        .map(|_| ['a', 'é', '語', '\0'][rng.usize(..4)])
        .collect()
}

#[test]
fn records_read_back_as_written() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..2000 {
        let texts: Vec<_> = (0..9).map(|_| any_text(&mut rng, 20)).collect();
        let values = [
            Value::Bool(rng.bool()),
            Value::Unsigned(rng.u64(..) >> rng.u32(..64)),
            Value::Signed(rng.i64(..)),
            Value::Float(rng.f64()),
            Value::Pointer(rng.u64(..)),
            Value::Text(&texts[8]),
        ];
        let mut expected: Vec<_> = values
            .iter()
            .zip(&texts)
            .map(|(v, key)| Argument::new(key, *v))
            .collect();
        let mut args: Vec<_> = expected
            .iter()
            .map(|arg| Arg::new(arg.key, arg.value))
            .collect();
        args.push(Arg::text(
            INTERNED,
            Name {
                id: 4,
                owner: OWNER + 1,
            },
        ));
        expected.push(Argument::new("interned", "foreign"));

        let kind = any_kind(&mut rng);
        let label = Label {
            category: Some(CATEGORY),
            name: (&texts[7]).into(),
            args: &args,
        };
        let words = words_of(&Record { kind, label });
        let mut records = Records::new(&words);
        let entry = records.next().unwrap();
        let (category, name, args) = entry.label.decode(&Numbered);
        assert_eq!(
            (entry.kind, category, name),
            (kind, "category", texts[7].as_str())
        );
        assert_eq!(args.map(|(_, arg)| arg).collect::<Vec<_>>(), expected);
        assert!(records.is_empty());
    }
}

#[test]
fn oversized_records_are_cut_to_the_limits() {
    let mut rng = Rng::with_seed(2);
    for round in 0..200 {
        let texts: Vec<_> = (0..81)
            .map(|_| any_text(&mut rng, 1 + round * round / 10))
            .collect();
        let args: Vec<_> = texts[1..]
            .chunks(2)
            .map(|pair| Arg::new(&pair[0], &pair[1]))
            .collect();
        let label = Label {
            category: None,
            name: (&texts[0]).into(),
            args: &args,
        };
        let words = words_of(&Record {
            kind: any_kind(&mut rng),
            label,
        });
        let (_, name, args) = Records::new(&words).next().unwrap().label.decode(&Numbered);
        assert!(texts[0].starts_with(name) && name.len() + 3 >= texts[0].len().min(MAX_TEXT_BYTES));
        assert_eq!(args.count(), MAX_ARGS);
    }
}

#[test]
fn a_plain_call_takes_five_words() {
    let links = Links {
        correlation: Some(1),
        ..Links::default()
    };
    let begin = Record {
        kind: RecordKind::Begin { ticks: 9, links },
        label: Label::named(INTERNED),
    };
    let end = Record {
        kind: RecordKind::End {
            ticks: 11,
            key: SliceKey::of(9),
        },
        label: Label::NONE,
    };
    assert_eq!(
        (words_of(&begin).len(), words_of(&end).len()),
        (3, END_WORDS)
    );
    let mut words = [words_of(&begin), words_of(&end)].concat();
    let times = |words: &[u64]| {
        Records::new(words)
            .take_leaf()
            .map(|leaf| (leaf.began, leaf.ended))
    };
    assert_eq!(times(&words), Some((9, 11)));
    // The end is now another slice's.
    words[1] = 8;
    assert_eq!(times(&words), None);
}
