use super::Source;
use crate::offline::analysis::summary::StepSummary;
use crate::offline::analysis::testing::{Program, US};

fn steps(program: &Program) -> StepSummary {
    program
        .trace
        .summary()
        .steady
        .steps
        .expect("a step repeats")
}

fn found(program: &Program) -> (usize, Source, Option<String>) {
    let steps = steps(program);
    (steps.count, steps.source, steps.name)
}

/// 1,000 µs on the GPU.
fn model(program: &mut Program, in_layer: impl Fn(&mut Program, &dyn Fn(&mut Program))) {
    program.launch("embed", 40);
    for _ in 0..6 {
        in_layer(program, &|program| {
            program.launch("norm", 10);
            program.launch("attend", 90);
            program.launch("norm", 10);
            program.launch("project", 40);
        });
    }
    program.launch("sample", 60);
}

fn plain_model(program: &mut Program) {
    model(program, |program, layer| layer(program));
}

#[test]
fn a_step_takes_as_long_as_its_work_however_far_ahead_the_host_is() {
    let program = Program::of(8, Some("batch"), |program, _| plain_model(program));
    assert!(program.now < program.busy_until / 5);
    let steps = steps(&program);
    assert_eq!((steps.count, steps.source), (8, Source::Range));
    assert_eq!((steps.median_ns, steps.slow_count), (1000 * US, 0));
}

#[test]
fn the_step_is_neither_the_epoch_nor_the_layer() {
    for waits in [false, true] {
        let program = Program::of(2, Some("epoch"), |program, _| {
            for number in 0..5 {
                program.range(&format!("batch {number}"), |program| {
                    model(program, |program, layer| program.range("block", layer));
                    if waits {
                        program.sync();
                    }
                });
            }
        });
        assert_eq!(found(&program), (10, Source::Range, Some("batch *".into())));
    }
}

#[test]
fn ranges_around_layers_alone_are_no_steps() {
    let program = Program::of(7, None, |program, _| {
        model(program, |program, layer| program.range("block", layer));
    });
    assert_eq!(found(&program), (7, Source::Kernels, None));
}

#[test]
fn tokens_are_found_after_a_prompt_with_or_without_their_launches() {
    let mut program = Program::of(2, None, |program, _| {
        program.launch("embed", 100);
        for kernel in ["norm", "gemm", "flash", "quantize"].repeat(6) {
            program.launch(kernel, 500);
        }
        program.launch("sample", 60);
        program.sync();
    });
    for _ in 0..16 {
        program.now += 200;
        plain_model(&mut program);
        program.sync();
    }
    let steps = steps(&program);
    assert_eq!((steps.count, steps.source), (16, Source::Kernels));
    // The work, the host's pause, a launch, and the latency each way.
    assert_eq!(steps.median_ns, (1000 + 200 + 5 + 3 + 3) * US);

    let mut kernels_only = Program::default();
    for (name, span) in program.trace.device_spans(None) {
        kernels_only.trace.work(None, name, 0, span);
    }
    assert_eq!(found(&kernels_only), (16, Source::Kernels, None));
}

#[test]
fn a_loop_that_prints_the_result_is_no_step() {
    let mut program = Program::default();
    program.launch("gemm", 30_000);
    for _ in 0..40 {
        program.launch("select", 2);
        program.sync();
    }
    assert!(program.trace.summary().steady.steps.is_none());
}

#[test]
fn any_sequence_that_repeats_is_found() {
    for seed in 0..100 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (count, kinds) = (random.u64(4..20), random.u32(1..12));
        let kernels: Vec<_> = (0..random.usize(1..40))
            .map(|_| format!("k{}", random.u32(..kinds)))
            .collect();
        let program = Program::of(count, None, |program, _| {
            program.now += 100;
            kernels
                .iter()
                .for_each(|name| program.launch(name, random.u64(20..25)));
            program.sync();
        });
        assert_eq!(steps(&program).count as u64, count, "seed {seed}");
    }
}

#[test]
fn work_in_no_order_has_no_steps() {
    for seed in 0..20 {
        let mut random = fastrand::Rng::with_seed(seed);
        let program = Program::of(300, None, |program, _| {
            program.launch(&format!("k{}", random.u32(..6)), 20);
        });
        let steps = program.trace.summary().steady.steps;
        assert_eq!(steps.map(|it| it.count), None, "seed {seed}");
    }
}

#[test]
fn what_repeats_within_a_graph_is_no_step() {
    let one = Program::of(9, None, |program, _| {
        program.submit("hipGraphLaunch", &[("layer", 10); 50])
    });
    assert_eq!(found(&one), (9, Source::GraphLaunch, None));
    let in_pieces = Program::of(9, None, |program, _| {
        program.launch("embed", 10);
        for _ in 0..4 {
            program.submit("hipGraphLaunch", &[("layer", 10); 5]);
        }
        program.sync();
    });
    assert_eq!(found(&in_pieces), (9, Source::Kernels, None));
}

#[test]
fn warm_up_is_set_apart_and_each_slow_step_is_explained() {
    let program = Program::of(20, Some("step"), |program, step| {
        match step {
            0 | 1 => program.work("compile", 50_000),
            7 => program.work("save", 3000),
            _ => {}
        }
        program.launch("gemm", if step == 12 { 3000 } else { 1000 });
        program.sync();
    });
    let steps = steps(&program);
    assert_eq!((steps.count, steps.warm_up, steps.steady), (20, 2, 18));
    assert_eq!((steps.median_ns / US, steps.p99_ns / US), (1013, 4015));
    let slow = steps.slow.iter().map(|step| {
        let first = &step.differences[0];
        (
            step.number,
            first.text.as_str(),
            (first.extra_ns / US + 50) / 100,
        )
    });
    // The wait before the save is to blame for a third of that gap.
    let expected = [
        (8, "idle, as the host is busy in save", 20),
        (13, "in gemm", 20),
    ];
    assert_eq!(slow.collect::<Vec<_>>(), expected);
}

#[test]
fn a_pause_is_no_part_of_a_step() {
    let program = Program::of(5, None, |program, _| {
        program.range("sampled", |program| {
            program.work("load", 500);
            program.launch("gemm", 1000);
            program.sync();
        });
        program.trace.pause((program.now, program.now + 70_000));
        program.now += 70_000;
    });
    let summary = program.trace.summary();
    // The range, the load, the launch, the work, and the latency each way.
    let step = 2 + 502 + 5 + 1000 + 6;
    assert_eq!(summary.steady.steps.unwrap().median_ns, step * US);
    let gpu = &summary.gpus[0];
    assert_eq!(
        (gpu.idle_ns, gpu.paused_ns),
        (4 * (step - 1000) * US, 280_000 * US)
    );
    assert_eq!(
        program.trace.path().summary().unwrap().duration_ns,
        5 * step * US
    );
}

#[test]
fn the_user_may_name_the_step() {
    let mut program = Program::of(6, Some("step"), |program, _| {
        for _ in 0..2 {
            program.work("load micro", 300);
            program.launch("gemm", 100);
        }
    });
    program.trace.step = Some("load*");
    assert_eq!(
        found(&program),
        (12, Source::Range, Some("load micro".into()))
    );
}

#[test]
fn numbered_steps_outlast_the_limit_on_names() {
    let mut program = Program::default();
    for name in 0..9990 {
        program.work(&format!("setup{name}x"), 0);
    }
    for step in 0..1500 {
        program.range(&format!("step {step}"), |program| {
            program.launch("gemm", 50)
        });
    }
    program.trace.is_in_order = true;
    assert_eq!(
        found(&program),
        (1500, Source::Range, Some("step *".into()))
    );
}

#[test]
fn steps_whose_work_the_trace_lacks_are_left_out() {
    let mut program = Program::of(4, None, |program, _| {
        program.range("mark", |_| {});
        program.launch("gemm", 1000);
    });
    (0..6).for_each(|_| program.range("mark", |_| {}));
    program.trace.step = Some("mark");
    let steps = steps(&program);
    assert_eq!((steps.count, steps.median_ns), (4, 1000 * US));
}
