//! The quote format. A quote holds an enclave's report, signed by the monitor's attestation
//! identity key (AIK), and the SNP report that vouches for that key.
//!
//! The monitor makes a [`Quote`], and the guest may then call [`append_certificates`]. The guest
//! need not be trusted for that, because the verifier checks the certificates against its own
//! roots. As in the quotes of Intel's Data Center Attestation Primitives (DCAP), the report body is
//! at offset 48 and the length of the rest is at offset 432.

use core::fmt;
use core::mem::offset_of;

use sha2::{Digest, Sha384};
use zerocopy::little_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

/// The first bytes of a quote, in every version of the format.
pub const MAGIC: [u8; 8] = *b"NSGXQUOT";
/// This version of the format. It implies ECDSA on P-384 with SHA-384.
pub const VERSION: u16 = 1;
/// The size in bytes of the largest quote, certificates included.
pub const MAX_SIZE: usize = 8191;
/// The start of the SNP report data that vouches for an AIK.
pub const AIK_TAG: [u8; 16] = *b"NestedSGX AIK v1";

/// An AIK's public key: the coordinates X and Y, each big-endian.
pub type AikPublicKey = [u8; 96];
/// An AIK's signature: R and S, big-endian.
pub type AikSignature = [u8; 96];
/// An SNP attestation report, as the firmware returned it.
pub type SnpReport = [u8; 0x4A0];

/// The report data that binds an SNP report to an AIK: [`AIK_TAG`], then the key's SHA-384 digest.
/// The monitor requests its VMPL0 report with this data.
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
    /// Always [`MAGIC`].
    pub magic: [u8; 8],
    /// The version of the format, which is [`VERSION`] in the quotes that this crate makes.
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
    /// CPUSVN, the platform's security version. Here it holds the SNP firmware's committed TCB
    /// version, the image's guest SVN, and the flag [`Self::RESIDENT`].
    pub cpu_svn: [u8; 16],
    /// MISCSELECT: which extra information an asynchronous exit saves in the SSA frame.
    pub misc_select: U32,
    _reserved0: [u8; 12],
    /// The extended product ID, with key separation and sharing (KSS).
    pub isv_ext_prod_id: [u8; 16],
    /// The flags of the enclave's ATTRIBUTES, such as [`Self::DEBUG`].
    pub flags: U64,
    /// XFRM: the XSAVE components that the enclave uses, as XCR0 bits.
    pub xfrm: U64,
    /// The enclave's measurement.
    pub mrenclave: [u8; 32],
    _reserved1: [u8; 32],
    /// The digest of the key that signed the enclave.
    pub mrsigner: [u8; 32],
    _reserved2: [u8; 32],
    /// The configuration ID that the enclave's loader chose. It is zero without the KSS attribute.
    pub config_id: [u8; 64],
    /// The signer's number for the product.
    pub isv_prod_id: U16,
    /// The enclave's security version.
    pub isv_svn: U16,
    /// The configuration's security version. It is zero without the KSS attribute.
    pub config_svn: U16,
    _reserved3: [u8; 42],
    /// The signer's ID for the product family. It is zero without the KSS attribute.
    pub isv_family_id: [u8; 16],
    /// The data that the enclave passed to EREPORT, such as a nonce or the digest of a key.
    pub report_data: [u8; 64],
}

impl ReportBody {
    /// The flag of an enclave whose memory the guest can read and write.
    pub const DEBUG: u64 = 1 << 1;

    /// Where CPUSVN's 32 bits of flags start. They are little-endian.
    pub const CPU_SVN_FLAGS: usize = 12;
    /// The flag in CPUSVN of a launch whose guest can neither cause nor see an enclave's page
    /// faults.
    pub const RESIDENT: u32 = 1 << 0;

    /// Whether CPUSVN has the [`RESIDENT`](Self::RESIDENT) flag.
    pub fn is_resident(&self) -> bool {
        u32::from(self.cpu_svn[Self::CPU_SVN_FLAGS]) & Self::RESIDENT != 0
    }

    /// Whether the enclave has the [`DEBUG`](Self::DEBUG) flag.
    pub fn is_debug(&self) -> bool {
        self.flags.get() & Self::DEBUG != 0
    }
}

/// The fixed-size part of a quote, which any certificates follow.
#[derive(Clone, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub struct Quote {
    /// Always [`QuoteHeader::CURRENT`].
    pub header: QuoteHeader,
    /// The enclave's report.
    pub body: ReportBody,
    /// How many bytes follow this field, certificates included.
    pub remaining: U32,
    /// The public key that verifies `signature`.
    pub aik: AikPublicKey,
    /// The AIK's signature over [`Quote::signed_bytes`].
    pub signature: AikSignature,
    /// The monitor's VMPL0 report, whose report data is [`aik_report_data`] of `aik`.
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

    /// Makes a quote without certificates. `sign` gets the message to sign, and must hash it
    /// itself.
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

    /// The bytes that the AIK signs: the header and the report body.
    pub fn signed_bytes(&self) -> &[u8] {
        &self.as_bytes()[..offset_of!(Self, remaining)]
    }

    /// Splits `bytes` into the quote and its certificates. This checks the header and the length,
    /// but verifies no signature.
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

/// Writes a quote followed by DER certificates into `buffer`, and returns the bytes written.
///
/// The first certificate is that of the key that signed the SNP report (VCEK or VLEK), and the
/// second is AMD's intermediate (ASK or ASVK). Either may be left out. Never include AMD's root
/// (ARK), because the verifier refuses a quote with a certificate that it does not use.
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
    /// The bytes do not start with [`MAGIC`].
    Magic,
    /// The quote has the given version, which is not [`VERSION`].
    Version(u16),
    /// The header's reserved bytes are not zero.
    Reserved,
    /// The quote is cut short, or something follows it.
    Length {
        /// The size that the quote needs or declares.
        expected: u64,
        /// The number of bytes that were given.
        found: usize,
    },
    /// The quote has the given size, which is above [`MAX_SIZE`].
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
