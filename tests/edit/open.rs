use std::fs::{self, Permissions};
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::thread;
use std::time::{Duration, Instant};

use testbed::{Perfetto, Run, run_tool};

use crate::{ROCFETTO, record, refusal, rocfetto};

const UI: &str = "http://127.0.0.1:1";

/// What follows `start`, up to the next white space.
fn word_after<'a>(text: &'a str, start: &str) -> &'a str {
    let (_, rest) = text.split_once(start).unwrap();
    rest.split_whitespace().next().unwrap()
}

#[test]
fn only_that_file_is_served_and_only_to_the_ui() {
    let run = Run::new();
    let content = "0123456789".repeat(60_000);
    run.write("träce#1", &content);
    run.write("secret", "secret");
    let server = rocfetto(
        &run,
        &format!("open träce#1 --no-browser --port 0 --ui {UI}"),
    )
    .spawn();
    let printed = server.wait_for_stdout("Ctrl-C");
    assert!(printed.contains(run.path("träce#1").to_str().unwrap()));
    let address = word_after(&printed, "ssh -N -L 9001:");
    let target = word_after(&printed, &format!("{UI}/#!/?url=http://127.0.0.1:9001"));
    let folder = target.strip_suffix("/tr_ce_1").unwrap();

    let ask = |request: &str, headers: &str| {
        let mut stream = TcpStream::connect(address).unwrap();
        let request = format!("{request} HTTP/1.1\r\nConnection: close\r\n{headers}\r\n\r\n");
        stream.write_all(request.as_bytes()).unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        let (head, body) = response.split_once("\r\n\r\n").unwrap();
        assert_eq!(word_after(head, "Access-Control-Allow-Origin:"), UI);
        (word_after(head, "HTTP/1.1").to_owned(), body.to_owned())
    };
    let _slow_clients = [(); 16].map(|()| {
        let mut stream = TcpStream::connect(address).unwrap();
        stream.write_all(b"GET /").unwrap();
        stream
    });
    let (get, host) = (format!("GET {target}"), "Host: 127.0.0.1:9001");
    let from_ui = &*format!("{host}\r\norigin: {UI}");
    for (request, headers, status) in [
        ("POST /status", from_ui, "404"),
        ("GET /tr_ce_1", from_ui, "404"),
        (&format!("GET {folder}/secret"), from_ui, "404"),
        (&format!("{get}/../secret"), from_ui, "404"),
        (&get, &format!("{host}\r\nOrigin: {UI}2"), "403"),
        (&get, "Host: rebound.example:9001", "403"),
        (&format!("PUT {target}"), from_ui, "405"),
        (&format!("OPTIONS {target}"), from_ui, "200"),
        (&format!("HEAD {target}"), from_ui, "200"),
    ] {
        let expected = (status.into(), String::new());
        assert_eq!(ask(request, headers), expected, "{request} {headers}");
    }
    // A download by hand does not end the wait for the UI.
    for headers in [host, from_ui] {
        assert!(ask(&get, headers) == ("200".into(), content.clone()));
    }
    assert!(server.wait().status.success());
}

#[test]
fn what_cannot_be_served_is_refused() {
    let run = Run::new();
    run.write("trace", "x");
    run.write("empty", "");
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port();
    for (file, cause) in [
        ("trace", &*format!("port {port} is taken")),
        ("absent", "cannot open absent"),
        ("empty", "it is empty"),
        (".", "not a regular file"),
    ] {
        let complaint = refusal(&run, &format!("open {file} --no-browser --port {port}"));
        assert!(complaint.contains(cause), "{complaint}");
    }
}

/// Both parts need port 9001, so they are one test.
#[test]
fn the_browser_is_started_and_the_ui_loads_the_trace() {
    let run = Run::new();
    record(&run, "my trace", 0, 1000);
    let patience = Instant::now() + Duration::from_secs(120);
    while TcpListener::bind("127.0.0.1:9001").is_err() {
        assert!(Instant::now() < patience, "this test needs port 9001");
        thread::sleep(Duration::from_millis(200));
    }

    let mut script = Perfetto::script("perfetto-open.js");
    let slices = run_tool(script.arg(ROCFETTO).arg(run.path("my trace")));
    assert_eq!(slices.trim(), "9");

    let browser = run.write("browser", "#!/bin/sh\necho \"$1\" > part && mv part link\n");
    fs::set_permissions(&browser, Permissions::from_mode(0o755)).unwrap();
    let mut open = rocfetto(&run, &format!("open --ui {UI}"));
    let server = open.arg("my trace").env("BROWSER", browser).spawn();
    server.wait_until("the browser", || run.path("link").exists());
    let link = fs::read_to_string(run.path("link")).unwrap();
    assert!(
        link.starts_with(UI) && server.stdout().contains(&link),
        "{link}"
    );
}
