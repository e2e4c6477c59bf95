//! Where AMD's key distribution service (KDS) has each certificate. Nothing here uses the network.
//!
//! The paths are those of `kds/kds.go` in go-sev-guest. Turin's shorter chip ID and its `fmcSPL`
//! are as in `src/fetch.rs` of snpguest.

use snp::report::{Report, Signer};
use snp::tcb::{Component, Product};

use crate::possible_products;

/// The service's address, to which the paths of this module are appended.
pub const URL: &str = "https://kdsintf.amd.com";

fn base(signer: Signer, product: Product) -> String {
    format!("/{}/v1/{}", signer.name().to_lowercase(), product.name())
}

/// The path of the intermediate and the root, in PEM.
pub fn chain(signer: Signer, product: Product) -> String {
    base(signer, product) + "/cert_chain"
}

/// The path of the revocation list, in DER.
pub fn crl(signer: Signer, product: Product) -> String {
    base(signer, product) + "/crl"
}

/// The path of the report's VCEK, in DER.
///
/// # Errors
/// If the service cannot supply the report's leaf, a sentence that says who can.
pub fn vcek(report: &Report, product: Product) -> Result<String, &'static str> {
    if report.signer() == Some(Signer::Vlek) {
        return Err("The VLEK comes from the cloud provider, in the extended report.");
    }
    if report.chip_id == [0; 64] {
        return Err("The host hides the chip ID, so only the host can supply the VCEK.");
    }
    let parameter = |(component, version)| match component {
        Component::Bootloader => format!("blSPL={version}"),
        Component::Tee => format!("teeSPL={version}"),
        Component::Snp => format!("snpSPL={version}"),
        Component::Microcode => format!("ucodeSPL={version}"),
        Component::Fmc => format!("fmcSPL={version}"),
    };
    let query = Vec::from_iter(report.reported_tcb.components(product).map(parameter)).join("&");
    let chip = hex::encode(&report.chip_id[..product.chip_id_size()]);
    Ok(format!("{}/{chip}?{query}", base(Signer::Vcek, product)))
}

/// Tells the user how to get what is at one of these paths.
pub(crate) fn hint(what: &str, paths: &[String]) -> String {
    let urls = Vec::from_iter(paths.iter().map(|path| format!("{URL}{path}")));
    format!("`nestedsgx fetch` gets {what} from {}", urls.join(" or "))
}

/// Tells the user where to get the leaf for a report.
pub(crate) fn leaf_hint(report: &Report) -> String {
    let products = possible_products(report).into_iter();
    let paths: Result<Vec<_>, _> = products.map(|product| vcek(report, product)).collect();
    paths.map_or_else(String::from, |paths| hint("the VCEK", &paths))
}
