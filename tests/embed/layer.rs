//! The layer for `tracing`.

use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::{fmt, thread};

use rocfetto::Tracer;
use rocfetto::layer::Layer;
use tracing::{Dispatch, Instrument, dispatcher, field, info, info_span, warn};
use tracing_subscriber::prelude::*;

use crate::Log;

/// `tracing` caches each call site's interest, and gets it wrong for a while when subscribers come
/// and go on other threads. So these tests take turns.
fn with_subscriber(subscriber: impl Into<Dispatch>, body: impl FnOnce()) {
    static TURN: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _turn = TURN.lock();
    dispatcher::with_default(&subscriber.into(), body);
}

fn traced(body: impl FnOnce(&Tracer)) -> Log {
    let (tracer, log) = Log::tracer_from(Tracer::builder().disable("noisy*"));
    let subscriber = tracing_subscriber::registry().with(Layer::new(&tracer));
    with_subscriber(subscriber, || body(&tracer));
    assert_eq!(tracer.finish().unwrap().unfinished, 0);
    log
}

#[test]
fn spans_and_events_keep_their_fields() {
    let log = traced(|_| {
        let span = info_span!("step", n = 1, loss = field::Empty, state = "new", shape = ?[2, 3]);
        span.record("n", 2u64);
        let _inside = span.enter();
        warn!(target: "cache", hit = false, offset = -4, "missed {} times", 3);
        span.record("loss", 0.5).record("state", "done");
    });
    let (span, event) = (log.one("step"), log.one("missed 3 times"));
    assert_eq!(span.args, "state=done shape=[2, 3] n=2 loss=0.5");
    assert_eq!(event.args, "hit=false offset=-4 level=WARN");
    assert_eq!([&span.category, &event.category], ["embed::layer", "cache"]);
    assert!(span.start < event.start && event.end <= span.end && span.track == event.track);
}

#[test]
fn each_poll_is_a_slice_on_its_thread_under_one_range() {
    let log = traced(|tracer| {
        let (calls, mut polls) = (tracer.category("calls"), 0);
        let task = std::future::poll_fn(|_| {
            calls.slice("call").enter().end();
            polls += 1;
            tracing::Span::current().record("polls", polls);
            if polls < 2 {
                Poll::Pending
            } else {
                Poll::Ready(())
            }
        });
        let mut task = pin!(task.instrument(info_span!("task", polls = 0)));
        let mut poll = || task.as_mut().poll(&mut Context::from_waker(Waker::noop()));
        assert!(poll().is_pending());
        let dispatch = dispatcher::get_default(Dispatch::clone);
        thread::scope(|scope| {
            scope.spawn(|| assert!(dispatcher::with_default(&dispatch, poll).is_ready()));
        });
    });
    // `tracing` enters the span once more to drop the future.
    let [life, first, second, dropped] = &log.all("task")[..] else {
        panic!("{:?}", log.slices())
    };
    let args = [life, first, second].map(|slice| &slice.args);
    assert_eq!(args, ["polls=2", "polls=1", "polls=2"]);
    assert!(life.end >= dropped.end);
    assert!(first.track != second.track && ![first.track, second.track].contains(&life.track));
    for (poll, call) in [first, second].into_iter().zip(log.all("call")) {
        assert!(poll.track == call.track && poll.start < call.start && call.end <= poll.end);
    }
}

#[test]
fn what_no_slice_has_shown_becomes_a_range() {
    let log = traced(|_| {
        drop(info_span!("never entered", id = 4));
        let span = info_span!("told later", status = field::Empty);
        span.in_scope(|| ());
        span.record("status", 200);
    });
    assert_eq!(log.one("never entered").args, "id=4");
    let args: Vec<_> = log
        .all("told later")
        .into_iter()
        .map(|it| it.args)
        .collect();
    assert_eq!(args, ["status=200", ""]);
}

#[test]
fn spans_may_be_left_in_any_order() {
    let log = traced(|_| {
        let (first, second) = (
            info_span!("first").entered(),
            info_span!("second").entered(),
        );
        drop(first);
        info!("between");
        drop(second);
    });
    let between = log.one("between").start;
    assert!(log.one("first").end <= between && between <= log.one("second").end);
}

#[test]
fn disabled_targets_and_pauses_record_nothing() {
    let log = traced(|tracer| {
        info_span!(target: "noisy::pool", "hidden").in_scope(|| info!(target: "noisy", "hidden"));
        tracer.pause();
        info_span!("paused").in_scope(|| info!("paused"));
        let early = info_span!("made while paused", n = 1);
        tracer.resume();
        early.in_scope(|| ());
    });
    assert_eq!(log.names(), ["made while paused"]);
    assert_eq!(log.one("made while paused").args, "n=1");
}

#[test]
fn an_endless_value_is_cut_and_the_others_stay() {
    let endless = fmt::from_fn(|f| std::iter::repeat("é").try_for_each(|part| f.write_str(part)));
    let log = traced(|_| info!(big = %endless, after = "kept", "event"));
    let expected = format!("big={}… after=kept level=INFO", "é".repeat(510));
    assert_eq!(log.one("event").args, expected);
}

#[test]
fn two_layers_feed_two_tracers() {
    let ((first, first_log), (second, second_log)) = (Log::tracer(), Log::tracer());
    let subscriber = tracing_subscriber::registry()
        .with(Layer::new(&first))
        .with(Layer::new(&second).with_category("app"));
    with_subscriber(subscriber, || {
        info_span!("both", n = 1).in_scope(|| ());
        drop(first);
        info_span!("second only").in_scope(|| ());
    });
    second.finish().unwrap();
    assert_eq!(first_log.names(), ["both"]);
    assert_eq!(second_log.names(), ["both", "second only"]);
    let both = second_log.one("both");
    assert_eq!([both.category, both.args], ["app", "n=1"]);
}
