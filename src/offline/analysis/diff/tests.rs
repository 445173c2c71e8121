use super::*;
use crate::offline::analysis::testing::Program;

fn diff(before: &Program, after: &Program) -> Diff {
    Diff::new([before.trace.summary(), after.trace.summary()], None).unwrap()
}

fn changed(diff: &Diff) -> Vec<(&str, Verdict)> {
    let changes = diff.changes().filter(|it| it.verdict != Verdict::Same);
    changes.map(|it| (it.name.as_str(), it.verdict)).collect()
}

/// Each kernel's time varies by up to a tenth.
fn noisy(seed: u64, gemm: u64) -> Program {
    let mut random = fastrand::Rng::with_seed(seed);
    Program::of(random.u64(20..60), Some("step"), |program, _| {
        for (name, time) in [("gemm", gemm), ("softmax", 2000)] {
            program.launch(name, time + random.u64(..time / 10));
        }
    })
}

#[test]
fn noise_is_no_change_and_a_slower_kernel_is() {
    for seed in 0..100 {
        let before = noisy(seed, 5000);
        assert_eq!(
            changed(&diff(&before, &noisy(seed + 100, 5000))),
            [],
            "seed {seed}"
        );
        let slower = diff(&before, &noisy(seed + 100, 6000));
        let expected = ["Step", "Compute", "gemm"].map(|name| (name, Verdict::Slower));
        assert_eq!(changed(&slower), expected, "seed {seed}");
        // 1,050 µs on average, of 7,350.
        assert!((11.0..18.0).contains(&slower.step.percent()), "seed {seed}");
    }
}

#[test]
fn two_tools_names_for_one_thing_are_one() {
    let ours = Program::of(5, Some("step"), |program, _| {
        program.launch("_Z5scaleIfEvPT_.kd", 1000);
        program.submit("hipMemcpyAsync", &[("CopyHostToDevice", 200)]);
    });
    let theirs = Program::of(9, None, |program, step| {
        program.range(&format!("ProfilerStep#{step}"), |program| {
            program.slice("cpu_op", "aten::mul", |it| {
                it.launch("void scale<float>(float*)", 1000)
            });
            program.submit("hipMemcpyAsync", &[("Memcpy HtoD (Host -> Device)", 200)]);
        });
    });
    let diff = diff(&ours, &theirs);
    assert_eq!(changed(&diff), []);
    assert_eq!(
        diff.notes,
        ["only one file has operators, so they are not compared"]
    );
}

#[test]
fn what_comes_in_most_steps_appears_however_short_it_is() {
    let job = |casts_in: fn(u64) -> bool| {
        Program::of(10, Some("step"), |program, step| {
            program.launch("gemm", 5000);
            if casts_in(step) {
                (0..8).for_each(|_| program.launch("cast", 1));
            }
        })
    };
    let plain = job(|_| false);
    assert_eq!(
        changed(&diff(&plain, &job(|_| true))),
        [("cast", Verdict::Appeared)]
    );
    assert_eq!(
        changed(&diff(&job(|_| true), &plain)),
        [("cast", Verdict::Went)]
    );
    assert_eq!(changed(&diff(&plain, &job(|step| step == 4))), []);
}
