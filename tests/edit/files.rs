use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use rocfetto::dump::{Detail, Dump};
use rocfetto::{Timestamp, Tracer};
use testbed::{Perfetto, Run};

use crate::{ROCFETTO, record, refusal, rocfetto};

fn shell(run: &Run, script: &str) -> testbed::Output {
    let mut command = run.command_without_gpu("sh");
    command.args(["-c", script, ROCFETTO]).output()
}

#[test]
fn ranks_are_merged_and_one_step_of_one_is_cut_out() {
    let run = Run::new();
    record(&run, "a", 0, 1000);
    record(&run, "b", 1, 5000);
    let merged = rocfetto(&run, "merge a b -o both").succeeds();
    assert_eq!(
        merged.stderr,
        "rocfetto: wrote both: 2 processes on 1 host\n"
    );
    let cut = rocfetto(
        &run,
        "cut both -o part --rank 1 --range step --occurrence 2",
    )
    .succeeds();
    let counts = "2 host slices, 1 kernel, 0 copies, 0 lost";
    assert_eq!(cut.stderr, format!("rocfetto: wrote part: {counts}\n"));

    let part = Perfetto::load(run.path("part"));
    assert_eq!(part.check().count("slice"), 3);
    let arrow = part.row(
        "SELECT l.ts AS launch, k.ts AS kernel
         FROM flow JOIN slice l ON l.id = slice_out JOIN slice k ON k.id = slice_in",
    );
    assert_eq!((arrow.int("launch"), arrow.int("kernel")), (5110, 5230));
    assert_eq!(part.count("process WHERE name GLOB 'app*rank 1*'"), 1);
}

#[test]
fn a_dump_is_its_own_golden_file() {
    let run = Run::new();
    record(&run, "early", 0, 1000);
    record(&run, "late", 0, 9000);
    record(&run, "other", 1, 1000);
    let golden = run.write("golden", rocfetto(&run, "dump early").succeeds().stdout);
    assert_eq!(
        rocfetto(&run, "dump late --diff golden").succeeds().stdout,
        ""
    );
    let dump = Dump::from_file(run.path("late"), Detail::Full).unwrap();
    assert_eq!(dump.diff(&fs::read_to_string(golden).unwrap()), None);

    let differs = rocfetto(&run, "dump other --diff golden").output();
    assert_eq!(differs.status.code(), Some(1));
    assert!(differs.stdout.contains("\n+process 1 "), "{differs}");
    let brief = rocfetto(&run, "dump --no-times late").succeeds().stdout;
    assert!(brief.contains("\n      hip_api launch -> #3\n"), "{brief}");
}

#[test]
fn pipes_work_on_both_sides() {
    let run = Run::new();
    record(&run, "a", 0, 1000);
    let script = r#"cat a | "$0" cut /dev/stdin --end 50ns -o /dev/stdout | "$0" dump /dev/stdin"#;
    let output = shell(&run, script);
    assert!(
        output.stdout.ends_with("report host_slices=2\n"),
        "{output}"
    );
}

#[test]
fn an_output_may_be_a_file_with_no_name() {
    let run = Run::new();
    record(&run, "a", 0, 1000);
    let script = r#"exec 3> gone; rm gone; "$0" merge a -o /dev/fd/3 && "$0" dump /dev/fd/3"#;
    let output = shell(&run, script);
    assert!(output.stdout.contains("kernels=3"), "{output}");
}

#[test]
fn the_critical_path_of_a_pipe_is_that_of_the_file() {
    let run = Run::new();
    record(&run, "a", 0, 1000);
    let of_file = rocfetto(&run, "critical-path a -o of-file").succeeds();
    let of_pipe = shell(&run, r#"cat a | "$0" critical-path /dev/stdin -o of-pipe"#);
    assert_eq!((&of_pipe.stdout, &*of_pipe.stderr), (&of_file.stdout, ""));
    let dump = |name| Dump::from_file(run.path(name), Detail::Full).unwrap();
    assert_eq!(dump("of-pipe"), dump("of-file"));
    assert!(dump("of-pipe").to_string().contains("Critical path"));
}

#[test]
fn a_message_that_cannot_be_written_leaves_the_status_alone() {
    let run = Run::new();
    record(&run, "a", 0, 1000);
    for (arguments, status) in [
        ("merge a -o b", 0),
        ("cut a --rank 0 -o b", 0),
        ("convert a -o b", 0),
        ("dump absent", 1),
    ] {
        let output = shell(&run, &format!(r#""$0" {arguments} 2> /dev/full"#));
        assert_eq!(output.status.code(), Some(status), "{arguments}");
    }
}

#[test]
fn an_empty_variable_names_no_spool_folder() {
    let run = Run::new();
    record(&run, "a", 0, 1000);
    let mut recover = rocfetto(&run, "recover a");
    let output = recover.env("ROCFETTO_SPOOL_DIR", "").succeeds();
    assert!(output.stderr.contains("nothing to recover"), "{output}");
}

#[test]
fn the_format_follows_from_the_content() {
    let run = Run::new();
    record(&run, "ours", 0, 1000);
    let call = |name: &str, start: u32| {
        format!(r#"{{"ph":"X","cat":"c","name":"{name}","pid":1,"tid":1,"ts":{start},"dur":1}}"#)
    };
    run.write("json", format!("\n[{},{}]", call("f", 1), call("g", 5)));
    assert!(shell(&run, "gzip -k json ours").status.success());
    for name in ["json", "ours"] {
        let dump = |file: &str| rocfetto(&run, &format!("dump {file}")).succeeds().stdout;
        assert_eq!(dump(name), dump(&format!("{name}.gz")));
    }
    rocfetto(&run, "merge json json.gz -o both").succeeds();
    rocfetto(&run, "cut both --start 2us -o part").succeeds();
    let text = rocfetto(&run, "dump part").succeeds().stdout;
    assert_eq!(text.matches("0..1000 c g\n").count(), 2, "{text}");
    assert!(!text.contains(" c f"), "{text}");
}

#[test]
fn a_cut_off_input_gets_one_warning() {
    let run = Run::new();
    record(&run, "a", 0, 1000);
    let whole = fs::read(run.path("a")).unwrap();
    run.write("torn", [&whole, &whole[26..40]].concat());
    let output = rocfetto(&run, "cut torn -o part --start 0%").succeeds();
    assert_eq!(output.stderr.matches("torn is cut off").count(), 1);
    assert!(output.stderr.contains("3 kernels"), "{output}");
}

#[test]
fn a_failure_names_its_cause_and_leaves_every_file_as_it_was() {
    let run = Run::new();
    record(&run, "a", 0, 1000);
    run.write("old", "precious");
    run.write("empty", "");
    symlink("a", run.path("link")).unwrap();
    let files = || {
        let paths = fs::read_dir(run.folder())
            .unwrap()
            .map(|it| it.unwrap().path());
        let mut files: Vec<_> = paths.map(|it| (fs::read(&it).unwrap(), it)).collect();
        files.sort();
        files
    };
    let before = files();
    for (arguments, cause) in [
        ("merge a -o link", "link is also an input"),
        ("merge a absent -o old", "cannot open absent"),
        ("merge a empty -o old", "empty: the file is empty"),
        ("merge a old -o new", "old: not a Perfetto trace"),
        (
            "merge a -o no/folder",
            "cannot write no/folder: No such file",
        ),
        ("merge a -o .", "cannot write .: Is a directory"),
        (
            "merge a -o /dev/full",
            "cannot write /dev/full: No space left",
        ),
        ("merge a -o a.json", "`rocfetto convert` makes JSON"),
        ("cut a --rank 0 -o a.JSON", "`rocfetto convert` makes JSON"),
        ("critical-path a -o a.json", "`rocfetto convert` makes JSON"),
        ("snapshot a -o a.json", "`rocfetto convert` makes JSON"),
        ("merge a -o a.gz", "compressed already"),
        ("convert a -o a.GZ", "compressed already"),
        ("cut a -o old", "required arguments"),
        ("cut a -o old --range stop", r#"the trace has "step""#),
        ("cut a -o old --start 5h", "nothing happens in that part"),
        ("cut a -o old --start soon", "expected a time such as"),
        ("cut a -o old --rank 0 --occurrence 2", "--range"),
        (
            "cut a -o old --end 1s --occurrence 2",
            "cannot be used with",
        ),
        ("dump a --diff absent", "cannot read absent"),
        ("dump .", "Is a directory"),
    ] {
        let complaint = refusal(&run, arguments);
        assert!(complaint.contains(cause), "{arguments}: {complaint}");
    }
    assert!(files() == before);
}

#[test]
fn an_output_follows_the_umask_and_symbolic_links() {
    let run = Run::new();
    record(&run, "a", 0, 1000);
    run.write("target", "old");
    fs::set_permissions(run.path("target"), fs::Permissions::from_mode(0o664)).unwrap();
    symlink("target", run.path("link")).unwrap();
    symlink("later", run.path("dangling")).unwrap();
    let output = shell(
        &run,
        r#"umask 027; for name in new link dangling; do "$0" merge a -o $name || exit; done"#,
    );
    assert!(output.status.success(), "{output}");
    let mode = |name| fs::metadata(run.path(name)).unwrap().permissions().mode() & 0o777;
    assert_eq!((mode("new"), mode("target")), (0o640, 0o664));
    for (link, target) in [("link", "target"), ("dangling", "later")] {
        assert!(run.path(link).is_symlink());
        Dump::from_file(run.path(target), Detail::Full).unwrap();
    }
}

#[test]
fn the_parts_of_a_rotated_run_are_one_process_and_a_part_given_twice_is_not() {
    const STEPS: u64 = 40_000;
    let run = Run::new();
    let builder = Tracer::builder().file(run.path("job.pftrace"));
    let builder = builder.compress(false).rotate(64 << 10, None);
    let tracer = builder.build().unwrap();
    let markers = tracer.category("marker_api");
    for step in 0..STEPS {
        let at = |offset| Timestamp::from_nanos(1000 + 100 * step + offset);
        markers.slice("step").record(at(0)..at(90));
        if step % 5000 == 0 {
            tracer.flush().unwrap();
        }
    }
    tracer.finish().unwrap();
    assert!(run.path("job.part0002.pftrace").exists());

    let merged = shell(&run, "gzip job.part0001.* && $0 merge job*.pftrace* -o all");
    assert_eq!(merged.stderr, "rocfetto: wrote all: 1 process on 1 host\n");
    let all = Perfetto::load(run.path("all"));
    assert_eq!(all.count("slice WHERE name = 'step'") as u64, STEPS);
    let twice = rocfetto(&run, "merge job.pftrace job.pftrace -o twice").succeeds();
    assert!(twice.stderr.contains("2 processes"), "{twice}");
}
