//! Reads AMD's extensions in a VCEK or VLEK certificate, and checks that the certificate matches a
//! report and that its key signed the report.

use p384::ecdsa::signature::Verifier;
use snp::id_block::Pair;
use snp::report::{Report, Signer};
use snp::tcb::{Component, Product, TcbVersion};
use x509_cert::der::Decode;
use x509_cert::der::asn1::{Ia5StringRef, ObjectIdentifier};

use crate::kds::leaf_hint;
use crate::x509::{Certificate, Key};
use crate::{Link, PlatformPolicy, Reason, Refusal};

const PRODUCT_NAME: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.6.1.4.1.3704.1.2");
const HARDWARE_ID: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.6.1.4.1.3704.1.4");
const PROVIDER: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.6.1.4.1.3704.1.5");

/// The OID of the certificate extension for a TCB component.
fn extension_for(component: Component) -> ObjectIdentifier {
    ObjectIdentifier::new_unwrap(match component {
        Component::Bootloader => "1.3.6.1.4.1.3704.1.3.1",
        Component::Tee => "1.3.6.1.4.1.3704.1.3.2",
        Component::Snp => "1.3.6.1.4.1.3704.1.3.3",
        Component::Microcode => "1.3.6.1.4.1.3704.1.3.8",
        Component::Fmc => "1.3.6.1.4.1.3704.1.3.9",
    })
}

/// The processor generations that a report may come from, judging only by its unverified contents.
/// Use the result for display and for download URLs, and not to decide what to trust.
///
/// A report of version 2 does not name its processor. Turin can still be recognized by its short
/// chip ID, but Milan and Genoa cannot be told apart.
pub fn possible_products(report: &Report) -> Vec<Product> {
    let (short, rest) = report.chip_id.split_at(Product::Turin.chip_id_size());
    match report.cpuid() {
        Some(cpu) => Product::from_cpuid(cpu.family, cpu.model)
            .into_iter()
            .collect(),
        None if short != [0; 8] && rest == [0; 56] => vec![Product::Turin],
        None => vec![Product::Milan, Product::Genoa],
    }
}

/// The claims of a leaf certificate.
pub(crate) struct Endorsement<'a> {
    pub(crate) certificate: &'a Certificate,
    pub(crate) product: Product,
    pub(crate) signer: Signer,
    /// The ID of the chip that a VCEK belongs to. A VLEK has none.
    hardware_id: Option<&'a [u8]>,
    tcb: TcbVersion,
}

impl<'a> Endorsement<'a> {
    pub(crate) fn read(certificate: &'a Certificate) -> Result<Self, Refusal> {
        let name = certificate
            .extension(PRODUCT_NAME)
            .and_then(|der| Ia5StringRef::from_der(der).ok());
        let name = name.map_or("", |name| name.as_str());
        // A stepping may follow, as in "Milan-B0".
        let product = match name.split('-').next() {
            Some("Milan") => Product::Milan,
            Some("Genoa" | "Bergamo" | "Siena") => Product::Genoa,
            Some("Turin") => Product::Turin,
            _ => return Err(certificate.off_profile(format!("names the unknown product {name:?}"))),
        };
        let hardware_id = certificate.extension(HARDWARE_ID);
        let signer = match (hardware_id, certificate.extension(PROVIDER)) {
            (Some(id), None) if id.len() == product.chip_id_size() => Signer::Vcek,
            (Some(id), None) => {
                let refusal = certificate.off_profile("has a chip ID of the wrong size");
                return Err(refusal.values(product.chip_id_size(), id.len()));
            }
            (None, Some(_)) => Signer::Vlek,
            _ => return Err(certificate.off_profile("must name either a chip or a provider")),
        };
        let mut tcb = TcbVersion::default();
        for &(component, byte) in product.tcb_layout() {
            let version = certificate
                .extension(extension_for(component))
                .and_then(|der| u8::from_der(der).ok());
            tcb.0[byte] = version.ok_or_else(|| {
                certificate.off_profile(format!("has no valid {} version", component.name()))
            })?;
        }
        Ok(Self {
            certificate,
            product,
            signer,
            hardware_id,
            tcb,
        })
    }

    /// Checks that the certificate is for the report's product, signer, chip and TCB.
    pub(crate) fn check_describes(&self, report: &Report) -> Result<(), Refusal> {
        let name = self.signer.name();
        let differs = |reason, what: &str, report_has: &str, leaf_has: &str| {
            Err(Refusal::new(
                reason,
                Link::Leaf,
                format!("the {name} is for another {what} than the report"),
            )
            .values(report_has, leaf_has)
            .hint(leaf_hint(report)))
        };
        let product = report
            .cpuid()
            .and_then(|cpu| Product::from_cpuid(cpu.family, cpu.model));
        if let Some(product) = product.filter(|&product| product != self.product) {
            return differs(
                Reason::ProductMismatch,
                "product",
                product.name(),
                self.product.name(),
            );
        }
        if let Some(signer) = report.signer().filter(|&signer| signer != self.signer) {
            return differs(
                Reason::SignerMismatch,
                "kind of signer",
                signer.name(),
                name,
            );
        }
        if let Some(id) = self.hardware_id.filter(|_| report.chip_id != [0; 64]) {
            let reported = &report.chip_id[..id.len()];
            if reported != id {
                return differs(
                    Reason::ChipIdMismatch,
                    "chip",
                    &hex::encode(reported),
                    &hex::encode(id),
                );
            }
        }
        let [reported, own] = [report.reported_tcb, self.tcb];
        if !reported
            .components(self.product)
            .eq(own.components(self.product))
        {
            let [reported, own] = [reported, own].map(|tcb| tcb.display(self.product).to_string());
            return differs(Reason::TcbMismatch, "TCB", &reported, &own);
        }
        Ok(())
    }

    /// Checks that this is the report's certificate, and that its key signed the report.
    pub(crate) fn check_signed(
        &self,
        report: &Report,
        policy: &PlatformPolicy,
    ) -> Result<(), Refusal> {
        self.check_describes(report)?;
        if let Some(id) = self.hardware_id
            && report.chip_id == [0; 64]
            && !policy.allow_masked_chip_id
        {
            return Err(Refusal::new(
                Reason::ChipIdMasked,
                Link::Report,
                "the host hides the chip ID",
            )
            .values(hex::encode(id), "zeros")
            .hint("To accept this, set platform.allow_masked_chip_id in the policy."));
        }
        match (&self.certificate.key, report.signature.pair()) {
            (Key::P384(key), Some(signature))
                if is_signed(key, report.signed_bytes(), &signature) =>
            {
                Ok(())
            }
            _ => {
                let message = format!("the {} did not sign these bytes", self.signer.name());
                Err(Refusal::new(Reason::ReportSignature, Link::Report, message)
                    .hint("The certificate fits the report's chip and TCB, so the report was probably changed."))
            }
        }
    }
}

/// Whether `signature` is `key`'s ECDSA signature, with SHA-384, over `message`.
pub(crate) fn is_signed(key: &p384::ecdsa::VerifyingKey, message: &[u8], signature: &Pair) -> bool {
    p384::ecdsa::Signature::from_slice(signature)
        .is_ok_and(|signature| key.verify(message, &signature).is_ok())
}
