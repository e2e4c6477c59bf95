//! `stock-clients aesm|dcap [REPORT]` writes the TARGETINFO or, given a report, its quote.

use std::io::{self, Write};
use std::{env, fs};

use aesm_client::AesmClient;
use anyhow::{Context, Result, anyhow, bail, ensure};
use sgx_isa::Report;

/// Programs choose their key by this field of its ID.
const ALGORITHM: std::ops::Range<usize> = 154..158;
const ECDSA_P256: u32 = 2;

fn main() -> Result<()> {
    let report = env::args_os().nth(2).map(fs::read).transpose()?;
    let output = match env::args().nth(1).as_deref() {
        Some("aesm") => aesm(report)?,
        Some("dcap") => dcap(report)?,
        _ => bail!("usage: stock-clients aesm|dcap [REPORT]"),
    };
    io::stdout().write_all(&output)?;
    Ok(io::stdout().flush()?)
}

fn aesm(report: Option<Vec<u8>>) -> Result<Vec<u8>> {
    let client = AesmClient::new();
    let key = (client.get_supported_att_key_ids()?.into_iter())
        .find(|id| id[ALGORITHM] == ECDSA_P256.to_le_bytes())
        .context("no ECDSA key")?;
    let info = client.init_quote_ex(key.clone())?;
    let Some(report) = report else {
        return Ok(info.target_info().into());
    };
    let result = client.get_quote_ex(key, report, None, vec![7; 16])?;
    ensure!(result.qe_report() == [0; Report::UNPADDED_SIZE]);
    Ok(result.quote().into())
}

fn dcap(report: Option<Vec<u8>>) -> Result<Vec<u8>> {
    ensure!(dcap_ql::is_loaded(), "cannot load the library");
    let result = match report {
        Some(report) => dcap_ql::quote(&Report::try_copy_from(&report).context("not a report")?),
        None => dcap_ql::target_info().map(|info| AsRef::<[u8]>::as_ref(&info).into()),
    };
    result.map_err(|error| anyhow!("{error:?}"))
}
