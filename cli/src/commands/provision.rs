//! `nestedsgx provision`.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nestedsgx_enclave::provision::{self, Recipient};
use nestedsgx_enclave::tls::MAX_MESSAGE;
use nestedsgx_verifier::{Refusal, Verdict, json};
use serde_json::json;
use zeroize::Zeroizing;

use crate::deadline::during;
use crate::evidence::{self, Options, describe};
use crate::seconds;

pub const FAILURE: u8 = evidence::UNREADABLE;

/// Give a secret to an enclave, once it has proved in this connection that it meets a policy
///
/// The exit status is 0 if the enclave has kept the secret, 1 if it was refused and got nothing, and
/// 2 otherwise.
#[derive(clap::Args)]
#[command(mut_arg("policy", |argument| argument
    .required(true)
    .help("The policy in TOML, as `policy init` prints it")))]
pub struct Args {
    /// The enclave's attested TLS server
    #[arg(value_name = "HOST:PORT")]
    address: String,
    /// The file whose exact bytes are the secret; - for standard input
    #[arg(long, value_name = "FILE")]
    secret: PathBuf,
    /// Give up after this long
    #[arg(long, value_name = "SECONDS", value_parser = seconds::parse, default_value = "120")]
    timeout: Duration,
    #[command(flatten)]
    options: Options,
}

pub fn execute(args: &Args) -> Result<ExitCode> {
    let options = &args.options;
    let (secret, (verdict, recipient)) =
        match read_secret(args).and_then(|it| Ok((it, judge(args)?))) {
            Ok(judged) => judged,
            Err(error) => match error.downcast::<Refusal>() {
                Ok(refusal) => return options.conclude(Err(refusal)),
                Err(error) => return conclude(options, None, Err(error)),
            },
        };
    let Some(recipient) = recipient else {
        return options.conclude(Ok(verdict));
    };
    let sent = during("sending the secret", || recipient.send(&secret));
    conclude(options, Some(&verdict), sent.map_err(Into::into))
}

/// Tells how it has ended, if that was not by a refusal. There is a trusted verdict, or none.
fn conclude(options: &Options, trusted: Option<&Verdict>, sent: Result<()>) -> Result<ExitCode> {
    if !options.json {
        evidence::print(&trusted.map(describe::summary).unwrap_or_default())?;
        sent?;
        evidence::print("The enclave has kept the secret.\n")?;
        return Ok(ExitCode::SUCCESS);
    }
    let verdict = trusted.map_or_else(
        || json!({ "trusted": false, "reason": null }),
        json::verdict,
    );
    let message = sent.as_ref().err().map(|error| format!("{error:#}"));
    let outcome = json!({ "provisioned": sent.is_ok(), "message": message });
    evidence::print(&describe::fields(&json::merge(verdict, outcome), true))?;
    Ok(sent.map_or(FAILURE, |()| 0).into())
}

fn read_secret(args: &Args) -> Result<Zeroizing<Vec<u8>>> {
    let (path, input) = (&args.secret, Path::new("-"));
    ensure!(
        path != input || args.options.policy.as_deref() != Some(input),
        "only one of the secret and the policy can be standard input"
    );
    let secret = Zeroizing::new(evidence::read(path, MAX_MESSAGE)?);
    ensure!(
        (1..=MAX_MESSAGE).contains(&secret.len()),
        "{path:?}: a secret has 1 to {MAX_MESSAGE} bytes; `openssl rand 32` makes one"
    );
    Ok(secret)
}

fn judge(args: &Args) -> Result<(Verdict, Option<Recipient<Socket>>)> {
    let (required, supply) = (args.options.requirements()?, args.options.supply()?);
    required.check_is_for_quotes()?;
    let address = &args.address;
    let answer = during("waiting for the enclave's quote", || {
        let socket = Socket::connect(address, args.timeout);
        let socket = socket.with_context(|| format!("cannot reach {address:?}"))?;
        provision::challenge(socket).with_context(|| format!("no quote came from {address:?}"))
    })?;
    let report = evidence::report_in(answer.quote()).ok();
    let mut recipient = None;
    let verdict = supply.judge(report.as_ref(), |verifier| {
        let verdict;
        (verdict, recipient) = answer.verify(verifier, &required, args.options.trust.time());
        verdict
    });
    Ok((verdict, recipient))
}

/// A connection that fails at a fixed time, however slowly its peer sends.
struct Socket {
    stream: TcpStream,
    end: Instant,
}

impl Socket {
    fn connect(address: &str, timeout: Duration) -> io::Result<Self> {
        let end = Instant::now() + timeout;
        let mut result = Err(ErrorKind::NotFound.into());
        for address in address.to_socket_addrs()? {
            result = result.or_else(|_| TcpStream::connect_timeout(&address, time_left(end)?));
        }
        result.map(|stream| Self { stream, end })
    }

    fn in_time<T>(&self, transfer: impl FnOnce(&TcpStream) -> io::Result<T>) -> io::Result<T> {
        let left = Some(time_left(self.end)?);
        self.stream.set_read_timeout(left)?;
        self.stream.set_write_timeout(left)?;
        transfer(&self.stream).map_err(|error| match error.kind() {
            ErrorKind::WouldBlock => time_is_up(),
            _ => error,
        })
    }
}

fn time_left(end: Instant) -> io::Result<Duration> {
    let left = end.saturating_duration_since(Instant::now());
    (!left.is_zero()).then_some(left).ok_or_else(time_is_up)
}

fn time_is_up() -> io::Error {
    io::Error::new(ErrorKind::TimedOut, "the time is up; raise --timeout")
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.in_time(|mut stream| stream.read(buffer))
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.in_time(|mut stream| stream.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
