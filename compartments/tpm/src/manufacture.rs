//! What a factory does to a TPM before it ships: it chooses the PCR banks and reads out the keys.

use alloc::vec::Vec;

use tpm2_protocol::data::{
    Tpm2bPublic, TpmAlgId, TpmEccCurve, TpmRh, TpmSu, TpmaObject, TpmlPcrSelection, TpmsEccParms,
    TpmsEccPoint, TpmsRsaParms, TpmsSchemeHash, TpmtEccScheme, TpmtPublic, TpmtSymDef,
    TpmuAsymScheme, TpmuPublicId, TpmuPublicParms, TpmuSymKeyBits, TpmuSymMode,
};
use tpm2_protocol::frame::{
    TpmCreatePrimaryCommand, TpmCreatePrimaryResponse, TpmPcrAllocateCommand, TpmShutdownCommand,
    TpmStartupCommand,
};
use tpm2_protocol::{TpmMarshal, TpmResult};

use crate::commands::send;
use crate::libtpms::Tpm;

/// PolicyA of the TCG's EK Credential Profile: whoever knows the endorsement hierarchy's password.
const ENDORSEMENT_POLICY: &[u8] =
    b"\x83\x71\x97\x67\x44\x84\xb3\xf8\x1a\x90\xcc\x8d\x46\xa5\xd7\x24\
    \xfd\x52\xd7\x6e\x06\x52\x0b\x64\xf2\xa1\xda\x1b\x33\x14\x69\xaa";

/// Makes a TPM that waits for TPM2_Startup. Also returns the public areas of its endorsement key and
/// its attestation key. Both are primary keys, so the guest gets them again from their templates.
pub fn new_tpm() -> (Tpm, [Vec<u8>; 2]) {
    // SAFETY: only `main` calls this function, once.
    let mut tpm = unsafe { Tpm::new() };
    let keys = prepare(&mut tpm).expect("a new TPM takes these commands");
    tpm.power_cycle();
    (tpm, keys)
}

fn prepare(tpm: &mut Tpm) -> TpmResult<[Vec<u8>; 2]> {
    let (handles, clear) = ([], TpmSu::Clear);
    send(
        tpm,
        0,
        &TpmStartupCommand {
            handles,
            startup_type: clear,
        },
    )?;
    keep_only_the_sha256_bank(tpm)?;
    let keys = [
        create(tpm, endorsement_key()?)?,
        create(tpm, attestation_key())?,
    ];
    send(
        tpm,
        0,
        &TpmShutdownCommand {
            handles,
            shutdown_type: clear,
        },
    )?;
    Ok(keys)
}

/// OVMF would hash the kernel and the initrd once more for each further bank.
fn keep_only_the_sha256_bank(tpm: &mut Tpm) -> TpmResult<()> {
    let mut pcr_allocation = TpmlPcrSelection::new();
    for hash in [
        TpmAlgId::Sha1,
        TpmAlgId::Sha256,
        TpmAlgId::Sha384,
        TpmAlgId::Sha512,
    ] {
        let pcrs = if hash == TpmAlgId::Sha256 {
            u32::MAX
        } else {
            0
        };
        pcr_allocation.try_push(tpm_commands::bank(hash, pcrs)?)?;
    }
    let handles = [TpmRh::Platform.value().into()];
    send(
        tpm,
        0,
        &TpmPcrAllocateCommand {
            handles,
            pcr_allocation,
        },
    )
    .map(drop)
}

/// The attributes of a key that is born in the TPM, never leaves it, and works only on the TPM's own
/// structures.
fn restricted() -> TpmaObject {
    TpmaObject::FIXED_TPM
        | TpmaObject::FIXED_PARENT
        | TpmaObject::SENSITIVE_DATA_ORIGIN
        | TpmaObject::RESTRICTED
}

/// Template L-1 of the TCG's EK Credential Profile, which `tpm2_createek` and COCONUT-SVSM use too.
fn endorsement_key() -> TpmResult<TpmtPublic> {
    Ok(TpmtPublic {
        object_type: TpmAlgId::Rsa,
        name_alg: TpmAlgId::Sha256,
        object_attributes: restricted() | TpmaObject::ADMIN_WITH_POLICY | TpmaObject::DECRYPT,
        auth_policy: ENDORSEMENT_POLICY.try_into()?,
        parameters: TpmuPublicParms::Rsa(TpmsRsaParms {
            symmetric: TpmtSymDef {
                algorithm: TpmAlgId::Aes,
                key_bits: TpmuSymKeyBits::Aes(128.into()),
                mode: TpmuSymMode::Aes(TpmAlgId::Cfb),
            },
            key_bits: 2048.into(),
            ..TpmsRsaParms::default()
        }),
        unique: TpmuPublicId::Rsa([0; 256][..].try_into()?),
    })
}

/// A key that signs quotes with ECDSA on P-384. An endorsement key cannot sign.
fn attestation_key() -> TpmtPublic {
    let hash_alg = TpmAlgId::Sha384;
    TpmtPublic {
        object_type: TpmAlgId::Ecc,
        name_alg: hash_alg,
        object_attributes: restricted()
            | TpmaObject::USER_WITH_AUTH
            | TpmaObject::NO_DA
            | TpmaObject::SIGN_ENCRYPT,
        auth_policy: Default::default(),
        parameters: TpmuPublicParms::Ecc(TpmsEccParms {
            scheme: TpmtEccScheme {
                scheme: TpmAlgId::Ecdsa,
                details: TpmuAsymScheme::Hash(TpmsSchemeHash { hash_alg }),
            },
            curve_id: TpmEccCurve::NistP384,
            ..TpmsEccParms::default()
        }),
        unique: TpmuPublicId::Ecc(TpmsEccPoint::default()),
    }
}

/// Creates a primary key of the endorsement hierarchy, and returns its public area.
fn create(tpm: &mut Tpm, template: TpmtPublic) -> TpmResult<Vec<u8>> {
    let command = TpmCreatePrimaryCommand {
        handles: [TpmRh::Endorsement.value().into()],
        in_public: Tpm2bPublic { inner: template },
        in_sensitive: Default::default(),
        outside_info: Default::default(),
        creation_pcr: Default::default(),
    };
    let response: TpmCreatePrimaryResponse = send(tpm, 0, &command)?.unmarshal()?;
    tpm_commands::marshal(|writer| response.out_public.inner.marshal(writer))
}
