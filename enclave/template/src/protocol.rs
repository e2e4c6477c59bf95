//! What clients say: one line for each request, answered by `OK`, `OK VALUE` or `ERROR REASON`.
//!
//! | Request | Meaning |
//! |---|---|
//! | `QUOTE NONCE` | Gives a new quote over 16 bytes. Both are in hex. |
//! | `AUTH TOKEN` | Shows the client token in hex, which the next two need. |
//! | `PUT KEY VALUE` | Stores a value. |
//! | `GET KEY` | Gives it back. |

use std::io::{BufRead, BufReader, ErrorKind, Read, Write};

use anyhow::{Context, Result, bail, ensure};
use hex::FromHex;
use nestedsgx_enclave::quote;

use crate::vault::{Access, Files, Vault};

const MAX_LINE: u64 = 64 << 10;

/// Answers one client until it leaves.
pub fn serve<F: Files>(connection: impl Read + Write, vault: &Vault<F>) -> Result<()> {
    let (mut connection, mut access) = (BufReader::new(connection), None);
    loop {
        let mut line = String::new();
        match (&mut connection).take(MAX_LINE).read_line(&mut line) {
            Ok(0) => return Ok(()),
            // Many clients leave without TLS's closing alert. Only whole lines count, so that is safe.
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Ok(()),
            result => result?,
        };
        ensure!(line.ends_with('\n'), "a request is cut short or too long");
        let request = line.trim_end_matches(['\r', '\n']);
        let answer = match answer(request, vault, &mut access) {
            Ok(None) => "OK\n".into(),
            Ok(Some(value)) => format!("OK {value}\n"),
            Err(error) => format!("ERROR {error:#}").replace('\n', " ") + "\n",
        };
        connection.get_mut().write_all(answer.as_bytes())?;
        connection.get_mut().flush()?;
    }
}

fn answer<'a, F: Files>(
    request: &str,
    vault: &'a Vault<F>,
    access: &mut Option<Access<'a, F>>,
) -> Result<Option<String>> {
    let granted = access.as_ref().context("send AUTH first");
    match request.splitn(3, ' ').collect::<Vec<_>>()[..] {
        ["QUOTE", nonce] => {
            let nonce = FromHex::from_hex(nonce).context("a nonce is 32 hex digits")?;
            return Ok(Some(hex::encode(quote::with_nonce(&nonce)?)));
        }
        ["AUTH", token] => *access = Some(vault.admit(&hex::decode(token)?)?),
        ["PUT", key, value] => granted?.put(key, value)?,
        ["GET", key] => return granted?.get(key)?.context("no such key").map(Some),
        _ => bail!("expected QUOTE NONCE, AUTH TOKEN, PUT KEY VALUE or GET KEY"),
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::vault::tests::{Memory, SECRET, token};

    #[test]
    fn a_quote_has_the_nonce_as_its_report_data() {
        const REPORT_DATA: usize = 368;
        let (files, nonce) = (Memory::default(), "07".repeat(16));
        let vault = Vault::open(&files).unwrap();
        let quote = answer(&format!("QUOTE {nonce}"), &vault, &mut None).unwrap();
        let quote = hex::decode(quote.unwrap()).unwrap();
        assert!(quote.starts_with(b"NSGXQUOT"));
        assert_eq!(quote[REPORT_DATA..][..16], [7; 16]);
    }

    #[test]
    fn only_a_client_with_the_token_reaches_the_data() {
        let files = Memory::default();
        let (vault, mut access) = (Vault::open(&files).unwrap(), None);
        vault.provision(SECRET).unwrap();
        let mut ask = |request: &str| answer(request, &vault, &mut access).ok();
        assert_eq!(ask("AUTH 00"), None);
        assert_eq!(ask("PUT colour deep blue"), None);
        assert_eq!(ask(&format!("AUTH {}", hex::encode(token()))), Some(None));
        assert_eq!(ask("PUT colour deep blue"), Some(None));
        assert_eq!(ask("GET colour"), Some(Some("deep blue".into())));
    }
}
