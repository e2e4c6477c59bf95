//! The options that say which monitor to expect.

use std::path::PathBuf;

use nestedsgx_verifier::{FamilyId, Hex, Policy, Refusal, input};

#[derive(clap::Args)]
pub struct ExpectedMonitor {
    /// The launch measurement, as `measure` prints it
    #[arg(long, value_name = "HEX")]
    measurement: Option<Hex<48>>,
    /// The public key that signed the image. A signed image is refused without it
    #[arg(long, value_name = "FILE")]
    id_key: Option<PathBuf>,
    /// The image's family. With --id-key and --min-guest-svn, it can replace --measurement
    #[arg(long, value_name = "NAME|HEX")]
    family_id: Option<FamilyId>,
    /// The image's least security version
    #[arg(long, value_name = "N")]
    min_guest_svn: Option<u32>,
}

impl ExpectedMonitor {
    /// Lays the options over each of the policy's monitors.
    pub fn apply(&self, policy: &mut Policy) -> Result<(), Refusal> {
        let id_key = self
            .id_key
            .as_ref()
            .map(|path| super::load(path, input::id_key_digest));
        let id_key = id_key.transpose()?.map(Hex);
        for rule in at_least_one(&mut policy.monitors) {
            rule.measurement = self.measurement.or(rule.measurement);
            rule.id_key_digest = id_key.or(rule.id_key_digest);
            rule.family_id = self.family_id.or(rule.family_id);
            rule.min_guest_svn = self.min_guest_svn.or(rule.min_guest_svn);
        }
        Ok(())
    }
}

/// The rules, after adding an empty one if there is none.
pub fn at_least_one<T: Default>(rules: &mut Vec<T>) -> &mut [T] {
    if rules.is_empty() {
        rules.push(T::default());
    }
    rules
}
