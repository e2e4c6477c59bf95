//! The checks of the SNP firmware: its report on the launch, and the keys that it derives.

use anyhow::{Result, anyhow};
use nestedsgx_client::{Device, Report, TargetInfo, explain};
use nestedsgx_verifier::input;
use sgx_isa::{Enclu, Keyname, Keypolicy, Keyrequest};
use sha2::{Digest, Sha256};

use super::enclave::{Enclave, Operands, SSE};
use crate::finding::Finding;

/// What is shown of the SNP report. The rest could tell which chip or which owner this is.
const SHOWN: [&str; 9] = [
    "measurement",
    "product",
    "version",
    "signer",
    "firmware",
    "reported_tcb",
    "committed_tcb",
    "platform_info",
    "guest_svn",
];

fn ereport(enclave: &Enclave, target: TargetInfo) -> Result<Report> {
    let mut operands: Operands = [target, [0; _], [0; _]];
    enclave.leaf(Enclu::EReport, &mut operands)?;
    Ok(*operands[2].first_chunk().expect("a report fits"))
}

pub fn launch(measurement: Option<[u8; 48]>) -> Result<Finding> {
    let device = Device::open()?;
    let report = ereport(&Enclave::load(SSE)?, device.target_info()?)?;
    let quote = device
        .bare_quote(&report)
        .map_err(|error| anyhow!(explain(error)))?;
    let report: snp::report::Report = zerocopy::transmute!(input::quote(&quote)?.0.snp_report);

    let fields = nestedsgx_verifier::json::report(&report, None);
    let facts = String::from_iter(SHOWN.map(|name| {
        let value = fields[name].to_string().replace(['"', '{', '}'], "");
        format!("\n{name} {value}")
    }));
    let (vmpl, policy) = (report.vmpl, report.policy);
    let signed = if report.id_key().is_some() {
        "a signed"
    } else {
        "an unsigned"
    };
    let seen = format!("a VMPL{vmpl} report on {signed} image with policy {policy:#x}{facts}");
    Ok(if vmpl != 0 {
        Finding::failed(seen, "Verifiers accept only VMPL0.")
    } else if measurement.is_some_and(|expected| expected != report.measurement) {
        Finding::failed(
            seen,
            "That is not the expected measurement. If the image is right, the host wants its VMSA elsewhere: run `nestedsgx doctor` there.",
        )
    } else {
        Finding::ok(seen)
    })
}

/// The seal key at a CPUSVN, or else EGETKEY's error code.
fn seal_key(enclave: &Enclave, cpusvn: [u8; 16]) -> Result<Result<[u8; 16], u64>> {
    let request = Keyrequest {
        keyname: Keyname::Seal as u16,
        keypolicy: Keypolicy::MRSIGNER,
        cpusvn,
        ..Keyrequest::default()
    };
    let mut operands: Operands = [[0; _]; _];
    operands[0].copy_from_slice(request.as_ref());
    Ok(match enclave.leaf(Enclu::EGetkey, &mut operands)? {
        0 => Ok(*operands[1].first_chunk().expect("a key fits")),
        code => Err(code),
    })
}

/// The monitor asks the firmware for the root of each CPUSVN, unless it has done so in this boot.
pub fn keys() -> Result<Finding> {
    const ADVICE: &str = "Sealing will not work here. The host must pass VMPL0's key requests to the firmware unchanged.";
    let enclave = Enclave::load(SSE)?;
    let cpusvn = *ereport(&enclave, [0; _])?
        .first_chunk()
        .expect("it starts with CPUSVN");
    let (current, oldest) = (seal_key(&enclave, cpusvn)?, seal_key(&enclave, [0; _])?);
    let again = seal_key(&Enclave::load(SSE)?, cpusvn)?;
    let problem = match (current, oldest) {
        (Err(code), _) => format!("there is no key for the current CPUSVN: EGETKEY gave {code}"),
        (_, Err(code)) => format!("there is no key for an older CPUSVN: EGETKEY gave {code}"),
        _ if again != current => "the same request gave two keys".to_owned(),
        _ if oldest == current && cpusvn != [0; _] => {
            "an older CPUSVN gave the same key".to_owned()
        }
        (Ok(key), Ok(_)) => {
            return Ok(Finding::ok(format!(
                "CPUSVN {} and an older one each have a seal key\n\
                 fingerprint {}, which a restart on this chip must not change",
                hex::encode(cpusvn),
                hex::encode(&Sha256::digest(key)[..2])
            )));
        }
    };
    Ok(Finding::failed(problem, ADVICE))
}
