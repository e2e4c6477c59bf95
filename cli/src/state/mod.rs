//! What outlasts a run on the emulator: the chip, its authority and the development ID key.

mod folder;
mod signing_key;

use std::env;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use nestedsgx_verifier::input::der_objects;
use p384::ecdsa::SigningKey;
use p384::pkcs8::{EncodePrivateKey, EncodePublicKey, LineEnding};
use sha2::{Digest, Sha256};
use snp::certs;
use snp::tcb::TcbVersion;
use snp_chip::Authority;
use snp_firmware::Chip;
use zerocopy::IntoBytes;
use zeroize::Zeroizing;

use self::folder::{Entry, Folder};
pub use self::signing_key::{SIGNING_EXPONENT, SIGNING_KEY_BITS, signing_key};
use crate::image;
use crate::random::random;

const CHIP: &str = "chip.key";
const ID_KEY: &str = "id-key.pem";
const PUBLIC_ID_KEY: &str = "id-key.pub.pem";
const AUTHORITY: &str = "authority.pem";
const ARK: &str = "ark.pem";
/// Nothing reads this, and a folder of the first release does not have it.
const CRL: &str = "crl.pem";

/// Starts the chip's file. The number is the version of the firmware's key derivation.
const CHIP_FORMAT: &str = "nestedsgx-chip-1";

/// An emulated chip and those who vouch for it.
pub struct State {
    secret: Zeroizing<[u8; 32]>,
    authority: Authority,
    /// The development key, which only a state folder has.
    pub id_key: Option<SigningKey>,
}

/// A chip at one TCB, ready for a VM.
pub struct CertifiedChip {
    /// What the emulator reads.
    pub file: Zeroizing<Vec<u8>>,
    /// The names and contents of the certificates that quotes embed, and of the revocation list.
    pub certificates: Vec<(String, Vec<u8>)>,
}

impl State {
    /// The state in a folder, which is made if the folder has none of its files.
    pub fn open(path: &Path) -> Result<Self> {
        let folder = Folder::create(path)?;
        folder.fill_once(&[CHIP, ID_KEY, PUBLIC_ID_KEY, AUTHORITY, ARK, CRL], || {
            let id_key = p384::SecretKey::from_slice(&*random::<48>()?)?;
            let public = id_key.public_key().to_public_key_pem(LineEnding::LF)?;
            let mut entries = authority_entries()?;
            entries.extend([
                (CHIP, chip_text(&*random()?)),
                (ID_KEY, id_key.to_pkcs8_pem(LineEnding::LF)?),
                (PUBLIC_ID_KEY, public.into()),
            ]);
            Ok(entries)
        })?;
        let load = || -> Result<Self> {
            Ok(Self {
                secret: folder.load(CHIP, parse_chip)?,
                id_key: Some(load_id_key(&folder)?),
                authority: load_authority(&folder)?,
            })
        };
        load().with_context(|| {
            format!(
                "the state folder {path:?} is damaged; restore it, or name a new folder, \
                 in which sealed data will not open"
            )
        })
    }

    /// The file with the chip's secret, in a folder that is made as [`Self::open`] makes it.
    pub fn chip_file(path: &Path) -> Result<PathBuf> {
        Self::open(path).map(|_| path.join(CHIP))
    }

    /// A new chip for one run, under the authority in the user's cache.
    pub fn throwaway() -> Result<Self> {
        let cached = cache().map(|cache| cache.join("authority"));
        let usable = cached.as_deref().and_then(|path| {
            let folder = Folder::create(path).ok()?;
            folder
                .fill_once(&[AUTHORITY, ARK, CRL], authority_entries)
                .ok()?;
            Some((path, folder))
        });
        let authority = match usable {
            Some((path, folder)) => load_authority(&folder)
                .with_context(|| format!("the cached folder {path:?} is damaged; remove it"))?,
            // Without a cache a run is slower, and no less right.
            None => Authority::generate(validity())?,
        };
        Ok(Self {
            secret: random()?,
            authority,
            id_key: None,
        })
    }

    /// Issues the VCEK for a TCB.
    pub fn certify(&self, tcb: TcbVersion) -> Result<CertifiedChip> {
        let chip = Chip {
            secret: *self.secret,
            tcb,
        };
        let (authority, key) = (&self.authority, chip.vcek().verifying_key().into());
        let vcek = authority.issue_vcek(&key, &chip.id(), tcb, validity())?;
        let entries = [
            (certs::VCEK, &vcek[..]),
            (certs::ASK, authority.ask()),
            (certs::ARK, authority.ark()),
        ];
        let mut buffer = vec![0; certs::size(&entries)];
        let table = certs::write(&entries, &mut buffer).expect("the buffer has the table's size");
        Ok(CertifiedChip {
            file: [chip.as_bytes(), table].concat().into(),
            certificates: vec![
                ("ask.der".to_owned(), authority.ask().to_vec()),
                (CRL.to_owned(), crl(authority)?.into()),
                ("vcek.der".to_owned(), vcek),
            ],
        })
    }
}

/// The folder of the user's cache that is NestedSGX's.
pub fn cache() -> Option<PathBuf> {
    let folder = |variable, rest| {
        let value = env::var_os(variable).filter(|value| !value.is_empty())?;
        Some(Path::new(&value).join(rest))
    };
    folder("NESTEDSGX_CACHE", "")
        .or_else(|| folder("XDG_CACHE_HOME", "nestedsgx"))
        .or_else(|| folder("HOME", ".cache/nestedsgx"))
}

/// From 2020 to 2100, so that a folder neither expires nor depends on the clock that made it.
fn validity() -> Range<SystemTime> {
    let at = |seconds| UNIX_EPOCH + Duration::from_secs(seconds);
    at(1_577_836_800)..at(4_102_444_800)
}

fn authority_entries() -> Result<Vec<Entry>> {
    let authority = Authority::generate(validity())?;
    Ok(vec![
        (AUTHORITY, authority.to_pem()?),
        (ARK, snp_chip::certificate_pem(authority.ark()).into()),
        (CRL, crl(&authority)?.into()),
    ])
}

/// The authority's revocation list, which is empty and as lasting as its certificates.
fn crl(authority: &Authority) -> Result<String> {
    Ok(snp_chip::crl_pem(&authority.issue_crl(&[], validity())?))
}

fn load_authority(folder: &Folder) -> Result<Authority> {
    let authority = folder.load(AUTHORITY, |text| Ok(Authority::from_pem(text)?))?;
    folder.load(ARK, |text| belongs(text, authority.ark(), AUTHORITY))?;
    Ok(authority)
}

fn load_id_key(folder: &Folder) -> Result<SigningKey> {
    let key = folder.load(ID_KEY, |text| {
        image::parse_id_key(text.as_bytes()).context("not one private P-384 key")
    })?;
    let public = p384::PublicKey::from(key.verifying_key()).to_public_key_der()?;
    folder.load(PUBLIC_ID_KEY, |text| {
        belongs(text, public.as_bytes(), ID_KEY)
    })?;
    Ok(key)
}

/// Checks a public file against the DER that follows from the private file `source`.
fn belongs(text: &str, der: &[u8], source: &str) -> Result<()> {
    let matches = der_objects(text.as_bytes()).is_ok_and(|objects| objects == [der]);
    ensure!(matches, "it does not belong to {source}");
    Ok(())
}

/// Any 32 bytes are a chip, so only the checksum tells a damaged file from another chip's.
fn chip_text(secret: &[u8; 32]) -> Zeroizing<String> {
    let checksum = hex::encode(&Sha256::digest(secret)[..4]);
    let digits = Zeroizing::new(hex::encode(secret));
    format!("{CHIP_FORMAT} {} {checksum}\n", *digits).into()
}

fn parse_chip(text: &str) -> Result<Zeroizing<[u8; 32]>> {
    let mut words = text.split_whitespace();
    ensure!(
        words.next() == Some(CHIP_FORMAT),
        "it does not start with {CHIP_FORMAT}"
    );
    let mut secret = Zeroizing::new([0; 32]);
    let decoded = hex::decode_to_slice(words.next().unwrap_or_default(), &mut *secret);
    ensure!(
        decoded.is_ok() && chip_text(&secret).trim_end() == text.trim_end(),
        "its checksum does not match"
    );
    Ok(secret)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_chips_file_keeps_its_format_and_shows_any_damage() {
        let text = format!("nestedsgx-chip-1 {} 66687aad\n", "00".repeat(32));
        assert_eq!(*chip_text(&[0; 32]), text);
        assert_eq!(*parse_chip(&text.replace('\n', "\r\n")).unwrap(), [0; 32]);
        for index in 0..text.len() - 1 {
            let mut changed = text.clone().into_bytes();
            changed[index] ^= 1;
            assert!(parse_chip(str::from_utf8(&changed).unwrap()).is_err());
            assert!(parse_chip(&text[..index]).is_err());
        }
    }
}
