//! Hands one file to one web page.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;

use tiny_http::{Header, Method, Request, Response, Server};

pub(super) struct Offer {
    pub(super) file: PathBuf,
    /// The one path that is served.
    pub(super) target: String,
    /// The one origin whose pages may read it.
    pub(super) origin: String,
}

/// Returns when a page of the offer's origin has been sent the whole file.
pub(super) fn serve_until_fetched(listener: TcpListener, offer: Offer) -> io::Result<()> {
    let server = Server::from_listener(listener, None).map_err(io::Error::other)?;
    let shared = Arc::new((server, offer, AtomicBool::new(false)));
    let (server, _, is_fetched) = &*shared;
    loop {
        let request = match server.recv() {
            Ok(request) => request,
            Err(_) if is_fetched.load(SeqCst) => return Ok(()),
            Err(error) => return Err(error),
        };
        let shared = Arc::clone(&shared);
        thread::Builder::new().spawn(move || {
            let (server, offer, is_fetched) = &*shared;
            // A client that fails or leaves can try again.
            if offer.answer(request).unwrap_or(false) {
                is_fetched.store(true, SeqCst);
                server.unblock();
            }
        })?;
    }
}

fn header<'a>(request: &'a Request, name: &'static str) -> Option<&'a str> {
    let found = request
        .headers()
        .iter()
        .find(|header| header.field.equiv(name));
    found.map(|header| header.value.as_str())
}

impl Offer {
    fn status(&self, request: &Request) -> u16 {
        // A page whose own name resolves to 127.0.0.1 sends no origin, but it does send that name.
        let host = header(request, "Host").and_then(|host| host.split(':').next());
        let is_local = matches!(host, Some("127.0.0.1" | "localhost"));
        let is_foreign = header(request, "Origin").is_some_and(|origin| origin != self.origin);
        match request.method() {
            _ if is_foreign || !is_local => 403,
            _ if request.url() != self.target => 404,
            Method::Get | Method::Head | Method::Options => 200,
            _ => 405,
        }
    }

    /// Answers one request, and says whether the UI now has the file.
    fn answer(&self, request: Request) -> io::Result<bool> {
        let status = self.status(&request);
        let method = request.method().clone();
        let is_from_ui = header(&request, "Origin").is_some();
        let file = File::open(&self.file)?;
        let has_file = status == 200 && method != Method::Options;
        let length = if has_file { file.metadata()?.len() } else { 0 };
        let headers = [
            ("Access-Control-Allow-Origin", self.origin.as_str()),
            ("Access-Control-Allow-Private-Network", "true"),
            ("Cache-Control", "no-store"),
            ("Content-Type", "application/octet-stream"),
        ];
        let headers = headers
            .iter()
            .flat_map(|&(name, value)| Header::from_bytes(name, value))
            .collect();
        let response = Response::new(
            status.into(),
            headers,
            file.take(length),
            Some(length as usize),
            None,
        )
        // With a length in place of chunks, the UI can show its progress.
        .with_chunked_threshold(usize::MAX);
        // `Request::respond` would not tell us that the client left halfway.
        let version = request.http_version().clone();
        let mut out = request.into_writer();
        response.raw_print(&mut out, version, &[], method == Method::Head, None)?;
        out.flush()?;
        Ok(has_file && method == Method::Get && is_from_ui)
    }
}
