//! Rotation and size limits.

use testbed::Run;

use crate::{TRACE, assert_consecutive, bytes, checked, files, last_line, marks, traced};

#[test]
fn each_file_of_two_processes_opens_alone_and_no_kernel_is_lost() {
    let run = Run::new();
    let line = "$S many=6000 sync & $S many=6000 sync; wait";
    let output = traced(&run, "--rotate 64K", line).succeeds();
    let names = files(&run);
    let [first, .., last, newest] = &names[..] else {
        panic!("{names:?}");
    };
    let named = format!("wrote {first} to {last} and {newest}: ");
    assert!(last_line(&output).contains(&named), "{}", output.stderr);
    assert_eq!((&**first, &**newest), ("out.part0001.pftrace", TRACE));

    let count = |name: &String| checked(run.path(name)).count("slice WHERE name = 'filler()'");
    let kernels: usize = names.iter().map(count).sum();
    assert_eq!(kernels, run.truth().program_kernels().count());

    let contents = names.iter().flat_map(|name| std::fs::read(run.path(name)));
    let joined = checked(run.write("joined", contents.collect::<Vec<_>>().concat()));
    assert_eq!(joined.count("slice WHERE name = 'filler()'"), kernels);
    assert_eq!(joined.count("process WHERE name = 'script'"), 2);
}

#[test]
fn only_the_newest_files_stay_and_none_of_an_earlier_run() {
    let run = Run::new();
    let bystander = run.write("out.part0099.pftrace", "not a trace");
    // About six files, so that several go even if the marks compress better than usual.
    let output = traced(&run, "--rotate 128K --max-files 3", "$S marks=90000").succeeds();
    assert!(last_line(&output).contains("older files are gone"));
    std::fs::remove_file(bystander).unwrap();
    let names = files(&run);
    assert_eq!(names.len(), 3);
    assert!(names.iter().all(|name| bytes(&run, name) <= 128 << 10));
    let all = names
        .iter()
        .flat_map(|name| marks(&run, name).into_values());
    let all: Vec<_> = all.flatten().collect();
    assert_consecutive(&all);
    assert_eq!(all.last(), Some(&89_999));

    traced(&run, "--rotate 128K", "$S marks=10").succeeds();
    assert_eq!(files(&run), [TRACE]);
}

#[test]
fn a_size_limit_keeps_the_oldest_and_counts_the_rest() {
    let run = Run::new();
    let flags = "--size-limit 128K --hip-trace=no --memory-allocation-trace=no";
    let output = traced(&run, flags, "$S marks=30000 kill").output();
    assert!((96 << 10..=128 << 10).contains(&bytes(&run, TRACE)));
    let kept = checked(run.path(TRACE)).count("slice WHERE name GLOB '#*'");
    let lost = format!(" {} lost", 30_000 - kept);
    assert!(last_line(&output).contains(&lost), "{}", output.stderr);
    let (_, own) = marks(&run, TRACE).pop_first().unwrap();
    assert_eq!(own, Vec::from_iter(0..kept as u64));
}

#[test]
fn a_part_that_cannot_be_made_costs_counted_events_and_no_file_of_the_users() {
    let run = Run::new();
    let obstacle = run.write("out.part0002.pftrace", "mine");
    let flags = "--rotate 64K --hip-trace=no --memory-allocation-trace=no";
    let output = traced(&run, flags, "$S marks=15000").succeeds();
    assert!(output.stderr.contains("out.part0002.pftrace: "));
    assert_eq!(std::fs::read(obstacle).unwrap(), b"mine");
    let (_, own) = marks(&run, TRACE).pop_first().unwrap();
    let lost = format!(" {} lost", 15_000 - own.len());
    assert!(last_line(&output).contains(&lost), "{}", output.stderr);
}
