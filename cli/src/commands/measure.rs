//! `nestedsgx measure`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, anyhow};
use hex::encode;
use nestedsgx_verifier::{BootRule, CommandLine};
use serde_json::{Value, json};

use super::run::Host;
use crate::boot::digests;
use crate::image::Image;
use crate::vm::{self, Kernel, KernelArg, Linux};
use crate::{Installation, evidence};

pub const FAILURE: u8 = evidence::UNREADABLE;

const BOOT: &str = "For a measured boot, with the options that `run` or `start` will get";

/// Print an image's launch measurement, or with --tpm a policy for `verify-boot`
#[derive(clap::Args)]
pub struct Args {
    /// An IGVM file [default: the installed image, or with --tpm the one that has the TPM]
    image: Option<PathBuf>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Print the policy that the boot will meet
    #[arg(help_heading = BOOT, long)]
    tpm: bool,
    /// The Linux kernel [default: that of `run` and `start`, with its initrd]
    #[arg(help_heading = BOOT, long, value_name = "FILE", requires = "tpm")]
    kernel: Option<PathBuf>,
    /// That kernel's initial RAM disk
    #[arg(help_heading = BOOT, long, value_name = "FILE", requires = "kernel")]
    initrd: Option<PathBuf>,
    /// One more parameter on the kernel's command line (repeatable)
    #[arg(help_heading = BOOT, long, value_name = "PARAMETER", requires = "tpm")]
    kernel_arg: Vec<KernelArg>,
    /// What will run the VM
    #[arg(help_heading = BOOT, long, default_value = "emulator", requires = "tpm")]
    host: Host,
    /// The launch will be resident
    #[arg(help_heading = BOOT, long, requires = "tpm")]
    resident: bool,
    /// The kernel will be locked, by --lock or by the guest itself
    #[arg(help_heading = BOOT, long, requires = "tpm")]
    lock: bool,
    /// The whole command line, for a VM that you start with QEMU's -append yourself
    #[arg(help_heading = BOOT, long, value_name = "TEXT", requires = "kernel")]
    #[arg(conflicts_with_all = ["kernel_arg", "host"], allow_hyphen_values = true)]
    command_line: Option<CommandLine>,
}

pub fn execute(args: Args) -> Result<ExitCode> {
    let path = match &args.image {
        Some(path) => path.clone(),
        None if args.tpm => Installation::of_this_command()?.tpm_image()?,
        None => Installation::of_this_command()?.image()?,
    };
    let image = Image::open(&path)?;
    let measurement = encode(image.measurement());
    let text = if args.tpm {
        image.require_tpm(&path)?;
        let mut boots = boots(&args)?;
        boots.iter_mut().for_each(|rule| rule.locked = args.lock);
        let policy = json!({ "monitor": [monitor(&image)], "boot": Value::from_iter(boots.iter().map(boot)) });
        if args.json {
            format!("{policy:#}\n")
        } else {
            tables(&policy)
        }
    } else if args.json {
        format!("{:#}\n", json!({ "measurement": measurement }))
    } else {
        measurement + "\n"
    };
    evidence::print(&text)?;
    Ok(ExitCode::SUCCESS)
}

/// One rule for the user's kernel. Ours has two, since `run` and `start` give it different parameters.
fn boots(args: &Args) -> Result<Vec<BootRule>> {
    let uses_kvm = args.host == Host::Kvm;
    let parse = |line: String| line.parse::<CommandLine>().map_err(|error| anyhow!(error));
    if let Some(kernel) = &args.kernel {
        Kernel::open(kernel, args.initrd.as_deref(), Vec::new())?;
        let initrd = args
            .initrd
            .as_deref()
            .map(digests::initrd)
            .transpose()?
            .flatten();
        let usual = || parse(vm::command_line(uses_kvm, &[], &args.kernel_arg)?);
        let command_line = args.command_line.clone().map_or_else(usual, Ok)?;
        return Ok(vec![BootRule::new(
            digests::kernel(kernel)?,
            initrd,
            command_line,
        )]);
    }

    let installation = Installation::of_this_command()?;
    let kernel = digests::kernel(&installation.kernel()?)?;
    let initrd = digests::initrd(&installation.initramfs()?)?;
    let arguments = Linux::arguments(&args.kernel_arg, args.resident, true, args.lock);
    let rule = |(name, stays_up): (&str, bool)| {
        let mut rule = BootRule::new(
            kernel,
            initrd,
            parse(Linux::command_line(uses_kvm, stays_up, &arguments)?)?,
        );
        rule.name = name.parse().ok();
        Ok(rule)
    };
    [("run", false), ("start", true)]
        .into_iter()
        .map(rule)
        .collect()
}

fn monitor(image: &Image) -> Value {
    json!({
        "measurement": encode(image.measurement()),
        "id_key_digest": image.signing().map(|signing| encode(signing.id_key_digest)),
    })
}

fn boot(rule: &BootRule) -> Value {
    let mut fields = json!({
        "name": rule.name.as_ref().map(|name| name.as_str()),
        "kernel": rule.kernel.to_string(),
        "initrd": rule.initrd.map(|digest| digest.to_string()),
        "command_line": rule.command_line.to_string(),
    });
    if rule.locked {
        fields["locked"] = true.into();
    }
    fields
}

/// Lists of objects as TOML's arrays of tables. TOML has all the escapes that JSON writes for a string.
fn tables(policy: &Value) -> String {
    let mut tables = Vec::new();
    for (name, entries) in policy.as_object().into_iter().flatten() {
        for entry in entries.as_array().into_iter().flatten() {
            let settings = entry
                .as_object()
                .into_iter()
                .flatten()
                .filter(|(_, value)| !value.is_null());
            let lines =
                String::from_iter(settings.map(|(key, value)| format!("{key} = {value}\n")));
            tables.push(format!("[[{name}]]\n{lines}"));
        }
    }
    tables.join("\n")
}
