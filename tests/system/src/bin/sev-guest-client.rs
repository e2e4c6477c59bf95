//! `sev-guest-client report|extended|key VMPL`: asks Linux's own driver through the `sev` crate,
//! so that none of the guest's side is ours. It prints lines of hex, or the refusal.

use std::env;

use anyhow::{Result, bail};
use sev::firmware::guest::{DerivedKey, Firmware, GuestFieldSelect};
use sev::firmware::host::CertType;

/// The monitor's choice for a signed image: policy, family, guest SVN and TCB.
const FIELDS: GuestFieldSelect = GuestFieldSelect(0x35);

fn main() -> Result<()> {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let [what, vmpl] = &arguments[..] else {
        bail!("expected a request and a VMPL");
    };
    let (mut firmware, vmpl, data) = (Firmware::open()?, vmpl.parse()?, Some([0xDA; 64]));
    let answer = match what.as_str() {
        "report" => firmware
            .get_report(None, data, Some(vmpl))
            .map(|report| vec![report]),
        "extended" => firmware
            .get_ext_report(None, data, Some(vmpl))
            .map(|(report, table)| {
                let mut parts = vec![report];
                for kind in [CertType::ARK, CertType::ASK, CertType::VCEK] {
                    let entries = table
                        .iter()
                        .flatten()
                        .filter(|entry| entry.cert_type == kind);
                    parts.extend(entries.map(|entry| entry.data.clone()));
                }
                parts
            }),
        "key" => {
            let request = DerivedKey::new(false, FIELDS, vmpl, 0, 0, None);
            firmware
                .get_derived_key(Some(1), request)
                .map(|key| vec![key.to_vec()])
        }
        _ => bail!("unknown request {what:?}"),
    };
    match answer {
        Ok(parts) => parts
            .iter()
            .for_each(|part| println!("{}", hex::encode(part))),
        Err(error) => println!("refused: {error:?}"),
    }
    Ok(())
}
