//! The protocol, on a fake monitor. Layouts are written out as numbers, so that the tests do not
//! share a mistake with the crate.

use std::sync::Mutex;

use snp::report::Report;
use svsm_api::address::Gpa;
use svsm_api::protocol::{Call, Error, Protocol, Service};
use svsm_api::services::*;
use svsm_attestation::Attestation;
use zerocopy::{FromZeros, IntoBytes};

// The guest has four pages.
const BLOCK: u64 = 8;
const NONCE: u64 = 0x1100;
const REPORT: u64 = 0x2000;
const MANIFEST: u64 = 0x3000;
const END: u64 = 0x4000;

struct Memory(Mutex<Vec<u8>>);

/// What the firmware answers in place of a report.
type Cpu = Option<FirmwareError>;

impl Monitor for &Memory {
    type Cpu = Cpu;

    fn cpu_index(&self, _: &Cpu) -> usize {
        0
    }
}

impl Memory {
    fn with(
        &self,
        at: Gpa,
        length: usize,
        work: impl FnOnce(&mut [u8]),
    ) -> Result<(), NotGuestMemory> {
        assert!(length <= at.room_in_page());
        let mut bytes = self.0.lock().unwrap();
        (at.0 < END)
            .then(|| work(&mut bytes[at.0 as usize..][..length]))
            .ok_or(NotGuestMemory)
    }

    fn bytes(&self, at: u64, length: u64) -> Vec<u8> {
        self.0.lock().unwrap()[at as usize..][..length as usize].to_vec()
    }
}

impl GuestMemory for &Memory {
    fn read_guest(&self, at: Gpa, into: &mut [u8]) -> Result<(), NotGuestMemory> {
        self.with(at, into.len(), |bytes| into.copy_from_slice(bytes))
    }

    fn write_guest(&self, at: Gpa, from: &[u8]) -> Result<(), NotGuestMemory> {
        self.with(at, from.len(), |bytes| bytes.copy_from_slice(from))
    }
}

impl SecureProcessor for &Memory {
    fn report(&self, cpu: &mut Cpu, data: &ReportData) -> Result<Report, FirmwareError> {
        let mut report = Report::new_zeroed();
        report.report_data = *data.bytes();
        cpu.map_or(Ok(report), Err)
    }
}

/// A service whose GUID is one byte over and over, and its manifest.
struct Other(u8, &'static [u8]);

impl Service<Cpu> for Other {
    fn guid(&self) -> [u8; 16] {
        [self.0; 16]
    }

    fn write_manifest(&self, _: &mut Cpu, room: &mut [u8]) -> Result<usize, Error> {
        let manifest = self.1;
        room[..manifest.len()].copy_from_slice(manifest);
        Ok(manifest.len())
    }
}

const OTHERS: [&dyn Service<Cpu>; 2] = [&Other(0xa, b"first"), &Other(0xc, b"the second")];

struct Request {
    number: u32,
    at: u64,
    /// Address and size of report, nonce, manifest and certificates; the GUID; the version.
    words: [u64; 11],
    firmware: Cpu,
}

struct Answer {
    result: Result<(), Error>,
    /// RCX, RDX and R8.
    sizes: [u64; 3],
    memory: Memory,
}

fn all() -> Request {
    Request {
        number: 0,
        at: BLOCK,
        words: [REPORT, 4096, NONCE, 64, MANIFEST, 4096, 0, 0, 0, 0, 0],
        firmware: None,
    }
}

fn single(guid: u8) -> Request {
    let half = u64::from_ne_bytes([guid; 8]);
    let request = Request { number: 1, ..all() };
    request.with(8, half).with(9, half)
}

impl Request {
    fn with(mut self, index: usize, word: u64) -> Self {
        self.words[index] = word;
        self
    }

    fn make(mut self) -> Answer {
        let memory = Memory(Mutex::new(vec![0; END as usize]));
        (&memory).write_guest(Gpa(NONCE), &[7; 64]).unwrap();
        ((&memory).write_guest(Gpa(BLOCK), self.words.as_bytes())).unwrap();
        // Linux passes -1 in the registers that it does not use.
        let mut call = Call {
            number: self.number,
            rcx: self.at,
            rdx: !0,
            r8: !0,
            r9: 0,
        };
        let result = Attestation::new(&memory, &OTHERS).call(&mut self.firmware, &mut call);
        Answer {
            result,
            sizes: [call.rcx, call.rdx, call.r8],
            memory,
        }
    }

    #[track_caller]
    fn expect_manifest(self, manifest: &[u8]) {
        let answer = self.make();
        assert_eq!(answer.result, Ok(()));
        assert_eq!(answer.sizes, [manifest.len() as u64, 0, 0x4a0]);
        assert_eq!(answer.memory.bytes(MANIFEST, answer.sizes[0]), manifest);
        let digest = openssl::sha::sha512(&[&[7; 64], manifest].concat());
        assert_eq!(answer.memory.bytes(REPORT + 0x50, 64), digest);
    }

    #[track_caller]
    fn expect_refusal(self, code: u32) -> [u64; 3] {
        let answer = self.make();
        assert_eq!(answer.result, Err(Error(code)));
        assert_eq!(answer.memory.bytes(REPORT, 4096), [0; 4096]);
        answer.sizes
    }
}

const INVALID_ADDRESS: u32 = 0x8000_0003;
const INVALID_PARAMETER: u32 = 0x8000_0005;

#[test]
fn all_services_are_listed_and_the_report_covers_nonce_and_list() {
    let guid = b"\xbb\x9e\x84\x63\x92\x3d\x70\x46\xa1\xff\x58\xf9\xc9\x4b\x87\xbb";
    let rows: [(&[u8], [u32; 2]); 3] = [
        (guid, [87, 2]),
        (&[0xa; 16], [72, 5]),
        (&[0xc; 16], [77, 10]),
    ];
    let table = rows.map(|(guid, words)| [guid, words.as_bytes()].concat());
    all().expect_manifest(&[&table.concat(), &b"firstthe second"[..]].concat());
}

#[test]
fn one_service_gives_its_own_manifest_alone() {
    single(0xc).expect_manifest(b"the second");
}

#[test]
fn an_unknown_service_version_or_call_is_refused() {
    for request in [single(0xb), single(0xa).with(10, 1)] {
        request.expect_refusal(INVALID_PARAMETER);
    }
    Request { number: 2, ..all() }.expect_refusal(0x8000_0002);
}

#[test]
fn a_short_buffer_is_refused_with_the_sizes_that_would_do() {
    for request in [single(0xa).with(1, 0x49f), single(0xa).with(5, 4)] {
        assert_eq!(request.expect_refusal(INVALID_PARAMETER), [5, 0, 0x4a0]);
    }
    (single(0xa).with(1, 0x4a0).with(5, 5)).expect_manifest(b"first");
}

#[test]
fn the_nonce_has_64_bytes_in_one_page() {
    for (index, word) in [(3, 0), (3, 63), (3, 65), (2, 0x1fc1)] {
        all().with(index, word).expect_refusal(INVALID_PARAMETER);
    }
}

#[test]
fn reserved_bytes_must_be_zero() {
    for (index, bit) in [(1, 32), (3, 16), (3, 63), (5, 63), (7, 32), (10, 32)] {
        let word = single(0xa).words[index] | 1 << bit;
        (single(0xa).with(index, word)).expect_refusal(INVALID_PARAMETER);
    }
}

#[test]
fn buffers_must_be_aligned_memory_of_the_guest() {
    for index in [0, 4] {
        (all().with(index, REPORT + 8)).expect_refusal(INVALID_PARAMETER);
    }
    for (index, address) in [(0, END), (2, END), (4, END), (0, !0xfff)] {
        all().with(index, address).expect_refusal(INVALID_ADDRESS);
    }
    for at in [BLOCK + 4, 0xfc8, END] {
        Request { at, ..all() }.expect_refusal(INVALID_ADDRESS);
    }
}

#[test]
fn a_throttled_request_fails_and_is_never_busy() {
    for error in [FirmwareError::Throttled, FirmwareError::Failed] {
        let firmware = Some(error);
        Request { firmware, ..all() }.expect_refusal(0x8000_1000);
    }
}
