//! Just enough HTTP to hand one file to one web page.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::FileExt;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

/// A browser opens spare connections and says nothing on them, so one thread is not enough.
const THREADS: usize = 8;
const MAX_HEAD_BYTES: u64 = 16 << 10;
const READ_TIMEOUT: Duration = Duration::from_secs(10);
const WRITE_TIMEOUT: Duration = Duration::from_secs(120);

pub(super) struct Offer {
    pub(super) file: File,
    /// The one path that is served.
    pub(super) target: String,
    /// The one origin whose pages may read it.
    pub(super) origin: String,
}

/// Returns when a page of the offer's origin has been sent the whole file.
pub(super) fn serve_until_fetched(listener: TcpListener, offer: Offer) -> io::Result<()> {
    let (sender, ended) = mpsc::channel();
    let shared = Arc::new((listener, offer));
    for _ in 0..THREADS {
        let (shared, sender) = (shared.clone(), sender.clone());
        thread::Builder::new().spawn(move || sender.send(accept(&shared.0, &shared.1)))?;
    }
    drop(sender);
    ended.recv().map_err(io::Error::other)?
}

fn accept(listener: &TcpListener, offer: &Offer) -> io::Result<()> {
    loop {
        match listener.accept() {
            // A client that fails or leaves can try again.
            Ok((stream, _)) if offer.answer(&stream).unwrap_or(false) => return Ok(()),
            Err(error) if error.kind() != io::ErrorKind::ConnectionAborted => return Err(error),
            _ => {}
        }
    }
}

#[derive(Default)]
struct Request {
    method: String,
    target: String,
    host: String,
    origin: Option<String>,
}

impl Request {
    fn read(stream: &TcpStream) -> io::Result<Self> {
        let mut lines = BufReader::new(stream.take(MAX_HEAD_BYTES)).lines();
        let mut next = || (lines.next()).unwrap_or(Err(io::ErrorKind::UnexpectedEof.into()));
        let first = next()?;
        let mut words = first.split(' ').map(String::from);
        let mut request = Self {
            method: words.next().unwrap_or_default(),
            target: words.next().unwrap_or_default(),
            ..Self::default()
        };
        while let Some((name, value)) = next()?.split_once(':') {
            match name.to_ascii_lowercase().as_str() {
                "host" => request.host = value.trim().into(),
                "origin" => request.origin = Some(value.trim().into()),
                _ => {}
            }
        }
        Ok(request)
    }
}

impl Offer {
    /// Answers one request, and says whether the UI now has the file.
    fn answer(&self, mut stream: &TcpStream) -> io::Result<bool> {
        stream.set_read_timeout(Some(READ_TIMEOUT))?;
        stream.set_write_timeout(Some(WRITE_TIMEOUT))?;
        let request = Request::read(stream)?;
        // A page whose own name resolves to 127.0.0.1 sends no origin, but it does send that name.
        let local = matches!(
            request.host.split(':').next(),
            Some("127.0.0.1" | "localhost")
        );
        let stranger = (request.origin.as_ref()).is_some_and(|origin| *origin != self.origin);
        let (status, length) = match request.method.as_str() {
            _ if stranger || !local => ("403 Forbidden", 0),
            _ if request.target != self.target => ("404 Not Found", 0),
            "GET" | "HEAD" => ("200 OK", self.file.metadata()?.len()),
            "OPTIONS" => ("200 OK", 0),
            _ => ("405 Method Not Allowed", 0),
        };
        let head = format!(
            "HTTP/1.1 {status}\r\n\
             Access-Control-Allow-Origin: {}\r\n\
             Access-Control-Allow-Private-Network: true\r\n\
             Cache-Control: no-store\r\n\
             Connection: close\r\n\
             Content-Type: application/octet-stream\r\n\
             Content-Length: {length}\r\n\r\n",
            self.origin
        );
        stream.write_all(head.as_bytes())?;
        if request.method != "GET" || length == 0 {
            return Ok(false);
        }
        let mut buffer = vec![0; 256 << 10];
        for at in (0..length).step_by(buffer.len()) {
            buffer.truncate((length - at) as usize);
            self.file.read_exact_at(&mut buffer, at)?;
            stream.write_all(&buffer)?;
        }
        Ok(request.origin.is_some())
    }
}
