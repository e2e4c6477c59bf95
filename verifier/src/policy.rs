//! What the relying party expects. The fields are the keys of the policy file.

use serde::Deserialize;
use snp::tcb::{Component, Product};

use crate::{FamilyId, Hex, Link, Reason, Refusal, ReportData, input};

/// All that a quote must meet. The default accepts no quote.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    /// What the enclave must have reported.
    pub report_data: Option<ReportData>,
    /// Without `report_data`, accept any. Such a quote may be a replay.
    pub any_report_data: bool,
    /// Accept an enclave that its guest can read and change.
    pub allow_debug_enclave: bool,
    /// What the processor and the VM must meet.
    pub platform: PlatformPolicy,
    /// The monitor must meet one of these.
    #[serde(rename = "monitor")]
    pub monitors: Vec<MonitorRule>,
    /// The enclave must meet one of these.
    #[serde(rename = "enclave")]
    pub enclaves: Vec<EnclaveRule>,
}

impl Policy {
    /// Reads a policy file. An unknown key is an error.
    pub fn from_toml(file: &[u8]) -> Result<Self, Refusal> {
        let invalid = |message: &str| Refusal::new(Reason::InvalidPolicy, Link::Input, message);
        input::check_size(file)?;
        let text = input::text(file).ok_or_else(|| invalid("the policy is not UTF-8 text"))?;
        let policy: Self =
            toml::from_str(&text).map_err(|error| invalid(error.to_string().trim_end()))?;
        for product in [Product::Milan, Product::Genoa] {
            if policy
                .platform
                .minimum
                .of(product)
                .is_some_and(|minimum| minimum.fmc != 0)
            {
                return Err(invalid(&format!(
                    "{} has no TCB component fmc",
                    product.name()
                )));
            }
        }
        Ok(policy)
    }
}

/// What an SNP report must meet, besides being genuine.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PlatformPolicy {
    /// Accept a VM that its host can read and change.
    pub allow_debug: bool,
    /// Accept a VM that a migration agent can export.
    pub allow_migration_agent: bool,
    /// Accept a VM that may run with simultaneous multithreading. The default.
    pub allow_smt: bool,
    /// Accept a VCEK's report whose chip ID the host has hidden.
    pub allow_masked_chip_id: bool,
    /// Require that the firmware has ruled out aliased memory.
    pub require_alias_check: bool,
    /// Refuse unless revocation was checked.
    pub require_crl: bool,
    /// The latest report version to accept. One above 5 is read as version 5.
    pub max_report_version: u32,
    /// The oldest firmware to accept.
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

/// Each product counts versions in its own way, so each has its own minimum.
/// Once one has a minimum, those without are refused.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Minimums {
    /// For Milan.
    pub milan: Option<Minimum>,
    /// For Genoa, Bergamo and Siena.
    pub genoa: Option<Minimum>,
    /// For Turin.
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
}

/// The least that the reported, the committed and the launch TCB must each have.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Minimum {
    /// The first mutable code, on Turin.
    pub fmc: u8,
    /// The boot loader.
    pub bootloader: u8,
    /// The secure processor's operating system.
    pub tee: u8,
    /// The SNP firmware.
    pub snp: u8,
    /// The microcode.
    pub microcode: u8,
    /// Bits that the launch and the current mitigation vector must both have.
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

/// One accepted monitor. It needs a measurement, or an ID key with a family and
/// a minimum guest SVN. Every field that it has must hold.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct MonitorRule {
    /// The launch measurement.
    pub measurement: Option<Hex<48>>,
    /// The owner's key. Without it, the image must be unsigned: whoever signs
    /// an image can read all data sealed under it.
    pub id_key_digest: Option<Hex<48>>,
    /// The key that signed the ID key. Without it, there must be none.
    pub author_key_digest: Option<Hex<48>>,
    /// The family in the ID block.
    pub family_id: Option<FamilyId>,
    /// The least guest SVN in the ID block.
    pub min_guest_svn: Option<u32>,
}

/// One accepted enclave. It needs MRENCLAVE, or MRSIGNER with a product ID and
/// a minimum ISVSVN. Every field that it has must hold.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct EnclaveRule {
    /// The enclave's measurement.
    pub mrenclave: Option<Hex<32>>,
    /// The digest of its signer's key.
    pub mrsigner: Option<Hex<32>>,
    /// Its product ID.
    pub isv_prod_id: Option<u16>,
    /// Its least ISVSVN.
    pub min_isv_svn: Option<u16>,
    /// Its product family, with KSS.
    pub isv_family_id: Option<Hex<16>>,
    /// Its extended product ID, with KSS.
    pub isv_ext_prod_id: Option<Hex<16>>,
    /// Its configuration, with KSS.
    pub config_id: Option<Hex<64>>,
    /// Its least CONFIGSVN, with KSS.
    pub min_config_svn: Option<u16>,
}
