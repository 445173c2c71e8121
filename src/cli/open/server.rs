//! Hands one file to one web page.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use httparse::Request;

/// A client that sends more than these, or is silent for longer, gets no answer.
const MAX_HEAD_BYTES: usize = 32 << 10;
const MAX_HEADERS: usize = 100;
const MAX_SILENCE: Duration = Duration::from_secs(30);

const OK: &str = "200 OK";

pub(super) struct Offer {
    pub(super) file: PathBuf,
    /// The one path that is served.
    pub(super) target: String,
    /// The one origin whose pages may read it.
    pub(super) origin: String,
}

/// Returns when a page of the offer's origin has been sent the whole file.
pub(super) fn serve_until_fetched(listener: TcpListener, offer: Offer) -> io::Result<()> {
    let offer = Arc::new(offer);
    let (fetched, until_fetched) = mpsc::channel();
    thread::Builder::new().spawn(move || {
        for client in listener.incoming().flatten() {
            let (offer, fetched) = (Arc::clone(&offer), fetched.clone());
            // With a thread each, no slow client holds up another. One that fails can try again.
            let _ = thread::Builder::new().spawn(move || {
                if offer.serve(&client).unwrap_or(false) {
                    let _ = fetched.send(());
                }
            });
        }
    })?;
    until_fetched.recv().map_err(io::Error::other)
}

fn header<'a>(request: &Request<'_, 'a>, name: &str) -> Option<&'a [u8]> {
    let mut headers = request.headers.iter();
    let found = headers.find(|header| header.name.eq_ignore_ascii_case(name));
    found.map(|header| header.value)
}

impl Offer {
    /// Answers one request, and says whether the UI now has the file.
    fn serve(&self, mut client: &TcpStream) -> io::Result<bool> {
        client.set_read_timeout(Some(MAX_SILENCE))?;
        let mut head = vec![0; MAX_HEAD_BYTES];
        let mut length = 0;
        while let count @ 1.. = client.read(&mut head[length..])? {
            length += count;
            let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
            let mut request = Request::new(&mut headers);
            let progress = request.parse(&head[..length]).map_err(io::Error::other)?;
            if progress.is_complete() {
                return self.answer(&request, client);
            }
        }
        Ok(false)
    }

    fn status(&self, request: &Request<'_, '_>) -> &'static str {
        // A page whose own name resolves to 127.0.0.1 sends no origin, but it does send that name.
        let host = header(request, "Host").and_then(|host| host.split(|&byte| byte == b':').next());
        let is_local = matches!(host, Some(b"127.0.0.1" | b"localhost"));
        let is_foreign =
            header(request, "Origin").is_some_and(|origin| origin != self.origin.as_bytes());
        match request.method {
            _ if is_foreign || !is_local => "403 Forbidden",
            _ if request.path != Some(&self.target) => "404 Not Found",
            Some("GET" | "HEAD" | "OPTIONS") => OK,
            _ => "405 Method Not Allowed",
        }
    }

    fn answer(&self, request: &Request<'_, '_>, mut client: &TcpStream) -> io::Result<bool> {
        let status = self.status(request);
        let file = File::open(&self.file)?;
        let has_file = status == OK && request.method != Some("OPTIONS");
        let length = if has_file { file.metadata()?.len() } else { 0 };
        let origin = &self.origin;
        let head = format!(
            "HTTP/1.1 {status}\r\n\
             Access-Control-Allow-Origin: {origin}\r\n\
             Access-Control-Allow-Private-Network: true\r\n\
             Cache-Control: no-store\r\n\
             Connection: close\r\n\
             Content-Type: application/octet-stream\r\n\
             Content-Length: {length}\r\n\r\n"
        );
        client.write_all(head.as_bytes())?;
        if !has_file || request.method != Some("GET") {
            return Ok(false);
        }
        io::copy(&mut file.take(length), &mut client)?;
        Ok(header(request, "Origin").is_some())
    }
}
