use std::path::PathBuf;

use super::*;
use crate::event::category::traced_names;
use crate::writer::retention::plan::Retention;

/// Variables as `NAME=value NAME=value`.
fn lookup(variables: &str) -> impl Fn(&str) -> Option<OsString> {
    move |name| {
        let pairs = variables.split(' ').filter_map(|pair| pair.split_once('='));
        let mut values = pairs.filter(|(own, _)| *own == name);
        values.next().map(|(_, value)| value.into())
    }
}

fn read(variables: &str) -> RunOptions {
    RunOptions::read(lookup(variables)).unwrap_or_else(|refusal| panic!("{refusal}"))
}

fn path(output: &str, variables: &str) -> Result<PathBuf, String> {
    let variables = format!("ROCFETTO_OUTPUT={output} {variables}");
    let options = RunOptions::read(lookup(&variables)).map_err(|refusal| refusal.reason)?;
    let command = ["./bin/solver", "-n", "in/a b"].map(OsString::from);
    Ok(options.output.place(&command, &lookup(&variables))?.path)
}

fn categories(variables: &str) -> String {
    let filter = read(variables).builder().filter;
    let on = traced_names().filter(|name| filter.admits(name));
    on.collect::<Vec<_>>().join(" ")
}

#[test]
fn keys_are_expanded_once() {
    let job = "PMI_RANK=3 PMI_SIZE=8 SLURM_JOB_ID=77";
    let pid = std::process::id();
    for (output, variables, expected) in [
        ("%rank%-%size%-%job%-%nid%", job, "3-8-77-3"),
        ("%r_%s_%j", job, "3_8_77"),
        ("%rank%-%size%-%job%", "", "0-1-0"),
        ("%p.%pid%.%nid%", "", &format!("{pid}.{pid}.{pid}")),
        ("%tag%", "", "solver"),
        ("%argv%", "", "bin_solver_-n_in_a_b"),
        ("%argt%+%args%", "", "solver_-n_in_a_b+-n_in_a_b"),
        (
            "%env{A}%.%q{B}%.%q{B}.t",
            "A=%pid% B=x/y",
            "%pid%.x_y.x_y.t",
        ),
        ("%env{A}%/t", "A=..", "__/t"),
        ("50%.t%%p%", "", "50%.t%p%"),
    ] {
        assert_eq!(path(output, variables), Ok(expected.into()), "{output}");
    }
    let time = path("%launch_time%", "").unwrap().display().to_string();
    assert_eq!(time.replace(char::is_numeric, "0"), "0000-00-00_00.00");
}

#[test]
fn a_bad_path_is_refused_with_its_cause() {
    for (output, cause) in [
        ("%pdi%", "did you mean %pid%?"),
        ("t.%rank.x", "%rank lacks its second %"),
        ("%env{X", "as in %env{NAME}%"),
        ("%env{X}%/t", "needs X, which is not set"),
        ("t.perfetto-trace.gz", "compressed already"),
    ] {
        assert!(path(output, "").unwrap_err().contains(cause), "{output}");
    }
}

#[test]
fn ranks_never_share_a_path() {
    let job = "OMPI_COMM_WORLD_RANK=2 OMPI_COMM_WORLD_SIZE=4";
    let in_folder = |folder| format!("{job} ROCFETTO_OUTPUT_DIRECTORY={folder}");
    for (output, variables, expected) in [
        ("", "", "rocfetto.perfetto-trace"),
        ("", job, "rocfetto.rank2.perfetto-trace"),
        ("out/", job, "out/rocfetto.rank2.perfetto-trace"),
        ("t.json.gz", job, "t.rank2.json.gz"),
        ("%size%.t", job, "4.rank2.t"),
        ("%q{OMPI_COMM_WORLD_RANK}%.t", job, "2.t"),
        ("a.t", &in_folder("%r"), "2/a.t"),
        ("/a.t", &in_folder("%r"), "/a.rank2.t"),
        ("a.t", "PMI_RANK=0 PMI_SIZE=1", "a.t"),
        ("a.t", "PALS_RANKID=0", "a.rank0.t"),
    ] {
        assert_eq!(path(output, variables), Ok(expected.into()), "{output}");
    }
}

#[test]
fn the_innermost_launcher_gives_the_rank() {
    let slurm = "SLURM_JOB_ID=9 SLURM_STEP_ID=0 SLURM_PROCID=1";
    for (variables, rank) in [
        ("", 1),
        ("OMPI_COMM_WORLD_RANK=2", 2),
        ("PMI_RANK=3", 3),
        ("PALS_RANKID=4", 4),
        ("FLUX_TASK_RANK=5", 5),
        ("RANK=6 WORLD_SIZE=8 TORCHELASTIC_RUN_ID=x PMI_RANK=1", 6),
        ("RANK=0 WORLD_SIZE=2 OMPI_COMM_WORLD_RANK=7", 7),
        ("RANK=6 WORLD_SIZE=8 PMI_RANK=1 PMI_SIZE=2", 6),
        ("RANK=0 WORLD_SIZE=2 PMI_RANK=7 PMI_SIZE=8", 7),
        ("RANK=captain WORLD_SIZE=2", 1),
        ("RANK=3", 1),
        ("ROCFETTO_MPI_WORLD_RANK_VARIABLE=MINE MINE=8", 8),
    ] {
        let options = read(&format!("{variables} {slurm}"));
        assert_eq!(options.output.rank(), rank, "{variables}");
    }
    let batch_script = read("SLURM_JOB_ID=9 SLURM_PROCID=0 SLURM_NTASKS=4");
    assert_eq!(batch_script.output.job, None);
}

#[test]
fn the_lowest_chosen_rank_gives_the_warnings() {
    let roles = [0, 2, 3, 8].map(|rank| {
        let output = read(&format!("ROCFETTO_PROFILE_MPI_RANKS=8,2-3 PMI_RANK={rank}")).output;
        (output.traces_this_rank(), output.is_first_traced_rank())
    });
    assert_eq!(
        roles,
        [(false, false), (true, true), (true, false), (true, false)]
    );
}

#[test]
fn shipped_configs_say_what_their_names_do() {
    let config = |name| format!("ROCFETTO_CONFIG={name}");
    assert_eq!(categories(&config("default")), categories(""));
    assert_eq!(categories(&config("flight-recorder")), categories(""));
    assert_eq!(categories(&config("kernels-only")), "kernel_dispatch");
    assert_eq!(
        categories(&config("everything")),
        traced_names().collect::<Vec<_>>().join(" ")
    );
    let retention = |name| read(&config(name)).builder().plan.retention;
    assert_eq!(retention("default"), Retention::Everything);
    assert_eq!(retention("flight-recorder"), Retention::Newest(67_108_864));
    let mistyped = RunOptions::read(lookup(&config("kernels_only"))).unwrap_err();
    assert!(mistyped.reason.ends_with("did you mean kernels-only?"));
}

#[test]
fn options_beat_the_config_which_beats_omnitrace() {
    let config = "ROCFETTO_CONFIG=kernels-only OMNITRACE_ROCTRACER_HSA_API=on";
    assert_eq!(categories(config), "kernel_dispatch");
    let flags = "ROCFETTO_HIP_TRACE=1 ROCFETTO_KERNEL_TRACE=0";
    assert_eq!(categories(&format!("{config} {flags}")), "hip_api");
}

#[test]
fn omnitrace_variables_work() {
    let variables = "OMNITRACE_ROCTRACER_HIP_API=OFF ROCPROFSYS_ROCTRACER_HSA_API=true \
        OMNITRACE_ROCTRACER_HIP_ACTIVITY=0 OMNITRACE_ROCTRACER_DISCARD_BARRIERS=no \
        OMNITRACE_USE_ROCTRACER_CLOCK_SKEW=off OMNITRACE_USE_ROCTX=perhaps \
        OMNITRACE_ROCTRACER_HSA_API_TYPES=hsa_init,hsa_shut_down";
    assert_eq!(
        categories(variables),
        "hsa_api marker_api barrier memory_allocation scratch_memory submission thread_state"
    );
    let options = read(variables);
    assert!(!options.content.correct_skew);
    let traces = |name| options.content.traces_function(name, true);
    assert!(traces("hsa_init") && traces("hipFree") && !traces("hsa_queue_create"));
    assert_eq!(
        options.warnings,
        ["OMNITRACE_USE_ROCTX=perhaps is ignored: expected yes or no"]
    );
    let has_stacks = |variables| read(variables).content.categories.admits("call_stack");
    assert!(has_stacks("OMNITRACE_ROCTRACER_HIP_API_BACKTRACE=ON") && !has_stacks(variables));
}

#[test]
fn a_part_of_hsa_can_be_chosen() {
    let traced = |variables| {
        let content = read(variables).content;
        assert!(content.categories.admits("hsa_api"));
        ["hsa_init", "hsa_amd_memory_fill", "hsa_ext_image_create"]
            .map(|name| content.traces_function(name, true))
    };
    assert_eq!(traced("ROCFETTO_HSA_AMD_TRACE=1"), [false, true, false]);
    assert_eq!(
        traced("ROCFETTO_SYS_TRACE=1 ROCFETTO_HSA_CORE_TRACE=0"),
        [false, true, true]
    );
}

#[test]
fn a_stranger_is_offered_the_nearest_name() {
    let names = "PATH ROCFETTO_OUTPUT ROCFETTO_RUN ROCFETTO_BLESS ROCFETTO_BUILD_X ROCFETTO_TEST_X \
        ROCFETTO_OUPTUT ROCFETTO_OUTPUT_DIR ROCFETTO_OUTPUT_FILE rocfetto_stats ROCFETTO_COLOUR";
    assert_eq!(
        unknown_variables::warnings(names.split(' ').map(String::from)),
        [
            "ROCFETTO_OUPTUT has no effect; did you mean ROCFETTO_OUTPUT?",
            "ROCFETTO_OUTPUT_DIR has no effect; did you mean ROCFETTO_OUTPUT_DIRECTORY?",
            "ROCFETTO_OUTPUT_FILE has no effect; did you mean ROCFETTO_OUTPUT?",
            "rocfetto_stats has no effect; did you mean ROCFETTO_STATS?",
            "ROCFETTO_COLOUR has no effect; see `rocfetto run --help`",
        ]
    );
}

#[test]
fn the_manual_has_every_flag() {
    let manual = include_str!("../../../docs/options.md");
    let words: Vec<_> = (manual.split(|c: char| !c.is_alphanumeric() && c != '-')).collect();
    let missing: Vec<_> = (settings().map(|setting| format!("--{}", setting.flag)))
        .filter(|flag| !words.contains(&flag.as_str()))
        .collect();
    assert!(missing.is_empty(), "docs/options.md lacks {missing:?}");
}
