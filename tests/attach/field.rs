//! Long series, and a real server. `cargo xtask field` runs these.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use testbed::{Llama, PROGRAM_KERNELS, Perfetto, Rocm, Run, TRACE};

use crate::harmless::attach_at_random_moments;
use crate::record;

#[test]
#[ignore = "takes a minute; run `cargo xtask field`"]
fn two_hundred_attaches_on_7_2() {
    attach_at_random_moments(Rocm::V7_2, "graphs", 200);
}

#[test]
#[ignore = "takes a minute; run `cargo xtask field`"]
fn two_hundred_attaches_on_6_4() {
    attach_at_random_moments(Rocm::V6_4, "plain", 150);
    attach_at_random_moments(Rocm::V6_4, "graphs", 50);
}

/// The answer, with its head. `None` while the server does not listen.
fn ask(port: u16, request: &str, body: &str) -> Option<String> {
    let mut server = TcpStream::connect(("127.0.0.1", port)).ok()?;
    let head = format!(
        "Host: localhost\r\nConnection: close\r\nContent-Length: {}",
        body.len()
    );
    write!(server, "{request} HTTP/1.1\r\n{head}\r\n\r\n{body}").ok()?;
    let mut answer = Vec::new();
    server.read_to_end(&mut answer).ok()?;
    Some(String::from_utf8_lossy(&answer).into())
}

#[test]
#[ignore = "fetches 480 MB; run `cargo xtask field`"]
fn a_running_llama_server_shows_every_kernel_of_a_request() {
    let llama = Llama::server(2);
    let port = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port();
    let run = Run::new();
    let server = (run.command(&llama.words[0]).args(&llama.words[1..]))
        .args(["--host", "127.0.0.1", "--port", &port.to_string()])
        .current_dir(&llama.folder)
        .spawn();
    let is_up = || ask(port, "GET /health", "").is_some_and(|it| it.contains("200 OK"));
    server.wait_until("the model to load", is_up);
    let complete = || {
        let body = r#"{"prompt": [5, 6, 7], "n_predict": 16, "temperature": 0, "ignore_eos": true,
            "cache_prompt": false, "return_tokens": true}"#;
        let answer = ask(port, "POST /completion", body).unwrap();
        let (_, json) = answer.split_once("\r\n\r\n").unwrap();
        let tokens = serde_json::from_str::<serde_json::Value>(json).unwrap()["tokens"].clone();
        assert_eq!(tokens.as_array().map(Vec::len), Some(16), "{answer}");
        tokens
    };
    let untraced = complete();
    for _ in 0..2 {
        let before = run.truth().program_kernels().count();
        let (_, output) = record(&run, server.pid(), &["-o", TRACE], || {
            assert_eq!(complete(), untraced)
        });
        output.assert_says(" 0 lost\n");
        let ran = run.truth().program_kernels().count() - before;
        let trace = Perfetto::load(run.path(TRACE));
        assert!(ran > 100);
        assert_eq!(trace.check().count(PROGRAM_KERNELS), ran, "{output}");
        assert_eq!(complete(), untraced);
    }
    server.signal(libc::SIGINT);
    assert!(server.wait().status.success());
}
