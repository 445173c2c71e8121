//! What the real HIP runtime gives survives the way to JSON and back.

use testbed::{Perfetto, Rocm, Run};

use crate::{ROCFETTO, arrows, convert, slices};

#[test]
fn a_traced_program_looks_the_same_in_json() {
    let program = Rocm::V7_2.compile("examples/hip/pipeline.hip", &[]);
    let run = Run::new();
    let mut command = run.command(ROCFETTO);
    command.args(["run", "-o", "t.pftrace", "--"]).arg(program);
    command.succeeds();
    convert(&run, "t.pftrace", "t.json");
    let said = convert(&run, "t.json", "back.pftrace");
    assert!(!said.contains("warning"), "{said}");

    let [ours, json, back] =
        ["t.pftrace", "t.json", "back.pftrace"].map(|file| Perfetto::load(run.path(file)));
    assert_eq!(
        json.check().count("slice WHERE category = 'kernel'"),
        run.truth().program_kernels().count()
    );
    let times = "SELECT ts || '+' || dur AS line FROM slice";
    assert_eq!(json.lines(times), ours.lines(times));
    assert_eq!(arrows(&json), arrows(&ours));
    assert_eq!(slices(back.check(), "true"), slices(&ours, "true"));
    assert_eq!(arrows(&back), arrows(&ours));
}
