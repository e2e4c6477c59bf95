//! What a machine lacks to be a host or a guest. The checks only read, and see the machine
//! through a [`Probe`].

mod emulator;
pub mod guest;
pub mod kvm;
mod probe;
#[cfg(test)]
mod tests;

pub use probe::{Probe, ThisMachine};

use crate::finding::{Finding, label};

/// What a machine can be used as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Emulator,
    Kvm,
    Guest,
}

/// The checks of one role, by name.
type Findings = Vec<(&'static str, Finding)>;

/// The report, and whether the machine is fit: for `role`, or else for any that it might have.
pub fn examine(probe: &impl Probe, role: Option<Role>) -> (String, bool) {
    let roles = match role {
        Some(role) => vec![role],
        None if guest::is_snp_guest(probe) => vec![Role::Guest],
        None => vec![Role::Kvm, Role::Emulator],
    };
    let (mut text, mut fit) = (String::new(), Vec::new());
    for &examined in &roles {
        let (heading, mut findings) = match examined {
            Role::Emulator => ("As a host with the emulator", emulator::check(probe)),
            Role::Kvm => ("As a host with SEV-SNP", kvm::check(probe)),
            Role::Guest => ("As a guest", guest::check(probe)),
        };
        // Advice on firmware and kernel is of no use to someone who lacks the processor.
        if role.is_none() && examined == Role::Kvm && findings[0].1.has_failed() {
            findings.truncate(1);
        }
        text += &format!("{heading}\n");
        for (name, finding) in &findings {
            text += &format!("{}{finding}", label(name));
        }
        text.push('\n');
        if !findings.iter().any(|(_, finding)| finding.has_failed()) {
            fit.push(examined);
        }
    }
    text += match (&roles[..], &fit[..]) {
        (_, [Role::Guest]) => "This guest is ready for enclaves. Next: nestedsgx selftest\n",
        ([Role::Guest], _) => "This machine cannot run enclaves as it is.\n",
        (_, [Role::Kvm, ..]) => {
            "This host has all that can be checked without a launch.\n\
             Next: nestedsgx run --host kvm -- nestedsgx selftest\n"
        }
        (_, [Role::Emulator]) => {
            "The emulator will work here. It needs no SEV-SNP and no KVM, and gives no confidentiality.\n\
             Next: nestedsgx run -- nestedsgx selftest\n"
        }
        ([Role::Kvm], _) => {
            "`run --host kvm` will not work here. `nestedsgx doctor --host emulator` checks what needs no SEV-SNP.\n"
        }
        _ => "`nestedsgx run` will not work here as it is.\n",
    };
    (text, !fit.is_empty())
}

/// Whether quotes will have their certificates.
fn certificates(probe: &impl Probe) -> Finding {
    const ADVICE: &str = "Put AMD's vcek and ask (.der or .pem) into /run/nestedsgx/certs, or \
        into the folder that NESTEDSGX_CERTS names.";
    match probe.certificates() {
        Ok(names) if names.len() >= 2 => Finding::ok(names.join(", ")),
        Ok(_) => Finding::warning(
            "quotes will lack certificates, so verifiers must bring them",
            ADVICE,
        ),
        Err(error) => Finding::failed(error.to_string(), ADVICE),
    }
}
