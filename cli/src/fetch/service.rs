//! Requests to AMD's key distribution service or a mirror of it.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use ureq::http::{StatusCode, Uri, header};
use ureq::tls::{RootCerts, TlsConfig};

use crate::deadline::during;

/// AMD's largest answer, a chain, has under 5 KiB.
const MAX_SIZE: u64 = 256 << 10;
const MAX_ATTEMPTS: u32 = 8;
const MIN_PAUSE: Duration = Duration::from_secs(1);

/// The address of a service, to which its paths are appended.
#[derive(Clone)]
pub struct Address(String);

impl std::str::FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_web = |uri: Uri| matches!(uri.scheme_str(), Some("http" | "https"));
        // After `?` or `#` the service's paths would be lost, and `@` would put a password into messages.
        let is_fit = text.parse().is_ok_and(is_web) && !text.contains(['?', '#', '@']);
        (is_fit.then(|| Self(text.trim_end_matches('/').into())))
            .ok_or("expected https://HOST[:PORT][/PATH] or the same with http")
    }
}

pub struct Service {
    agent: ureq::Agent,
    address: Address,
    /// When the time for all requests together is up.
    end: Instant,
}

/// The service does not know the chip, the product or the path.
#[derive(Debug, thiserror::Error)]
#[error("the service answers {0}")]
pub struct Absent(StatusCode);

enum Reply {
    Found(Vec<u8>),
    /// The service is busy, and may have said for how long.
    Later(StatusCode, Option<Duration>),
}

impl Service {
    pub fn new(address: Address, timeout: Duration) -> Self {
        #[expect(
            deprecated,
            reason = "it lacks post-quantum secrecy, and nothing here is secret"
        )]
        let provider = rustls::crypto::ring::default_provider();
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(Arc::new(provider));
        let config = ureq::Agent::config_builder()
            .tls_config(tls.build())
            .http_status_as_error(false)
            .max_redirects(3)
            .user_agent(concat!("nestedsgx/", env!("CARGO_PKG_VERSION")));
        Self {
            agent: config.build().into(),
            address,
            end: Instant::now() + timeout,
        }
    }

    pub fn url(&self, path: &str) -> String {
        format!("{}{path}", self.address.0)
    }

    /// The file at `path`.
    pub fn get(&self, path: &str) -> Result<Vec<u8>> {
        let url = self.url(path);
        (self.get_patiently(&url)).with_context(|| format!("cannot get {url}"))
    }

    fn get_patiently(&self, url: &str) -> Result<Vec<u8>> {
        let mut attempts = 0;
        loop {
            let (status, pause) = match during("fetching certificates", || self.request(url))? {
                Reply::Found(body) => return Ok(body),
                Reply::Later(status, pause) => (status, pause),
            };
            let pause = pause.map_or(MIN_PAUSE * (1 << attempts), |it| it.max(MIN_PAUSE));
            attempts += 1;
            ensure!(
                attempts < MAX_ATTEMPTS,
                "the service has answered {status} {MAX_ATTEMPTS} times; try again later"
            );
            ensure!(
                pause < self.time_left(),
                "the service answers {status}, and a wait of {} s would pass --timeout",
                pause.as_secs()
            );
            during("waiting, as the service is busy", || thread::sleep(pause));
        }
    }

    fn time_left(&self) -> Duration {
        self.end.saturating_duration_since(Instant::now())
    }

    fn request(&self, url: &str) -> Result<Reply> {
        let explain = |error| match error {
            ureq::Error::Timeout(_) => anyhow::anyhow!("the time is up; raise --timeout"),
            ureq::Error::BodyExceedsLimit(_) => {
                anyhow::anyhow!("the answer is larger than the limit of {MAX_SIZE} bytes")
            }
            other => other.into(),
        };
        let request = self.agent.get(url).config();
        let request = request.timeout_global(Some(self.time_left())).build();
        let mut response = request.call().map_err(explain)?;
        Ok(match response.status() {
            StatusCode::OK => {
                let body = response.body_mut().with_config().limit(MAX_SIZE + 1);
                Reply::Found(body.read_to_vec().map_err(explain)?)
            }
            status @ (StatusCode::BAD_REQUEST | StatusCode::NOT_FOUND) => bail!(Absent(status)),
            status if status == StatusCode::TOO_MANY_REQUESTS || status.is_server_error() => {
                let value = response.headers().get(header::RETRY_AFTER);
                let value = value.and_then(|value| value.to_str().ok());
                Reply::Later(
                    status,
                    value.and_then(|it| retry_after(it, Timestamp::now())),
                )
            }
            status => bail!("the service answers {status}"),
        })
    }
}

/// Reads a number of seconds or a date, as RFC 9110 has them in section 10.2.3.
fn retry_after(value: &str, now: Timestamp) -> Option<Duration> {
    if !value.is_empty() && value.bytes().all(|byte| byte.is_ascii_digit()) {
        return Some(Duration::from_secs(value.parse().unwrap_or(u64::MAX)));
    }
    let date = DateTimeParser::new().parse_timestamp(value).ok()?;
    Some(date.duration_since(now).try_into().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let now = "2026-03-07T12:00:00Z".parse().unwrap();
        for (value, seconds) in [
            ("10", Some(10)),
            ("99999999999999999999999", Some(u64::MAX)),
            ("Sat, 07 Mar 2026 12:01:30 GMT", Some(90)),
            ("Sat, 07 Mar 2026 11:00:00 GMT", Some(0)),
            ("soon", None),
            ("-1", None),
            ("", None),
        ] {
            assert_eq!(retry_after(value, now), seconds.map(Duration::from_secs));
        }
    }
}
