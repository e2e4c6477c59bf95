//! The quote: an enclave's report, signed by the monitor's attestation identity
//! key (AIK), and the SNP report that vouches for that key.
//!
//! The monitor makes a [`Quote`]. The guest may then [`append_certificates`],
//! for which nobody needs to trust it. As in Intel's DCAP quotes, the report
//! body is at offset 48 and the length of the rest at 432.

use core::fmt;
use core::mem::offset_of;

use sha2::{Digest, Sha384};
use zerocopy::little_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

/// The first bytes of every version.
pub const MAGIC: [u8; 8] = *b"NSGXQUOT";
/// This version of the format. It implies ECDSA on P-384 with SHA-384.
pub const VERSION: u16 = 1;
/// The largest quote, certificates included.
pub const MAX_SIZE: usize = 8191;
/// The start of the SNP report data that vouches for an AIK.
pub const AIK_TAG: [u8; 16] = *b"NestedSGX AIK v1";

/// An AIK's public half: X and Y, big-endian.
pub type AikPublicKey = [u8; 96];
/// An AIK's signature: R and S, big-endian.
pub type AikSignature = [u8; 96];
/// An SNP attestation report, as the firmware returned it.
pub type SnpReport = [u8; 0x4A0];

/// The data for which the monitor requests its VMPL0 report.
pub fn aik_report_data(aik: &AikPublicKey) -> [u8; 64] {
    let mut data = [0; 64];
    data[..16].copy_from_slice(&AIK_TAG);
    data[16..].copy_from_slice(&Sha384::digest(aik));
    data
}

/// The start of a quote.
#[derive(Clone, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub struct QuoteHeader {
    /// [`MAGIC`].
    pub magic: [u8; 8],
    /// [`VERSION`].
    pub version: U16,
    _reserved: [u8; 38],
}

impl QuoteHeader {
    /// The header of every quote of this version.
    pub const CURRENT: Self = Self {
        magic: MAGIC,
        version: U16::new(VERSION),
        _reserved: [0; 38],
    };
}

/// Intel's REPORT structure without its key ID and MAC.
#[derive(Clone, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub struct ReportBody {
    /// The platform's security version.
    pub cpu_svn: [u8; 16],
    /// What an SSA frame holds besides registers.
    pub misc_select: U32,
    _reserved0: [u8; 12],
    /// The extended product ID, with key separation and sharing (KSS).
    pub isv_ext_prod_id: [u8; 16],
    /// The flags of ATTRIBUTES.
    pub flags: U64,
    /// The XFRM of ATTRIBUTES.
    pub xfrm: U64,
    /// The enclave's measurement.
    pub mrenclave: [u8; 32],
    _reserved1: [u8; 32],
    /// The digest of the key that signed the enclave.
    pub mrsigner: [u8; 32],
    _reserved2: [u8; 32],
    /// The configuration that the loader chose, with KSS.
    pub config_id: [u8; 64],
    /// The signer's number for the product.
    pub isv_prod_id: U16,
    /// The enclave's security version.
    pub isv_svn: U16,
    /// The configuration's security version, with KSS.
    pub config_svn: U16,
    _reserved3: [u8; 42],
    /// The product family, with KSS.
    pub isv_family_id: [u8; 16],
    /// Chosen by the enclave.
    pub report_data: [u8; 64],
}

impl ReportBody {
    /// The flag of an enclave whose memory the guest can read and write.
    pub const DEBUG: u64 = 1 << 1;

    /// Whether the enclave has the [`DEBUG`](Self::DEBUG) flag.
    pub fn is_debug(&self) -> bool {
        self.flags.get() & Self::DEBUG != 0
    }
}

/// A quote up to its certificates.
#[derive(Clone, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub struct Quote {
    /// [`QuoteHeader::CURRENT`].
    pub header: QuoteHeader,
    /// The enclave's report.
    pub body: ReportBody,
    /// How many bytes follow this field, certificates included.
    pub remaining: U32,
    /// The AIK.
    pub aik: AikPublicKey,
    /// The AIK's signature over [`Quote::signed_bytes`].
    pub signature: AikSignature,
    /// The monitor's VMPL0 report over [`aik_report_data`].
    pub snp_report: SnpReport,
}

/// Where the bytes that `remaining` counts begin.
const REST: usize = offset_of!(Quote, aik);

const _: () = {
    assert!(offset_of!(ReportBody, flags) == 48 && offset_of!(ReportBody, mrenclave) == 64);
    assert!(offset_of!(ReportBody, mrsigner) == 128 && offset_of!(ReportBody, config_id) == 192);
    assert!(offset_of!(ReportBody, isv_prod_id) == 256);
    assert!(offset_of!(ReportBody, report_data) == 320);
    assert!(offset_of!(Quote, body) == 48 && offset_of!(Quote, remaining) == 432);
    assert!(offset_of!(Quote, snp_report) == 628 && Quote::SIZE == 1812);
};

impl Quote {
    /// The size of a quote without certificates.
    pub const SIZE: usize = size_of::<Self>();

    /// Makes a quote. `sign` gets the message, not its digest.
    pub fn new(
        body: ReportBody,
        aik: &AikPublicKey,
        snp_report: &SnpReport,
        sign: impl FnOnce(&[u8]) -> AikSignature,
    ) -> Self {
        let mut quote = Self {
            header: QuoteHeader::CURRENT,
            body,
            remaining: U32::new((Self::SIZE - REST) as u32),
            aik: *aik,
            signature: [0; 96],
            snp_report: *snp_report,
        };
        quote.signature = sign(quote.signed_bytes());
        quote
    }

    /// The header and the body.
    pub fn signed_bytes(&self) -> &[u8] {
        &self.as_bytes()[..offset_of!(Self, remaining)]
    }

    /// Checks the framing, and no signature. Returns the quote and its certificates.
    pub fn parse(bytes: &[u8]) -> Result<(&Self, &[u8]), FormatError> {
        if !bytes.starts_with(&MAGIC) {
            return Err(FormatError::Magic);
        }
        let short = FormatError::Length {
            expected: Self::SIZE as u64,
            found: bytes.len(),
        };
        let (header, _) = QuoteHeader::ref_from_prefix(bytes).map_err(|_| short)?;
        if header.version != VERSION {
            return Err(FormatError::Version(header.version.get()));
        }
        if *header != QuoteHeader::CURRENT {
            return Err(FormatError::Reserved);
        }
        if bytes.len() > MAX_SIZE {
            return Err(FormatError::TooLarge(bytes.len()));
        }
        let (quote, certificates) = Self::ref_from_prefix(bytes).map_err(|_| short)?;
        let expected = REST as u64 + u64::from(quote.remaining.get());
        if expected != bytes.len() as u64 {
            return Err(FormatError::Length {
                expected,
                found: bytes.len(),
            });
        }
        Ok((quote, certificates))
    }
}

/// Writes a quote with DER certificates into a buffer, and returns the whole.
///
/// They are the VCEK or VLEK, then the ASK or ASVK. Either may be left out. The
/// ARK never goes in: a verifier refuses any certificate that it does not use.
pub fn append_certificates<'a>(
    quote: &Quote,
    certificates: &[&[u8]],
    buffer: &'a mut [u8; MAX_SIZE],
) -> Result<&'a [u8], FormatError> {
    let size = Quote::SIZE + certificates.iter().map(|der| der.len()).sum::<usize>();
    let whole = buffer.get_mut(..size).ok_or(FormatError::TooLarge(size))?;
    let quote = Quote {
        remaining: U32::new((size - REST) as u32),
        ..quote.clone()
    };
    let mut offset = 0;
    for part in [quote.as_bytes()].iter().chain(certificates) {
        whole[offset..][..part.len()].copy_from_slice(part);
        offset += part.len();
    }
    Ok(whole)
}

/// Why some bytes are not a quote.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FormatError {
    /// They do not start with [`MAGIC`].
    Magic,
    /// The quote has this other version.
    Version(u16),
    /// The header's reserved bytes are not zero.
    Reserved,
    /// The quote is cut short, or something follows it.
    Length {
        /// The size that the quote needs or declares.
        expected: u64,
        /// The size that it has.
        found: usize,
    },
    /// It has this size, above [`MAX_SIZE`].
    TooLarge(usize),
}

impl fmt::Display for FormatError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Magic => write!(f, "not a NestedSGX quote"),
            Self::Version(found) => write!(
                f,
                "the quote has format version {found}, and this program reads version {VERSION}: upgrade {}",
                match *found > VERSION {
                    true => "this program's NestedSGX library or command",
                    false => "the monitor's image",
                }
            ),
            Self::Reserved => write!(f, "the reserved bytes of the quote's header are not zero"),
            Self::Length { expected, found } => {
                write!(f, "the quote has {found} bytes, not {expected}")
            }
            Self::TooLarge(found) => {
                write!(f, "the quote has {found} bytes; the limit is {MAX_SIZE}")
            }
        }
    }
}

impl core::error::Error for FormatError {}

#[cfg(test)]
mod tests {
    use zerocopy::FromZeros;

    use super::*;

    fn quote() -> Quote {
        Quote::new(ReportBody::new_zeroed(), &[1; 96], &[2; 0x4A0], |message| {
            assert_eq!(
                (message.len(), &message[..10]),
                (432, &b"NSGXQUOT\x01\0"[..])
            );
            [3; 96]
        })
    }

    #[test]
    fn certificates_change_only_the_length() {
        let (bare, mut buffer) = (quote(), [0; MAX_SIZE]);
        assert_eq!(Quote::parse(bare.as_bytes()), Ok((&bare, &[][..])));
        let whole = append_certificates(&bare, &[b"leaf", b"issuer"], &mut buffer).unwrap();
        let (parsed, certificates) = Quote::parse(whole).unwrap();
        assert_eq!(certificates, b"leafissuer");
        assert_eq!(
            *parsed,
            Quote {
                remaining: U32::new(1386),
                ..bare
            }
        );
    }

    #[test]
    fn a_quote_stays_under_8192_bytes() {
        let (filler, mut buffer) = ([0; 8192 - Quote::SIZE], [0; MAX_SIZE]);
        assert!(append_certificates(&quote(), &[&filler[1..]], &mut buffer).is_ok());
        let result = append_certificates(&quote(), &[&filler], &mut buffer);
        assert_eq!(result, Err(FormatError::TooLarge(8192)));
    }
}
