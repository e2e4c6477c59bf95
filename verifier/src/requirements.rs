//! [`Requirements`], which is all that a policy file can ask for.

use nestedsgx_abi::quote::ReportBody;
use snp::report::Report;

use crate::refusal::alternatives;
use crate::{
    BootRule, ChipId, EnclaveRule, Link, MonitorRule, Name, PlatformPolicy, Policy, Reason, Refusal,
};

/// Everything that evidence must satisfy. A program may list all fields of a [`Policy`], so that
/// structure cannot grow, and the policy file's other keys are fields of this one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Requirements {
    /// The accepted platforms, monitors, enclaves and report data.
    pub policy: Policy,
    /// Accept only a launch whose guest can neither cause nor see the enclave's page faults.
    pub require_resident: bool,
    /// Accept only these chips, if this is set.
    pub chips: Option<Vec<ChipId>>,
    /// Names for monitors. A verdict shows the first whose rule the monitor meets. These rules
    /// accept nothing, and a name stays true if the caller changes the rules of `policy`.
    pub monitor_names: Vec<(Name, MonitorRule)>,
    /// Names for enclaves, which work as those for monitors do.
    pub enclave_names: Vec<(Name, EnclaveRule)>,
    /// The accepted boots of the guest, which only evidence of a boot can show.
    pub boots: Vec<BootRule>,
}

impl Requirements {
    /// Fails if these ask for anything that a bare SNP report cannot show, and so would go unchecked.
    pub fn check_is_for_reports(&self) -> Result<(), Refusal> {
        let policy = &self.policy;
        let has_rules =
            !policy.monitors.is_empty() || !policy.enclaves.is_empty() || !self.boots.is_empty();
        if has_rules || policy.report_data.is_some() || self.require_resident {
            let message = "a bare report is checked only against a policy's [platform]; remove the \
                rest, or verify a quote";
            return Err(Refusal::new(Reason::InvalidPolicy, Link::Input, message));
        }
        Ok(())
    }

    /// Fails if these ask for anything that evidence of a boot cannot show.
    pub fn check_is_for_boots(&self) -> Result<(), Refusal> {
        let policy = &self.policy;
        if !policy.enclaves.is_empty() || policy.report_data.is_some() || self.require_resident {
            let message = "a boot is checked only against a policy's [platform], [[monitor]] and [[boot]]; \
                remove the rest, or verify a quote";
            return Err(Refusal::new(Reason::InvalidPolicy, Link::Input, message));
        }
        Ok(())
    }

    /// Fails if these ask for anything that the head of a protected log cannot show.
    pub fn check_is_for_logs(&self) -> Result<(), Refusal> {
        if self.check_is_for_boots().is_err() || !self.boots.is_empty() {
            let message = "a log is checked only against a policy's [platform] and [[monitor]]; remove the rest";
            return Err(Refusal::new(Reason::InvalidPolicy, Link::Input, message));
        }
        Ok(())
    }

    /// Fails if these ask for anything that an enclave's quote cannot show.
    pub fn check_is_for_quotes(&self) -> Result<(), Refusal> {
        if !self.boots.is_empty() {
            let message = "a quote does not show how the guest booted; remove [[boot]] from the policy, \
                or use `nestedsgx verify-boot`";
            return Err(Refusal::new(Reason::InvalidPolicy, Link::Input, message));
        }
        Ok(())
    }

    pub(crate) fn check_mode(&self, enclave: &ReportBody) -> Result<(), Refusal> {
        if self.require_resident && !enclave.is_resident() {
            let message = "the launch is not resident, so the guest can trace the enclave's pages";
            return Err(Refusal::new(Reason::NotResident, Link::Monitor, message)
                .hint("Whoever runs the VM must start it with --resident."));
        }
        Ok(())
    }

    pub(crate) fn check_chip(&self, report: &Report) -> Result<(), Refusal> {
        let found = ChipId::of(report);
        match &self.chips {
            Some(chips) if !found.is_some_and(|found| chips.contains(&found)) => {
                let message = "the policy does not accept this chip";
                let found = found.map_or("a hidden chip ID".into(), |id| id.to_string());
                Err(Refusal::new(Reason::ChipNotAccepted, Link::Report, message)
                    .values(alternatives(chips), found))
            }
            _ => Ok(()),
        }
    }
}

impl From<Policy> for Requirements {
    fn from(policy: Policy) -> Self {
        Self {
            policy,
            ..Self::default()
        }
    }
}

impl From<PlatformPolicy> for Requirements {
    fn from(platform: PlatformPolicy) -> Self {
        Self::from(Policy {
            platform,
            ..Policy::default()
        })
    }
}
