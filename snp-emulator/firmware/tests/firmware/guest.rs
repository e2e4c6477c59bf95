//! A launch to start from, and a guest that talks to its firmware.

use p384::ecdsa::{self, SigningKey, signature::Signer};
use snp::id_block::{ECDSA_P384_SHA384, IdAuthentication, IdBlock, PublicKey, Signature};
use snp::message::{Envelope, Message};
use snp::report::Report;
use snp::request::{KeyReply, KeyRequest, ReportReply, ReportRequest, Status};
use snp::tcb::TcbVersion;
use snp_firmware::{Chip, Firmware, Launch, LaunchError, LaunchSecrets, Owner};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

pub const TCB: TcbVersion = TcbVersion::milan(4, 1, 24, 219);
pub const VMPCK: [[u8; 32]; 4] = [[0x10; 32], [0x11; 32], [0x12; 32], [0x13; 32]];

/// All that decides a launch. The keys are named by the byte that they repeat.
#[derive(Clone)]
pub struct Setup {
    pub chip: Chip,
    pub policy: u64,
    pub measurement: [u8; 48],
    pub host_data: [u8; 32],
    pub family_id: [u8; 16],
    pub image_id: [u8; 16],
    pub guest_svn: u32,
    pub id_key: Option<u8>,
    pub author_key: Option<u8>,
    pub vmrk: [u8; 32],
}

pub const SETUP: Setup = Setup {
    chip: Chip {
        secret: [1; 32],
        tcb: TCB,
    },
    policy: 0x3_0000,
    measurement: [2; 48],
    host_data: [3; 32],
    family_id: [4; 16],
    image_id: [5; 16],
    guest_svn: 6,
    id_key: Some(7),
    author_key: None,
    vmrk: [8; 32],
};

fn private(key: u8) -> SigningKey {
    SigningKey::from_slice(&[key; 48]).unwrap()
}

pub fn public(key: u8) -> PublicKey {
    let point = private(key).verifying_key().to_sec1_point(false);
    PublicKey::new(point.as_bytes()[1..].try_into().unwrap())
}

fn sign(key: u8, message: &[u8]) -> Signature {
    let signature: ecdsa::Signature = private(key).sign(message);
    Signature::new(&signature.to_bytes().into())
}

impl Setup {
    pub fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    fn owner(&self, id_key: u8) -> Owner {
        let block = IdBlock {
            launch_digest: self.measurement,
            family_id: self.family_id,
            image_id: self.image_id,
            version: IdBlock::VERSION,
            guest_svn: self.guest_svn,
            policy: self.policy,
        };
        let mut proof = IdAuthentication::new_zeroed();
        proof.id_key_algorithm = ECDSA_P384_SHA384;
        proof.id_key = public(id_key);
        proof.id_block_signature = sign(id_key, block.as_bytes());
        if let Some(author) = self.author_key {
            proof.author_key_algorithm = ECDSA_P384_SHA384;
            proof.author_key = public(author);
            proof.id_key_signature = sign(author, proof.id_key.as_bytes());
        }
        Owner {
            block,
            authentication: proof,
            has_author: self.author_key.is_some(),
        }
    }

    /// Launches, after a change that the owner has not signed.
    pub fn try_launch(&self, change: impl FnOnce(&mut Launch)) -> Result<Guest, LaunchError> {
        let mut launch = Launch {
            policy: self.policy,
            measurement: self.measurement,
            host_data: self.host_data,
            owner: self.id_key.map(|key| self.owner(key)),
        };
        change(&mut launch);
        let secrets = LaunchSecrets {
            vmpck: VMPCK,
            vmrk: self.vmrk,
            report_id: [9; 32],
        };
        Ok(Guest {
            firmware: Firmware::launch(self.chip.clone(), &launch, secrets)?,
            sequences: [1; 4],
        })
    }

    pub fn launch(&self) -> Guest {
        self.try_launch(|_| {}).unwrap()
    }
}

pub struct Guest {
    pub firmware: Firmware,
    sequences: [u64; 4],
}

impl Guest {
    pub fn ask<T: FromBytes>(
        &mut self,
        vmpck: u8,
        (kind, version): (u8, u8),
        payload: &(impl IntoBytes + Immutable),
    ) -> T {
        let (key, sequence) = (&VMPCK[vmpck as usize], &mut self.sequences[vmpck as usize]);
        let envelope = Envelope {
            sequence: *sequence,
            kind,
            version,
            vmpck,
        };
        *sequence += 2;
        let request = Message::seal(key, envelope, payload);
        let mut reply = self.firmware.serve(request).unwrap();
        assert_eq!(reply.envelope(), envelope.reply());
        T::read_from_bytes(reply.open(key).unwrap()).unwrap()
    }

    pub fn report(&mut self, vmpck: u8, request: &ReportRequest) -> Result<Report, Status> {
        let reply: ReportReply = self.ask(vmpck, (ReportRequest::KIND, 1), request);
        if reply.status != Status::SUCCESS {
            assert_eq!(reply.report, Report::new_zeroed());
            return Err(reply.status);
        }
        assert_eq!(reply.size, 0x4A0);
        Ok(reply.report)
    }

    pub fn key(&mut self, vmpck: u8, request: &KeyRequest) -> Result<[u8; 32], Status> {
        let reply: KeyReply = self.ask(vmpck, (KeyRequest::KIND, 1), request);
        if reply.status != Status::SUCCESS {
            assert_eq!(reply.key, [0; 32]);
            return Err(reply.status);
        }
        Ok(reply.key)
    }
}
