use super::*;

const MPIRUN: &str = "--allow-run-as-root --oversubscribe --bind-to none -n 4";

fn mpirun() -> PathBuf {
    testbed::require("mpirun", "openmpi-bin")
}

/// Each process's name, and how many kernels it ran.
fn processes(trace: &Perfetto) -> Vec<(String, i64)> {
    let rows = trace.query(
        "SELECT process.name, count(*) AS launches
         FROM slice JOIN thread_track ON thread_track.id = track_id
              JOIN thread USING (utid) JOIN process USING (upid)
         WHERE slice.name = 'hipLaunchKernel' GROUP BY upid ORDER BY process.name",
    );
    let process = |row: &testbed::Row| {
        // A merge adds the host's name.
        let name = row.text("name").split_inclusive(')').next().unwrap();
        (name.into(), row.int("launches"))
    };
    rows.iter().map(process).collect()
}

/// Rank N launches N + 1 kernels.
fn with_job(command: &mut Command) -> &mut Command {
    let script = r#"exec "$0" $((OMPI_COMM_WORLD_RANK + 1))"#;
    command.args(["sh", "-c", script]).arg(program())
}

fn assert_whole_job(run: &Run, file: &str) {
    let trace = Perfetto::load(run.path(file));
    let expected: Vec<_> = (0..4)
        .map(|rank| (format!("launches (rank {rank})"), rank + 1))
        .collect();
    assert_eq!(processes(trace.check()), expected);
    // Perfetto knows the time of day, whatever the order of the processes in the file.
    let unix = trace.query("SELECT to_realtime(max(ts)) / 1000000000 AS seconds FROM slice");
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() as i64;
    assert!((now - 3600..=now).contains(&unix[0].int("seconds")));
    // The descriptor that orders them is no track.
    assert_eq!(
        trace.count(
            "track WHERE name IS NULL AND type NOT GLOB '*thread*' AND type NOT GLOB '*process*'"
        ),
        0
    );
    assert_eq!(trace.count(STEPS), run.truth().program_kernels().count());
}

#[test]
fn ranks_with_one_name_get_a_file_each_and_merge() {
    let run = Run::new();
    let mut job = command(&run, mpirun(), MPIRUN);
    job.env("ROCFETTO_HSA_TARCE", "1");
    job.args([ROCFETTO, "run", "-d", "out", "-o", "t.pftrace", "--"]);
    let output = with_job(&mut job).succeeds();
    assert_eq!(output.stderr.matches("HSA_TARCE").count(), 1, "{output}");

    let parts = [0, 1, 2, 3].map(|rank| format!("out/t.rank{rank}.pftrace"));
    assert_eq!(files(&run), parts);
    command(&run, ROCFETTO, "merge -o all.pftrace")
        .args(parts)
        .succeeds();
    assert_whole_job(&run, "all.pftrace");
}

#[test]
fn ranks_under_one_run_share_its_file() {
    let run = Run::new();
    let mut job = command(&run, ROCFETTO, "run --");
    with_job(job.arg(mpirun()).args(MPIRUN.split(' '))).succeeds();
    assert_eq!(files(&run), [DEFAULT_NAME]);
    assert_whole_job(&run, DEFAULT_NAME);
}

#[test]
fn only_the_chosen_ranks_are_traced() {
    let run = Run::new();
    let mut job = command(&run, mpirun(), MPIRUN);
    job.args([ROCFETTO, "run", "--profile-mpi-ranks", "1-2", "--"]);
    let output = with_job(&mut job).succeeds();
    let expected = [1, 2].map(|rank| format!("rocfetto.rank{rank}.perfetto-trace"));
    assert_eq!(files(&run), expected);
    assert_eq!(said(&output).len(), 2, "{output}");
}

#[test]
fn a_rank_on_another_machine_writes_beside_the_run() {
    let run = Run::new();
    let elsewhere = r#"ROCFETTO_RUN="${ROCFETTO_RUN%%:*}:another-boot:$ROCFETTO_OUTPUT""#;
    let script = format!(r#""$0" 1 && {elsewhere} SLURM_PROCID=8 "$0" 2"#);
    traced_script(&run, "-o %%p.t", &script).succeeds();
    assert_eq!(files(&run), ["%p.rank8.t", "%p.t"]);
    assert_eq!(steps(&run, "%p.rank8.t"), 2);
}
