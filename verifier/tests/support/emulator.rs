//! Evidence as an emulated chip and a monitor make it, for tests to change before it is signed.

#![allow(dead_code, reason = "each test program uses a part")]

use std::ops::Range;
use std::sync::LazyLock;
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use std::{env, fs, process};

use nestedsgx_abi::quote::{self, Quote, ReportBody};
use p384::ecdsa::{self, SigningKey, signature::Signer};
use snp::id_block::{ECDSA_P384_SHA384, Signature};
use snp::report::{Processor, Report};
use snp::tcb::TcbVersion;
use snp_chip::Authority;
use zerocopy::FromZeros;

pub const CHIP_ID: [u8; 64] = [0xC1; 64];
pub const TCB: TcbVersion = TcbVersion::milan(4, 1, 24, 219);
pub const MEASUREMENT: [u8; 48] = [0x11; 48];
pub const MRENCLAVE: [u8; 32] = [0x22; 32];
pub const MRSIGNER: [u8; 32] = [0x33; 32];
pub const NONCE: [u8; 32] = [0x44; 32];
/// The time of every check, in RFC 3339 form. It is `day(0)`.
pub const NOW: &str = "2030-01-01T00:00:00Z";

pub fn day(number: i64) -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(1_893_456_000u64.strict_add_signed(number * 86_400))
}

pub fn days(range: Range<i64>) -> Range<SystemTime> {
    day(range.start)..day(range.end)
}

/// Making it takes seconds, so all test programs keep one beside themselves.
pub static AUTHORITY: LazyLock<Authority> = LazyLock::new(|| {
    let path = env::current_exe()
        .unwrap()
        .with_file_name("test-authority.pem");
    if let Ok(text) = fs::read_to_string(&path) {
        return Authority::from_pem(&text).unwrap();
    }
    let authority = Authority::generate(days(-1000..1000)).unwrap();
    let draft = path.with_extension(process::id().to_string());
    fs::write(&draft, authority.to_pem().unwrap()).unwrap();
    fs::rename(draft, path).unwrap();
    authority
});

pub static VCEK: LazyLock<Vec<u8>> = LazyLock::new(|| vcek(&CHIP_ID, TCB, -100..100));

pub fn key(seed: u8) -> SigningKey {
    SigningKey::from_slice(&[seed; 48]).unwrap()
}

fn chip_key() -> SigningKey {
    key(1)
}

pub fn vcek(chip_id: &[u8; 64], tcb: TcbVersion, validity: Range<i64>) -> Vec<u8> {
    AUTHORITY
        .issue_vcek(
            &chip_key().verifying_key().into(),
            chip_id,
            tcb,
            days(validity),
        )
        .unwrap()
}

pub fn point(key: &SigningKey) -> [u8; 96] {
    key.verifying_key().to_sec1_point(false).as_bytes()[1..]
        .try_into()
        .unwrap()
}

fn sign(key: &SigningKey, message: &[u8]) -> [u8; 96] {
    Signer::<ecdsa::Signature>::sign(key, message)
        .to_bytes()
        .into()
}

/// The policy that [`Evidence::new`] meets.
pub fn policy() -> String {
    let [measurement, mrenclave, nonce] = [&MEASUREMENT[..], &MRENCLAVE, &NONCE].map(hex::encode);
    format!(
        "report_data = \"{nonce}\"\n\n[[monitor]]\nmeasurement = \"{measurement}\"\n\n\
         [[enclave]]\nmrenclave = \"{mrenclave}\"\n"
    )
}

pub struct Evidence {
    pub report: Report,
    pub body: ReportBody,
    pub aik: SigningKey,
    pub certificates: Vec<Vec<u8>>,
}

impl Evidence {
    pub fn new() -> Self {
        let aik = key(2);
        let mut report = Report::new_zeroed();
        report.version = 5;
        report.policy = 0x3_0000;
        report.signature_algorithm = ECDSA_P384_SHA384;
        report.report_data = quote::aik_report_data(&point(&aik));
        report.measurement = MEASUREMENT;
        report.processor = Processor {
            family: 0x19,
            model: 1,
            stepping: 1,
        };
        report.chip_id = CHIP_ID;
        (report.current_tcb, report.reported_tcb) = (TCB, TCB);
        (report.committed_tcb, report.launch_tcb) = (TCB, TCB);

        let mut body = ReportBody::new_zeroed();
        (body.flags, body.xfrm) = (5.into(), 3.into());
        (body.mrenclave, body.mrsigner) = (MRENCLAVE, MRSIGNER);
        (body.isv_prod_id, body.isv_svn) = (7.into(), 3.into());
        body.report_data[..32].copy_from_slice(&NONCE);
        Self {
            report,
            body,
            aik,
            certificates: vec![VCEK.clone(), AUTHORITY.ask().to_vec()],
        }
    }

    pub fn signed_report(&self) -> quote::SnpReport {
        let mut report = self.report.clone();
        report.signature = Signature::new(&sign(&chip_key(), report.signed_bytes()));
        zerocopy::transmute!(report)
    }

    pub fn quote(&self) -> Vec<u8> {
        let (aik, report) = (point(&self.aik), self.signed_report());
        let bare = Quote::new(self.body.clone(), &aik, &report, |message| {
            sign(&self.aik, message)
        });
        let certificates: Vec<_> = self.certificates.iter().map(Vec::as_slice).collect();
        quote::append_certificates(&bare, &certificates, &mut [0; _])
            .unwrap()
            .to_vec()
    }
}
