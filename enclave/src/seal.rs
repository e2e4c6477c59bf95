//! Sealing: encryption under a key that EGETKEY gives again in later boots of the same chip. It is
//! plain SGX, with nothing particular to NestedSGX.
//!
//! A blob keeps the security versions at which it was sealed, so a newer enclave, monitor or
//! firmware can ask for that older key, and an older one is refused it. Seal the data again after an
//! upgrade, to put it out of the old version's reach. Nothing keeps the guest from handing back an
//! earlier blob in place of the latest. `docs/reference/enclave.md` has the format.

use aes_gcm::aead::{Aead, KeyInit, Payload};
use aes_gcm::{Aes128Gcm, Nonce};
use sgx_isa::{Keyname, Keypolicy, Keyrequest, Targetinfo};
use zeroize::Zeroizing;

use crate::{Error, Result, leaves, random};

/// Starts every blob but those of format 0, whose first bytes are small version numbers.
const MAGIC: &[u8] = b"NSGXSEAL";
const FORMAT: u8 = 1;

/// ISVSVN (2 bytes), CPUSVN (16) and a random KEYID (32).
type KeyInputs = [u8; 50];

/// Who can open a blob.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Identity {
    /// This very build, by its MRENCLAVE.
    Enclave,
    /// This and later versions, by their MRSIGNER and ISVPRODID.
    Signer,
}

/// Seals `data`. The `label` says what the data is for, so that the guest cannot pass one blob off
/// as another. It is not stored.
pub fn seal(identity: Identity, label: &str, data: &[u8]) -> Result<Vec<u8>> {
    let own = leaves::ereport(&Targetinfo::default(), &[0; 64])?;
    let inputs = [&own.isvsvn.to_le_bytes()[..], &own.cpusvn, &random::<32>()?].concat();
    let inputs = KeyInputs::try_from(inputs).expect("the three have these sizes");
    let header = [MAGIC, &[FORMAT], &inputs].concat();
    let payload = Payload {
        msg: data,
        aad: &[&header, label.as_bytes()].concat(),
    };
    // Each blob has a key of its own, so one nonce serves them all.
    let sealed = cipher(identity, &inputs)?.encrypt(&Nonce::default(), payload);
    let sealed = sealed.map_err(|_| Error::Invalid("the data is too long to seal".into()))?;
    Ok([header, sealed].concat())
}

/// Opens a blob that was sealed for this `identity` and `label`.
///
/// The identity is not in the blob, because the guest would name one under which any enclave can
/// seal. A blob of format 0, from the first release's `seal` sample, has the empty label.
pub fn open(identity: Identity, label: &str, blob: &[u8]) -> Result<Zeroizing<Vec<u8>>> {
    let (header, inputs, sealed) = split(blob)?;
    if header.is_empty() && !label.is_empty() {
        return Err(Error::NotABlob);
    }
    let payload = Payload {
        msg: sealed,
        aad: &[header, label.as_bytes()].concat(),
    };
    let data = cipher(identity, inputs)?.decrypt(&Nonce::default(), payload);
    data.map(Zeroizing::new).map_err(|_| Error::MacMismatch)
}

/// The authenticated header, which format 0 lacks, the key's inputs, and the ciphertext.
fn split(blob: &[u8]) -> Result<(&[u8], &KeyInputs, &[u8])> {
    let (is_authenticated, rest) = match blob.strip_prefix(MAGIC) {
        Some([FORMAT, rest @ ..]) => (true, rest),
        Some([other, ..]) => return Err(Error::UnknownFormat(*other)),
        _ => (false, blob),
    };
    let (inputs, sealed) = rest.split_first_chunk().ok_or(Error::NotABlob)?;
    let header = &blob[..blob.len() - sealed.len()];
    Ok((if is_authenticated { header } else { &[] }, inputs, sealed))
}

fn cipher(identity: Identity, inputs: &KeyInputs) -> Result<Aes128Gcm> {
    let [low, high, rest @ ..] = inputs;
    let request = Keyrequest {
        keyname: Keyname::Seal as u16,
        keypolicy: match identity {
            Identity::Enclave => Keypolicy::MRENCLAVE,
            Identity::Signer => Keypolicy::MRSIGNER,
        },
        isvsvn: u16::from_le_bytes([*low, *high]),
        cpusvn: *rest.first_chunk().expect("it has 48 bytes"),
        keyid: *rest.last_chunk().expect("it has 48 bytes"),
        // All attributes count, but not XFRM: the choice of vector registers may change.
        attributemask: [!0, 0],
        miscmask: !0,
        ..Keyrequest::default()
    };
    Ok(Aes128Gcm::new((&*leaves::egetkey(&request)?).into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_format_is_told_from_the_others() {
        let old = [&[7; 50][..], b"data"].concat();
        assert_eq!(split(&old).unwrap(), (&[][..], &[7; 50], &b"data"[..]));
        let new = [b"NSGXSEAL\x01", &old[..]].concat();
        assert_eq!(split(&new).unwrap(), (&new[..59], &[7; 50], &b"data"[..]));
        let later = [b"NSGXSEAL\x02", &old[..]].concat();
        assert!(matches!(split(&later), Err(Error::UnknownFormat(2))));
        assert!(matches!(
            open(Identity::Signer, "label", &old),
            Err(Error::NotABlob)
        ));
        for length in 0..59 {
            assert!(matches!(split(&new[..length]), Err(Error::NotABlob)));
        }
    }
}
