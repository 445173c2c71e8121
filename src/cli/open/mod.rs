mod server;

use std::fs::{self, File};
use std::io::{self, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::{env, thread};

use anyhow::{Context, bail, ensure};

use self::server::Offer;
use super::input;
use crate::offline::formats::Unpacked;
use crate::perfetto::chunk::random;
use crate::sys;

const HOSTED_UI: &str = "https://ui.perfetto.dev";
/// The only local port that the hosted UI's security policy lets it read.
const UI_PORT: u16 = 9001;

/// Show a trace in Perfetto's UI
///
/// Serves this one file on 127.0.0.1, opens the browser, and ends once the UI has fetched the file.
/// Nothing is uploaded: the UI runs in the browser. For a browser on another machine, it prints
/// the ssh command that forwards the port.
#[derive(clap::Args)]
pub(super) struct Args {
    /// A trace in any format that Perfetto or rocfetto reads
    ///
    /// What only rocfetto reads, such as rocprofv3's database or CSV, is converted first.
    file: PathBuf,

    /// Only print the link. Otherwise $BROWSER or xdg-open opens it
    #[arg(long)]
    no_browser: bool,

    /// The address of the UI, if you host your own
    #[arg(long, value_name = "URL", default_value = HOSTED_UI, value_parser = Ui::parse)]
    ui: Ui,

    /// The port to listen on; 0 picks a free one
    ///
    /// Perfetto's UI reads only from port 9001 of the browser's machine, so any other port needs
    /// the ssh tunnel.
    #[arg(long, default_value_t = UI_PORT)]
    port: u16,
}

#[derive(Clone, Debug, PartialEq)]
struct Ui {
    /// As a browser would send it.
    origin: String,
    path: String,
}

impl Ui {
    fn parse(url: &str) -> Result<Self, String> {
        let expected = || format!("expected an address such as {HOSTED_UI}");
        let (scheme, rest) = url.split_once("://").ok_or_else(expected)?;
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        let default_port = match scheme {
            "http" => ":80",
            "https" => ":443",
            _ => return Err(expected()),
        };
        let plain = |byte: u8| byte.is_ascii_graphic() && !b"#?@".contains(&byte);
        if authority.is_empty() || !rest.bytes().all(plain) {
            return Err(expected());
        }
        let authority = authority.strip_suffix(default_port).unwrap_or(authority);
        Ok(Self {
            origin: format!("{scheme}://{}", authority.to_ascii_lowercase()),
            path: path.into(),
        })
    }
}

pub(super) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let path = check(&args.file).with_context(|| format!("cannot open {}", args.file.display()))?;
    let converted = convert_for_ui(&args.file)?;
    // The copy has no name, so that Ctrl-C leaves nothing behind.
    let (file, by_hand) = match &converted {
        Some(copy) => (
            format!("/proc/self/fd/{}", copy.as_raw_fd()).into(),
            "what `rocfetto convert` makes of ",
        ),
        None => (path.clone(), ""),
    };
    let listener = listen(args.port, &format!("{by_hand}{}", path.display()))?;
    let port = listener.local_addr()?.port();
    let target = secret_target(&path);
    let Ui { origin, path: page } = args.ui;
    let link = format!("{origin}/{page}#!/?url=http://127.0.0.1:{UI_PORT}{target}");

    let tunnel = format!("ssh -N -L {UI_PORT}:127.0.0.1:{port} {}", ssh_destination());
    let when = match port {
        UI_PORT => "If the browser is on another machine, first run this there",
        _ => "First run this on the browser's machine",
    };
    writeln!(
        io::stdout(),
        "Open the trace at:\n    {link}\n{when}:\n    {tunnel}\n\
         If the browser asks to reach local services, allow it. Or drag {by_hand}this file into the UI:\n    \
         {}\nWaiting for the UI to fetch it; Ctrl-C stops.",
        path.display()
    )?;
    if !args.no_browser && port == UI_PORT {
        start_browser(&link);
    }
    let offer = Offer {
        file,
        target,
        origin,
    };
    server::serve_until_fetched(listener, offer)?;
    writeln!(io::stdout(), "The UI has the trace.")?;
    Ok(ExitCode::SUCCESS)
}

/// Gives the absolute path of a file that can be served.
fn check(path: &Path) -> anyhow::Result<PathBuf> {
    let metadata = fs::metadata(path)?;
    ensure!(metadata.is_file(), "it is not a regular file");
    ensure!(metadata.len() > 0, "it is empty");
    File::open(path)?;
    Ok(std::path::absolute(path)?)
}

/// `None` if the UI reads the file as it is, or may do so.
fn convert_for_ui(path: &Path) -> anyhow::Result<Option<File>> {
    let content = Unpacked::new(File::open(path)?).with_context(|| path.display().to_string())?;
    if content.is_shown_by_perfetto() {
        return Ok(None);
    }
    input::temporary_trace(|copy| input::read(path, copy).map(drop)).map(Some)
}

fn listen(port: u16, trace: &str) -> anyhow::Result<TcpListener> {
    match TcpListener::bind((Ipv4Addr::LOCALHOST, port)) {
        Err(error) if error.kind() == io::ErrorKind::AddrInUse => bail!(
            "port {port} is taken, perhaps by another `rocfetto open`, a trace_processor or an ssh \
             tunnel.\nStop that, or pass `--port 0` if the browser is on another machine, or drag \
             {trace} into the UI."
        ),
        bound => bound.with_context(|| format!("cannot listen on 127.0.0.1:{port}")),
    }
}

/// Every user of this machine can reach the port, so the file's address is not to be guessed.
fn secret_target(path: &Path) -> String {
    // The UI takes its title from the name. Plain letters survive any decoding of the link.
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let special = |letter: char| !letter.is_ascii_alphanumeric() && !"-.".contains(letter);
    format!("/{:016x}/{}", random(), name.replace(special, "_"))
}

fn ssh_destination() -> String {
    let host = Some(sys::host_name()).filter(|host| !host.is_empty());
    let host = host.unwrap_or("THIS-MACHINE".into());
    match env::var("USER") {
        Ok(user) if !user.is_empty() => format!("{user}@{host}"),
        _ => host,
    }
}

fn start_browser(link: &str) {
    let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
    // With no display, xdg-open would start a text browser in this terminal.
    let desktop = variable("DISPLAY").or(variable("WAYLAND_DISPLAY"));
    let Some(program) = variable("BROWSER").or(desktop.map(|_| "xdg-open".into())) else {
        return;
    };
    let mut command = Command::new(&program);
    command.arg(link).stdin(Stdio::null());
    command.stdout(Stdio::null()).stderr(Stdio::null());
    thread::spawn(move || match command.status() {
        Ok(status) if status.success() => {}
        Ok(status) => sys::say(&format!(
            "{program} failed ({status}); open the link yourself"
        )),
        Err(error) => sys::say(&format!(
            "cannot run {program} ({error}); open the link yourself"
        )),
    });
}

#[cfg(test)]
mod tests {
    use super::Ui;

    #[test]
    fn an_address_gives_the_origin_that_a_browser_sends() {
        for (url, origin, path) in [
            ("https://UI.example:443", "https://ui.example", ""),
            ("http://127.0.0.1:8080/", "http://127.0.0.1:8080", ""),
            ("http://[::1]:80/v52/", "http://[::1]", "v52/"),
        ] {
            let ui = Ui::parse(url).unwrap();
            assert_eq!((&*ui.origin, &*ui.path), (origin, path));
        }
        for url in [
            "ui.example",
            "ftp://a",
            "http://",
            "http://a\r\nb",
            "http://a/#!/",
        ] {
            assert!(Ui::parse(url).is_err(), "{url}");
        }
    }
}
