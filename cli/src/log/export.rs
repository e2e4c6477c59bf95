//! Both ends of the conversation between a collector and `nestedsgx log export`, which
//! docs/reference/log-formats.md describes. The collector believes nothing that it hears.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use nestedsgx_client::Certificates;
use nestedsgx_verifier::log::{Evidence, Mark, Release};
use nestedsgx_verifier::{Hex, Nonce};
use rustix::process::Signal;
use zerocopy::{IntoBytes, transmute};

use super::Device;
use super::listing::escaped;
use crate::child;
use crate::report::report;

const GREETING: &str = "NestedSGX log export 1";
const RELEASED: &str = "released";
/// How much a login may print before the greeting.
const MAX_NOISE: u64 = 64 << 10;
/// The most bytes in a head with its certificates. A part's `head.json` must stay readable.
const MAX_HEAD: u64 = 64 << 10;
/// How many lines of the command's standard error are passed on.
const MAX_ERROR_LINES: usize = 100;
/// The most bytes in a request, or in a line of the command's standard error.
const MAX_LINE: u64 = 1024;
/// How long the command may take to end by itself, once it has no more input.
const GRACE: Duration = Duration::from_secs(5);

/// Reads at most `limit` bytes of a line. At the end of the input, the result is empty.
fn read_line(from: &mut impl BufRead, limit: u64) -> io::Result<Vec<u8>> {
    let mut line = Vec::new();
    from.take(limit).read_until(b'\n', &mut line)?;
    Ok(line)
}

/// Answers a collector's requests until they end.
pub fn serve(device: &Device, mut requests: impl BufRead, mut answers: impl Write) -> Result<()> {
    let mut certificates = None;
    writeln!(answers, "{GREETING}")?;
    loop {
        answers.flush()?;
        let request = read_line(&mut requests, MAX_LINE)?;
        // A collector that was killed may have left half a line.
        let Some(request) = request.strip_suffix(b"\n") else {
            return Ok(());
        };
        answer(
            device,
            &mut certificates,
            &String::from_utf8_lossy(request),
            &mut answers,
        )?;
    }
}

/// The certificates are read only once, because a full log may deny the opening of files.
fn answer(
    device: &Device,
    certificates: &mut Option<Vec<u8>>,
    request: &str,
    out: &mut impl Write,
) -> Result<()> {
    match Vec::from_iter(request.split(' '))[..] {
        ["head", nonce] => {
            let Hex(nonce) = nonce.parse().map_err(anyhow::Error::msg)?;
            let (head, report) = device.attested_head(&nonce)?;
            let cert_chain = match certificates {
                Some(chain) => chain,
                None => {
                    certificates.insert(Certificates::configured().for_report(&report)?.concat())
                }
            };
            let evidence = Evidence {
                cert_chain: cert_chain.clone(),
                report: report.as_bytes().into(),
                manifest: head.as_bytes().into(),
            };
            writeln!(out, "{}", evidence.to_json())?;
        }
        ["read", offset, length] => {
            let bytes = device.bytes_from(offset.parse()?).take(length.parse()?);
            io::copy(&mut BufReader::with_capacity(1 << 20, bytes), out)?;
        }
        ["release", release] => {
            let Hex::<{ size_of::<Release>() }>(release) =
                release.parse().map_err(anyhow::Error::msg)?;
            device.release(&transmute!(release))?;
            writeln!(out, "{RELEASED}")?;
        }
        _ => bail!("{request:?} is no request of `nestedsgx log collect`"),
    }
    Ok(())
}

/// `nestedsgx log export`, as a collector reaches it.
pub struct Exporter {
    child: Child,
    /// `None` once the conversation is over.
    requests: Option<ChildStdin>,
    answers: BufReader<ChildStdout>,
    errors: JoinHandle<()>,
}

impl Exporter {
    /// Runs `command` with the exporter's own words added. Nothing else ever passes as an argument.
    pub fn start(command: &[OsString]) -> Result<Self> {
        let (program, arguments) = command.split_first().context("no command is given")?;
        let mut command = Command::new(program);
        command.args(arguments).args(["nestedsgx", "log", "export"]);
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let child = child::tie(&mut command, Signal::KILL).spawn();
        let mut child = child.with_context(|| format!("cannot run {program:?}"))?;
        let errors = BufReader::new(child.stderr.take().expect("it is piped"));
        let mut exporter = Self {
            requests: child.stdin.take(),
            answers: BufReader::new(child.stdout.take().expect("it is piped")),
            errors: thread::spawn(|| relay(errors)),
            child,
        };
        exporter.await_greeting()?;
        Ok(exporter)
    }

    fn await_greeting(&mut self) -> Result<()> {
        let mut room = MAX_NOISE;
        while room > 0 {
            let line = self.answer(room)?;
            room -= line.len() as u64;
            if line.trim_ascii_end().ends_with(GREETING.as_bytes()) {
                ensure!(
                    !line.ends_with(b"\r\n"),
                    "the command gives the exporter a terminal, which would change the records; for ssh, add -T"
                );
                return Ok(());
            }
        }
        bail!("the command does not answer as `nestedsgx log export` does")
    }

    /// The contents of an [`Evidence`] file.
    pub fn head(&mut self, nonce: &Nonce) -> Result<Vec<u8>> {
        self.ask(&format!("head {}", Hex(*nonce)))?;
        let head = self.answer(MAX_HEAD + 1)?;
        ensure!(
            head.len() as u64 <= MAX_HEAD,
            "the log's head has more than {MAX_HEAD} bytes"
        );
        Ok(head)
    }

    /// The caller must read all the bytes between the marks, or ask nothing more.
    pub fn records(&mut self, from: Mark, to: Mark) -> Result<impl Read> {
        let length = to.bytes.get().saturating_sub(from.bytes.get());
        self.ask(&format!("read {} {length}", from.bytes))?;
        Ok(&mut self.answers)
    }

    pub fn release(&mut self, release: &Release) -> Result<()> {
        self.ask(&format!("release {}", hex::encode(release.as_bytes())))?;
        let answer = self.answer(MAX_LINE)?;
        ensure!(
            answer.trim_ascii_end() == RELEASED.as_bytes(),
            "the exporter does not confirm the release"
        );
        Ok(())
    }

    fn ask(&mut self, request: &str) -> Result<()> {
        let requests = self.requests.as_mut().context("the command has ended")?;
        (requests.write_all(format!("{request}\n").as_bytes())).map_err(|_| self.ended())
    }

    fn answer(&mut self, limit: u64) -> Result<Vec<u8>> {
        match read_line(&mut self.answers, limit)? {
            line if line.is_empty() => Err(self.ended()),
            line => Ok(line),
        }
    }

    fn ended(&mut self) -> anyhow::Error {
        match self.finish() {
            Ok(status) => anyhow!("the command that reaches the guest has ended ({status})"),
            Err(error) => error.into(),
        }
    }

    /// Lets the command end and say its last words, but does not wait long for a hostile guest.
    fn finish(&mut self) -> io::Result<std::process::ExitStatus> {
        let end = self.requests.take().map(|_| Instant::now() + GRACE);
        while end.is_some_and(|end| Instant::now() < end)
            && !(self.child.try_wait()?.is_some() && self.errors.is_finished())
        {
            thread::sleep(Duration::from_millis(5));
        }
        self.child.kill()?;
        self.child.wait()
    }
}

impl Drop for Exporter {
    fn drop(&mut self) {
        let _ = self.finish();
    }
}

/// Passes on the command's standard error, which an intruder may have written for our terminal.
fn relay(mut errors: impl BufRead) {
    let next = || {
        read_line(&mut errors, MAX_LINE)
            .ok()
            .filter(|line| !line.is_empty())
    };
    for (count, line) in std::iter::from_fn(next).enumerate() {
        match count {
            ..MAX_ERROR_LINES => report(format_args!(
                "the command says: {}",
                escaped(line.trim_ascii_end())
            )),
            MAX_ERROR_LINES => report("the command says more, which is not shown"),
            _ => {}
        }
    }
}
