//! Enclaves with a chosen identity, and the leaves that use their keys.

use openssl::pkey::PKey;
use openssl::sign::Signer;
use openssl::symm::Cipher;
use zerocopy::{FromZeros, Immutable, IntoBytes};

use crate::prelude::*;

/// Key names.
pub const EINITTOKEN: u16 = 0;
pub const PROVISION: u16 = 1;
pub const PROVISION_SEAL: u16 = 2;
pub const REPORT: u16 = 3;
pub const SEAL: u16 = 4;

/// Bits of KEYPOLICY.
pub const MRENCLAVE: u16 = 0x01;
pub const MRSIGNER: u16 = 0x02;
pub const NOISVPRODID: u16 = 0x04;
pub const CONFIGID: u16 = 0x08;
pub const ISVFAMILYID: u16 = 0x10;
pub const ISVEXTPRODID: u16 = 0x20;

/// Attributes.
pub const PROVISIONKEY: u64 = 0x10;
pub const EINITTOKEN_KEY: u64 = 0x20;

/// Error codes.
pub const INVALID_ATTRIBUTE: u64 = 2;
pub const INVALID_CPUSVN: u64 = 32;
pub const INVALID_ISVSVN: u64 = 64;
pub const INVALID_KEYNAME: u64 = 256;

/// Where in the page `DATA` EGETKEY's output goes, and what is there before.
pub const OUTPUT: usize = 0xff0;
pub const UNTOUCHED: [u8; 16] = [0xff; 16];

pub fn cmac(cipher: Cipher, key: &[u8], data: &[u8]) -> Vec<u8> {
    let key = PKey::cmac(&cipher, key).unwrap();
    Signer::new_without_digest(&key)
        .unwrap()
        .sign_oneshot_to_vec(data)
        .unwrap()
}

#[derive(Clone, Copy, FromZeros, IntoBytes, Immutable)]
#[repr(C)]
pub struct KeyRequest {
    pub name: u16,
    pub policy: u16,
    pub isvsvn: u16,
    pub reserved1: u16,
    pub cpusvn: [u8; 16],
    pub flags_mask: u64,
    pub xfrm_mask: u64,
    pub keyid: [u8; 32],
    pub miscmask: u32,
    pub configsvn: u16,
    pub reserved2: [u8; 434],
}

impl KeyRequest {
    /// A request at the platform's CPUSVN that needs no KSS.
    pub fn new(name: u16, policy: u16) -> Self {
        Self {
            name,
            policy,
            isvsvn: 5,
            cpusvn: CPUSVN,
            keyid: [0x1d; 32],
            ..Self::new_zeroed()
        }
    }
}

/// All that tells one enclave from another.
#[derive(Clone, Copy)]
pub struct Identity {
    pub flags: u64,
    pub xfrm: u64,
    pub miscselect: u32,
    pub mrenclave: [u8; 32],
    pub mrsigner: [u8; 32],
    pub configid: [u8; 64],
    pub isvprodid: u16,
    pub isvsvn: u16,
    pub configsvn: u16,
    pub isvfamilyid: [u8; 16],
    pub isvextprodid: [u8; 16],
}

/// An enclave that may have every key.
pub const IDENTITY: Identity = Identity {
    flags: 0x1 | MODE64BIT | PROVISIONKEY | EINITTOKEN_KEY | KSS,
    xfrm: 7,
    miscselect: 1,
    mrenclave: [0xe1; 32],
    mrsigner: [0x51; 32],
    configid: [0xc1; 64],
    isvprodid: 0x0102,
    isvsvn: 7,
    configsvn: 9,
    isvfamilyid: [0xfa; 16],
    isvextprodid: [0xe7; 16],
};

impl App {
    pub fn on(platform: Fake) -> Self {
        let image = Image::new();
        let mut app = image.launch_with(Driver::on(platform), &image.sign());
        app.assume(IDENTITY);
        app
    }

    pub fn with_keys() -> Self {
        Self::on(Fake::new(EPC_PAGES as usize, 0))
    }

    /// Overwrites the SECS, which spares a signature for each identity. The tests
    /// of EREPORT show that ECREATE and EINIT fill these same fields.
    pub fn assume(&mut self, identity: Identity) {
        let secs = Page(self.driver.read_epc::<[u8; 296]>(self.secs_page, 0).into())
            .with(secs::MISCSELECT, identity.miscselect)
            .with(secs::ATTRIBUTES, [identity.flags, identity.xfrm])
            .with(64, identity.mrenclave)
            .with(128, identity.mrsigner)
            .with(secs::CONFIGID, identity.configid)
            .with(
                256,
                [identity.isvprodid, identity.isvsvn, identity.configsvn],
            )
            .with(264, [identity.isvfamilyid, identity.isvextprodid]);
        let secs: [u8; 296] = secs.0.try_into().unwrap();
        self.driver.write_epc(self.secs_page, 0, secs);
    }

    /// Scripts an EGETKEY, with all status flags set.
    pub fn then_egetkey(&mut self, request: KeyRequest) {
        let data = self.pages[&DATA];
        self.driver.write_epc(data, 0, request);
        self.driver.write_epc(data, OUTPUT, UNTOUCHED);
        self.then(|context, _| {
            context.rflags = 0xad7;
            enclu(context, [1, DATA, DATA + OUTPUT as u64, 0])
        });
    }

    /// Runs the scripted EGETKEY to its end, and checks what goes with its result.
    #[track_caller]
    pub fn finish_egetkey(&mut self, entry: Enter) -> Result<[u8; 16], u64> {
        self.then(|context, cpu| {
            let [rax, rcx, rdx, rbx] = *context.gpr.first_chunk().unwrap();
            assert_eq!([rbx, rcx, rdx], [DATA, DATA + OUTPUT as u64, 0]);
            assert_eq!(context.rip, ENCLU + 3);
            assert_eq!(context.rflags, if rax == 0 { 0x202 } else { 0x242 });
            context.gpr[2] = rax;
            eexit(context, cpu)
        });
        let code = self.enter(entry).registers.rdx;
        let output = self.read(DATA, OUTPUT);
        assert_eq!(output == UNTOUCHED, code != 0);
        if code == 0 { Ok(output) } else { Err(code) }
    }

    #[track_caller]
    pub fn egetkey(&mut self, request: KeyRequest) -> Result<[u8; 16], u64> {
        self.then_egetkey(request);
        self.finish_egetkey(self.eenter(TCS0))
    }

    pub fn ereport(&mut self, target: [u8; 512], data: [u8; 64]) -> [u8; 432] {
        self.driver.write_epc(self.pages[&DATA], 0, target);
        self.driver.write_epc(self.pages[&DATA], 512, data);
        self.then(|context, _| enclu(context, [0, DATA, DATA + 512, DATA + 1024]));
        self.run(eexit);
        self.read(DATA, 1024)
    }

    /// Whether this enclave finds the report's MAC right.
    pub fn accepts(&mut self, report: &[u8; 432]) -> bool {
        let key = self.egetkey(KeyRequest {
            keyid: report[384..416].try_into().unwrap(),
            ..KeyRequest::new(REPORT, 0)
        });
        cmac(Cipher::aes_128_cbc(), &key.unwrap(), &report[..384]) == report[416..]
    }

    pub fn firmware_requests(&self) -> u32 {
        self.driver.fake().state().firmware_requests
    }

    pub fn fail_firmware(&self, errors: &[FirmwareError]) {
        self.driver.fake().state().firmware_errors.extend(errors);
    }
}
