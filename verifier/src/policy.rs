//! The policy, in which a relying party says what evidence it accepts. The structures' fields are
//! the keys of the TOML policy file.

use serde::Deserialize;
use snp::tcb::{Component, Product};

use crate::{FamilyId, Hex, ReportData};

/// The platforms, monitors, enclaves and report data to accept. The default policy names no monitor
/// and no enclave, and so accepts no quote. [`Requirements`](crate::Requirements) can ask for more.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    /// The report data that the quote must carry, such as a nonce or the digest of a key.
    pub report_data: Option<ReportData>,
    /// Accept any report data if `report_data` is not set. The quote may then be a replay.
    pub any_report_data: bool,
    /// Accept an enclave with the DEBUG attribute, whose memory the guest can read and change.
    pub allow_debug_enclave: bool,
    /// The requirements on the processor, its firmware and the VM.
    pub platform: PlatformPolicy,
    /// The accepted monitors. The quote must match at least one of these rules.
    #[serde(rename = "monitor")]
    pub monitors: Vec<MonitorRule>,
    /// The accepted enclaves. The quote must match at least one of these rules.
    #[serde(rename = "enclave")]
    pub enclaves: Vec<EnclaveRule>,
}

/// What an SNP report must satisfy, besides having a valid signature and certificate chain.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PlatformPolicy {
    /// Accept a VM whose guest policy allows debugging, so that the host can read and change it.
    pub allow_debug: bool,
    /// Accept a VM that a migration agent can export.
    pub allow_migration_agent: bool,
    /// Accept a VM that may run with simultaneous multithreading. This is on by default.
    pub allow_smt: bool,
    /// Accept a report that is signed by a VCEK although the host has replaced its chip ID with
    /// zeros.
    pub allow_masked_chip_id: bool,
    /// Require that the firmware has checked that no two physical addresses reach the same DRAM.
    /// Such an alias would let the host get around SNP's protection of memory.
    pub require_alias_check: bool,
    /// Refuse the evidence unless the verifier has a current revocation list from the chain's root.
    pub require_crl: bool,
    /// The latest report version to accept, by default 5. A later version is read as version 5.
    pub max_report_version: u32,
    /// The oldest firmware and microcode to accept. By default there is no minimum, so versions
    /// with known flaws are accepted.
    pub minimum: Minimums,
}

impl Default for PlatformPolicy {
    fn default() -> Self {
        Self {
            allow_debug: false,
            allow_migration_agent: false,
            allow_smt: true,
            allow_masked_chip_id: false,
            require_alias_check: false,
            require_crl: false,
            max_report_version: 5,
            minimum: Minimums::default(),
        }
    }
}

/// The minimum TCB version for each processor generation, since each numbers its versions
/// separately. Once any generation has a minimum, reports from those without one are refused.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Minimums {
    /// The minimum for Milan, the third generation of EPYC.
    pub milan: Option<Minimum>,
    /// The minimum for Genoa, Bergamo and Siena, the fourth generation of EPYC.
    pub genoa: Option<Minimum>,
    /// The minimum for Turin, the fifth generation of EPYC.
    pub turin: Option<Minimum>,
}

impl Minimums {
    pub(crate) fn of(&self, product: Product) -> Option<&Minimum> {
        match product {
            Product::Milan => self.milan.as_ref(),
            Product::Genoa => self.genoa.as_ref(),
            Product::Turin => self.turin.as_ref(),
        }
    }

    pub(crate) fn demands_anything_of(&self, product: Product) -> bool {
        (self.of(product)).is_some_and(|minimum| *minimum != Minimum::default())
    }
}

/// The lowest acceptable version of each TCB component. A report's reported, committed and launch
/// TCB must each reach all of them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Minimum {
    /// The lowest version of the secure processor's first mutable code. Only Turin has this
    /// component.
    pub fmc: u8,
    /// The lowest version of the secure processor's boot loader.
    pub bootloader: u8,
    /// The lowest version of the secure processor's operating system.
    pub tee: u8,
    /// The lowest security version of the SNP firmware.
    pub snp: u8,
    /// The lowest microcode patch level.
    pub microcode: u8,
    /// The mitigations that must have been in force at launch and must still be, as bits of the
    /// report's mitigation vectors. A report older than version 5 counts as having none.
    pub mitigations: u64,
}

impl Minimum {
    pub(crate) fn of(&self, component: Component) -> u8 {
        match component {
            Component::Fmc => self.fmc,
            Component::Bootloader => self.bootloader,
            Component::Tee => self.tee,
            Component::Snp => self.snp,
            Component::Microcode => self.microcode,
        }
    }
}

/// Describes an accepted monitor. A rule needs either a measurement, or an ID key together with a
/// family ID and a minimum guest SVN. The report must match every field that is set.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct MonitorRule {
    /// The launch measurement of the monitor's image, as `nestedsgx measure` prints it.
    pub measurement: Option<Hex<48>>,
    /// The digest of the ID key with which the owner signed the image. If this is not set, the
    /// image must be unsigned, because whoever holds an image's ID key can read all data sealed
    /// under it.
    pub id_key_digest: Option<Hex<48>>,
    /// The digest of the author key, which signed the ID key. If this is not set, the image must
    /// have no author key.
    pub author_key_digest: Option<Hex<48>>,
    /// The family ID that the owner put in the image's ID block.
    pub family_id: Option<FamilyId>,
    /// The lowest acceptable security version in the image's ID block.
    pub min_guest_svn: Option<u32>,
}

/// Describes an accepted enclave. A rule needs either MRENCLAVE, or MRSIGNER together with a
/// product ID and a minimum ISVSVN. The enclave's report must match every field that is set.
///
/// The last four fields are for enclaves that use SGX's key separation and sharing (KSS).
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct EnclaveRule {
    /// MRENCLAVE, the measurement of the enclave's initial contents.
    pub mrenclave: Option<Hex<32>>,
    /// MRSIGNER, the digest of the key that signed the enclave.
    pub mrsigner: Option<Hex<32>>,
    /// ISVPRODID, the number that the signer gave the product.
    pub isv_prod_id: Option<u16>,
    /// The lowest acceptable ISVSVN, which is the enclave's security version.
    pub min_isv_svn: Option<u16>,
    /// ISVFAMILYID, the signer's ID for the product family (KSS).
    pub isv_family_id: Option<Hex<16>>,
    /// ISVEXTPRODID, the signer's extended product ID (KSS).
    pub isv_ext_prod_id: Option<Hex<16>>,
    /// CONFIGID, the configuration that the enclave's loader chose (KSS).
    pub config_id: Option<Hex<64>>,
    /// The lowest acceptable CONFIGSVN, which is the configuration's security version (KSS).
    pub min_config_svn: Option<u16>,
}
