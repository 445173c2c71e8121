//! Commands, their time limit and their process group.

use std::io::Read;
use std::panic::catch_unwind;
use std::time::Duration;
use testbed::Run;

#[test]
fn a_shell_is_unharmed_by_the_virtual_gpu() {
    let script = "umask 027; echo one > file; (cat file; stat -c %a file) | sort; ls; exit 3";
    let output = Run::new().command("bash").args(["-c", script]).output();
    assert_eq!(
        (output.status.code(), &*output.stdout),
        (Some(3), "640\none\nfile\n")
    );
    assert_eq!(output.stderr, "");
}

#[test]
fn a_timeout_fails_the_test() {
    let run = Run::new();
    let hang = || {
        run.command("sleep")
            .arg("1000")
            .timeout(Duration::ZERO)
            .output()
    };
    let message = catch_unwind(hang)
        .unwrap_err()
        .downcast::<String>()
        .unwrap();
    assert!(message.starts_with("timed out"), "{message}");
}

#[test]
fn dropping_a_child_kills_its_descendants() {
    let run = Run::new();
    // The grandchild holds the pipe's writing end, so the read ends only once it is dead.
    let (mut reader, writer) = std::io::pipe().unwrap();
    let child = run
        .command("bash")
        .args([
            "-c",
            "(echo started; sleep 60; echo survived >&0) <&0 & wait",
        ])
        .configure(|command| command.stdin(writer))
        .spawn();
    child.wait_for_stdout("started");
    drop(child);
    let mut last_words = String::new();
    reader.read_to_string(&mut last_words).unwrap();
    assert_eq!(last_words, "");
}
