//! `nestedsgx sign`.

use std::path::{self, Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use nestedsgx_verifier::{FamilyId, json};
use serde_json::{Value, json};
use sgx_isa::{Attributes, AttributesFlags, Sigstruct};

use crate::draft::{Draft, write_atomically};
use crate::enclave::{Scratch, Settings, elf, sgxs, sigstruct, tools};
use crate::evidence::{self, describe};
use crate::image::{self, Identity, Image};
use crate::report::report;

pub const FAILURE: u8 = evidence::UNREADABLE;

const X87_AND_SSE: u64 = 3;
const AVX: u64 = 4;

/// Sign an enclave with its author's key, or the monitor's image with the owner's ID key
///
/// An ELF file of Fortanix's target becomes a release enclave, NAME.sgxs with its signature NAME.sig,
/// in the sizes that its Cargo.toml gives. An SGXS file gets only the signature.
///
/// An image's signature lets sealed data outlive monitor upgrades. Whoever holds the ID key can
/// read all data sealed under it. Keep it off the hosts.
#[derive(clap::Args)]
pub struct Args {
    /// The enclave's ELF or SGXS file; or the IGVM file, in which any ID block is replaced
    #[arg(value_name = "FILE")]
    input: PathBuf,
    /// The private key, PEM or DER: P-384 for an image, RSA-3072 with exponent 3 for an enclave
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
    /// The security version. It opens data sealed at this or a lower one
    #[arg(long, value_name = "N")]
    svn: u32,
    /// Enclaves of one key and product ID share data sealed to their signer [default: 0]
    #[arg(long, value_name = "N")]
    isv_prod_id: Option<u16>,
    /// The Cargo.toml of an ELF file's package [default: that of the package with the file's name]
    #[arg(long, value_name = "FILE")]
    manifest_path: Option<PathBuf>,
    /// Images of one key and family share sealed data: a name of up to 16 characters, or 32 hex digits
    #[arg(long, value_name = "NAME|HEX", default_value_t = FamilyId::DEFAULT)]
    family_id: FamilyId,
    /// Where to write the SGXS file of an ELF file, the signature of an SGXS file, or the signed image
    /// [default: FILE.sgxs; FILE with .sig; FILE]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Elf,
    Sgxs,
    Image,
}

pub fn execute(args: &Args) -> Result<ExitCode> {
    let input = &args.input;
    let (kind, default_output) = match () {
        () if elf::is_at(input) => (Kind::Elf, input.with_added_extension("sgxs")),
        () if sgxs::is_at(input) => (Kind::Sgxs, input.with_extension("sig")),
        () => (Kind::Image, input.clone()),
    };
    let misfit = [
        (
            "--family-id",
            "an image",
            args.family_id != FamilyId::DEFAULT && kind != Kind::Image,
        ),
        (
            "--isv-prod-id",
            "an enclave",
            args.isv_prod_id.is_some() && kind == Kind::Image,
        ),
        (
            "--manifest-path",
            "an ELF file",
            args.manifest_path.is_some() && kind != Kind::Elf,
        ),
    ];
    for (option, purpose, is_misfit) in misfit {
        ensure!(
            !is_misfit,
            "{option} is for {purpose}, and {input:?} is not one"
        );
    }
    let output = args.output.clone().unwrap_or(default_output);
    ensure!(output != Path::new("-"), "name a file with --output");
    check_harmless(args, kind, &output)?;
    let description = match kind {
        Kind::Elf => sign_elf(args, &output)?,
        Kind::Sgxs => write_signature(&sign_sgxs(args, input, X87_AND_SSE)?, &output)?,
        Kind::Image => sign_image(args, &output)?,
    };
    evidence::print(&describe::table(&description, ""))?;
    Ok(ExitCode::SUCCESS)
}

/// Only an image is ever replaced by its signed form.
fn check_harmless(args: &Args, kind: Kind, output: &Path) -> Result<()> {
    let enclave = (kind != Kind::Image).then_some((&args.input, "the enclave"));
    for (input, what) in enclave.into_iter().chain([(&args.key, "the key")]) {
        let [input, output] = [input, output].map(|path| fs::canonicalize(path).ok());
        ensure!(
            input.is_none() || input != output,
            "the signature would replace {what}; name another file with --output"
        );
    }
    Ok(())
}

fn sign_image(args: &Args, output: &Path) -> Result<Value> {
    let unsigned = Image::open(&args.input)?;
    let key = image::read_id_key(&args.key)?;
    let identity = Identity {
        family_id: args.family_id,
        guest_svn: args.svn,
    };
    let signed = unsigned.sign(&key, identity)?;
    let description = super::inspect::image(&Image::parse(&signed)?);
    write_atomically(output, &signed).map(|()| description)
}

/// Lays the enclave out as `cargo-runner` does, but without the switch that makes it print its panics.
fn sign_elf(args: &Args, output: &Path) -> Result<Value> {
    let signature_file = output.with_extension("sig");
    ensure!(
        output
            .extension()
            .is_some_and(|extension| extension == "sgxs"),
        "--output names the enclave, as in NAME.sgxs"
    );
    check_harmless(args, Kind::Elf, &signature_file)?;
    let manifest = args
        .manifest_path
        .clone()
        .map_or_else(|| manifest_of(&args.input), Ok)?;
    let mut settings = Settings::read(&manifest)?;
    settings.debug = false;
    settings.warnings().for_each(report);
    if settings.threads.is_none() {
        report(format_args!(
            "warning: {manifest:?} does not set `threads`, so MRENCLAVE depends on this machine"
        ));
    }

    let scratch = Scratch::new()?;
    let draft = scratch.path().join("enclave.sgxs");
    tools::convert(&args.input, &settings, &draft)?;
    let signature = sign_sgxs(args, &draft, X87_AND_SSE | AVX)?;
    // Neither file is replaced unless both can be written.
    let enclave = Draft::new(output, &fs::read(draft)?)?;
    let description = write_signature(&signature, &signature_file)?;
    enclave.commit()?;
    let files = json!({
        "enclave": output.to_string_lossy(),
        "signature": signature_file.to_string_lossy(),
        "sizes_from": manifest.to_string_lossy(),
    });
    Ok(json::merge(files, description))
}

/// Looks upwards from the working directory and from the ELF file, for a package of the file's name.
fn manifest_of(elf: &Path) -> Result<PathBuf> {
    let name = elf.file_name().unwrap_or_default().to_string_lossy();
    let starts = [env::current_dir()?, path::absolute(elf)?];
    let folders = starts.iter().flat_map(|start| start.ancestors());
    let is_its = |path: &PathBuf| Settings::package_name(path).is_some_and(|it| it == name);
    (folders.map(|it| it.join("Cargo.toml")).find(is_its)).with_context(|| {
        format!(
            "no package named {name:?} is at hand to give the enclave's sizes; use --manifest-path"
        )
    })
}

/// Gives the enclave what `sgxs-sign` does by default: its loader may choose only DEBUG.
fn sign_sgxs(args: &Args, enclave: &Path, xfrm: u64) -> Result<Sigstruct> {
    let today = Timestamp::now().strftime("%Y%m%d").to_string();
    let fields = Sigstruct {
        date: u32::from_str_radix(&today, 16)?,
        miscmask: !0,
        attributes: Attributes {
            flags: AttributesFlags::MODE64BIT,
            xfrm,
        },
        attributemask: [!AttributesFlags::DEBUG.bits(), !X87_AND_SSE],
        enclavehash: sgxs::measure(enclave)?,
        isvprodid: args.isv_prod_id.unwrap_or(0),
        isvsvn: (args.svn.try_into().ok()).context("an enclave's --svn is at most 65535")?,
        ..Sigstruct::default()
    };
    Ok(sigstruct::sign(fields, &sigstruct::read_key(&args.key)?))
}

fn write_signature(signature: &Sigstruct, output: &Path) -> Result<Value> {
    let bytes: &[u8] = signature.as_ref();
    let earlier = (output
        .is_file()
        .then(|| evidence::read(output, sigstruct::SIZE)))
    .and_then(Result::ok);
    let terms = |it: &Sigstruct| (it.isvprodid, it.attributes.xfrm);
    if let Some(earlier) = earlier.and_then(|bytes| Sigstruct::try_copy_from(&bytes))
        && terms(&earlier) != terms(signature)
    {
        let (product, xfrm) = terms(&earlier);
        report(format_args!(
            "warning: unlike the new signature, the old one had ISVPRODID {product} and XFRM {xfrm:#x}"
        ));
    }
    write_atomically(output, bytes)?;
    Ok(super::inspect::sigstruct(bytes.try_into()?))
}
