//! Which events keep sealed data readable. `docs/reference/sealing.md` has the same table,
//! whose upgrades and downgrades are in [`super::upgrading`].

use igvm::{IgvmFile, IgvmInitializationHeader, IgvmRevision};

use super::*;

const SECRET: &str = "swordfish";
pub const POLICIES: [&str; 2] = ["mrenclave", "mrsigner"];
const MAC_MISMATCH: &str = "MAC mismatch";

/// A build of the `seal` sample, with its signature.
pub struct Sealer {
    sgxs: PathBuf,
    signature: PathBuf,
}

/// The first release: the stored key signs it, at ISVSVN 1.
pub static FIRST: LazyLock<Sealer> = LazyLock::new(|| {
    Sealer::sign(
        &build("samples/seal.sgxs"),
        &stored("signing-key.pem"),
        "--isvsvn=1",
    )
});

/// What [`FIRST`] has sealed at [`home`], under each policy.
static BLOBS: LazyLock<[String; 2]> = LazyLock::new(|| {
    let mut vm = home();
    POLICIES.map(|policy| FIRST.seal(&mut vm, policy))
});

impl Sealer {
    fn sign(sgxs: &Path, key: &Path, options: &str) -> Self {
        let (sgxs, signature) = (sgxs.to_owned(), new_path("seal.sig"));
        let options: Vec<_> = options.split(' ').collect();
        let mut arguments: Vec<&dyn AsRef<OsStr>> = vec![&"--key", &key, &sgxs, &signature];
        arguments.extend(options.iter().map(|option| option as &dyn AsRef<OsStr>));
        host("bin/sgxs-sign", &arguments, b"").expect_status(0);
        Self { sgxs, signature }
    }

    fn run(&self, vm: &mut Vm, arguments: &str) -> Output {
        let Self { sgxs, signature } = self;
        let command = format!("ftxsgx-runner --signature file={signature:?} {sgxs:?} {arguments}");
        vm.guest.run(&command)
    }

    #[track_caller]
    pub fn seal(&self, vm: &mut Vm, policy: &str) -> String {
        line(self.run(vm, &format!("seal {policy} {SECRET}")))
    }

    #[track_caller]
    pub fn opens(&self, vm: &mut Vm, policy: &str, blob: &str) {
        assert_eq!(line(self.run(vm, &format!("open {policy} {blob}"))), SECRET);
    }

    #[track_caller]
    pub fn is_refused(&self, vm: &mut Vm, policy: &str, blob: &str, words: &str) {
        expect_refusal(self.run(vm, &format!("open {policy} {blob}")), words);
    }
}

/// Checks that a guest gets keys, but not those of [`home`].
#[track_caller]
pub fn opens_nothing_from_home(vm: &mut Vm) {
    for (policy, blob) in POLICIES.iter().zip(&*BLOBS) {
        FIRST.is_refused(vm, policy, blob, MAC_MISMATCH);
    }
}

/// The installed image after a change to its headers.
fn changed_image(change: impl FnOnce(&mut [IgvmInitializationHeader])) -> PathBuf {
    let file = IgvmFile::new_from_binary(&fs::read(installed()).unwrap(), None).unwrap();
    let mut headers = file.initializations().to_vec();
    change(&mut headers);
    let mut bytes = Vec::new();
    let file = IgvmFile::new(
        IgvmRevision::V1,
        file.platforms().to_vec(),
        headers,
        file.directives().to_vec(),
    );
    file.unwrap().serialize(&mut bytes).unwrap();
    new_file("changed.igvm", bytes)
}

#[test]
fn the_stored_blobs_open() {
    for name in ["blob", "blob-1"] {
        let blob = fs::read_to_string(stored(name)).unwrap();
        FIRST.opens(&mut home(), "mrsigner", blob.trim_end());
    }
}

#[test]
fn a_blob_cannot_be_passed_off_as_one_of_another_format() {
    const START: &str = "4e5347585345414c01";
    let old = fs::read_to_string(stored("blob")).unwrap();
    let stripped = BLOBS[1].strip_prefix(START).unwrap();
    for blob in [stripped, &format!("{START}{}", old.trim_end())] {
        FIRST.is_refused(&mut home(), "mrsigner", blob, MAC_MISMATCH);
    }
}

#[test]
fn mrsigner_data_outlives_a_rebuild_and_mrenclave_data_does_not() {
    let (elf, rebuilt) = (build("tests/seal.elf"), new_path("rebuilt.sgxs"));
    let (heap, stack) = ("--heap-size=0x80000", "--stack-size=0x10000");
    host(
        "bin/ftxsgx-elf2sgxs",
        &[&elf, &heap, &stack, &"--output", &rebuilt],
        b"",
    )
    .expect_status(0);
    let second = Sealer::sign(&rebuilt, &stored("signing-key.pem"), "--isvsvn=2");

    let [for_enclave, for_signer] = &*BLOBS;
    let vm = &mut home();
    second.opens(vm, "mrsigner", for_signer);
    second.is_refused(vm, "mrenclave", for_enclave, MAC_MISMATCH);
    let newer = second.seal(vm, "mrsigner");
    FIRST.is_refused(vm, "mrsigner", &newer, "SGX_INVALID_ISVSVN");
}

#[test]
fn no_other_signer_product_or_debug_enclave_opens_it() {
    let [for_enclave, for_signer] = &*BLOBS;
    let (own_key, other_key) = (stored("signing-key.pem"), build("samples/signing-key.pem"));
    let [signer, product, debug] = [
        (&other_key, "--isvsvn=1"),
        (&own_key, "--isvsvn=1 --isvprodid=1"),
        (&own_key, "--isvsvn=1 --debug"),
    ]
    .map(|(key, options)| Sealer::sign(&FIRST.sgxs, key, options));

    let vm = &mut home();
    for other in [&signer, &product, &debug] {
        other.is_refused(vm, "mrsigner", for_signer, MAC_MISMATCH);
    }
    debug.is_refused(vm, "mrenclave", for_enclave, MAC_MISMATCH);
    // As on SGX, MRENCLAVE data belongs to the code, whoever signs it.
    signer.opens(vm, "mrenclave", for_enclave);
}

#[test]
fn a_tcb_out_of_range_gives_an_error_and_no_key() {
    const MICROCODE: usize = 11 + 7;
    let mut blob = hex::decode(&BLOBS[1]).unwrap();
    for (version, words) in [(255, "SGX_INVALID_CPUSVN"), (0, MAC_MISMATCH)] {
        blob[MICROCODE] = version;
        FIRST.is_refused(&mut home(), "mrsigner", &hex::encode(&blob), words);
    }
}

#[test]
fn the_genuine_image_signed_by_another_owner_is_refused_and_opens_nothing() {
    let image = sign(&IMAGE, &CHIP.join("id-key.pem"), 1);
    let vm = &mut Vm::boot(&CHIP, &image, TCB, &[]);
    let verdict = verify(&vm.quote("01"), "quote", "01");
    assert_eq!(verdict["measurement"], inspect(&IMAGE)["measurement"]);
    assert_eq!(verdict["reason"], "id_key_mismatch");
    opens_nothing_from_home(vm);
}

#[test]
fn a_debug_launch_is_refused_and_opens_nothing() {
    const DEBUG: u64 = 1 << 19;
    let image = changed_image(|headers| {
        let [IgvmInitializationHeader::GuestPolicy { policy, .. }] = headers else {
            panic!("{headers:?}");
        };
        *policy |= DEBUG;
    });
    let image = sign(&image, &stored("id-key.pem"), 1);
    let vm = &mut Vm::boot(&CHIP, &image, TCB, &[]);
    assert_eq!(
        verify(&vm.quote("01"), "quote", "01")["reason"],
        "debug_allowed"
    );
    opens_nothing_from_home(vm);
}
