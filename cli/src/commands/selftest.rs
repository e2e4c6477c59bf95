//! `nestedsgx selftest`.

use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use nestedsgx_verifier::Hex;

use crate::Installation;
use crate::doctor::{Probe, ThisMachine, guest};
use crate::evidence::print;
use crate::finding::{Grade, label};
use crate::selftest::{Check, Expected};

pub const FAILURE: u8 = 2;

/// Inside the guest, try with a real enclave what the monitor assumes of its host
///
/// The report is fit for a bug report: it holds no key, no chip ID and no name of this machine.
/// The exit status is 0 if no check failed, 1 if one did, and 2 if none could be made.
#[derive(clap::Args)]
pub struct Args {
    /// Make only these checks
    #[arg(value_name = "CHECK")]
    checks: Vec<Check>,
    /// The launch measurement that the host should have computed, as `nestedsgx measure` prints it
    #[arg(long, value_name = "HEX")]
    measurement: Option<Hex<48>>,
}

pub fn execute(args: &Args) -> Result<ExitCode> {
    let installation = Installation::of_this_command()?;
    let machine = ThisMachine(&installation);
    ensure!(
        guest::is_snp_guest(&machine),
        "this machine is not an SEV-SNP guest; try: nestedsgx run -- nestedsgx selftest"
    );
    let driver = guest::driver(&machine);
    ensure!(
        !driver.has_failed(),
        "{} `nestedsgx doctor` checks the rest.",
        driver.sentence()
    );
    print(&describe(&machine, &driver.sentence()))?;

    let expected = Expected {
        measurement: args.measurement.map(|hex| hex.0),
    };
    let all = Check::value_variants().iter().copied();
    let mut grades = Vec::new();
    for check in all.filter(|check| args.checks.is_empty() || args.checks.contains(check)) {
        // If the check brings the VM down, the report ends with its name.
        print(&label(&check.name()))?;
        let finding = check.make(expected);
        print(&finding.to_string())?;
        grades.push(finding.grade);
    }

    let count = |grade| grades.iter().filter(|&&other| other == grade).count();
    let [ok, skipped, warned, failed] =
        [Grade::Ok, Grade::Skipped, Grade::Warning, Grade::Failed].map(count);
    print(&format!(
        "\nok: {ok}, failed: {failed}, warnings: {warned}, skipped: {skipped}\n"
    ))?;
    Ok(u8::from(failed > 0).into())
}

fn describe(machine: &impl Probe, driver: &str) -> String {
    let host = match guest::is_emulated(machine) {
        true => "the SNP emulator, so this report says nothing about hardware",
        false => "SEV-SNP hardware, by its own word",
    };
    let [name, family, model] =
        ["model name", "cpu family", "model"].map(|field| machine.cpuinfo(field));
    let parameter = |name| machine.read(&format!("/sys/module/nestedsgx/parameters/{name}"));
    let facts = [
        ("host", host.to_owned()),
        (
            "processor",
            format!("{name}, family {family}, model {model}"),
        ),
        (
            "vCPUs",
            (machine.read("/proc/cpuinfo").unwrap_or_default().lines())
                .filter(|line| line.starts_with("processor"))
                .count()
                .to_string(),
        ),
        ("kernel", machine.kernel().0),
        ("driver", driver.to_owned()),
        ("exitless", parameter("exitless").unwrap_or_default()),
    ];
    let rows = String::from_iter(facts.map(|(name, fact)| format!("{}{fact}\n", label(name))));
    format!("NestedSGX {} selftest\n{rows}\n", env!("CARGO_PKG_VERSION"))
}
