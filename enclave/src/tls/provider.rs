//! Gives rustls one cipher suite and one curve from RustCrypto. Its usual providers execute CPUID,
//! which SGX forbids. Nothing here concerns attestation.

use std::sync::Arc;

use aes_gcm::{AeadInOut, Aes256Gcm, KeyInit};
use hmac::{Hmac, Mac};
use p384::ecdh::EphemeralSecret;
use p384::elliptic_curve::{Generate, sec1::ToSec1Point};
use rustls::crypto::cipher::{
    AeadKey, InboundOpaqueMessage, InboundPlainMessage, Iv, MessageDecrypter, MessageEncrypter,
    Nonce, OutboundOpaqueMessage, OutboundPlainMessage, PrefixedPayload, Tls13AeadAlgorithm,
    UnsupportedOperationError, make_tls13_aad,
};
use rustls::crypto::{
    self, ActiveKeyExchange, CipherSuiteCommon, CryptoProvider, GetRandomFailed, KeyProvider,
    SecureRandom, SharedSecret, SupportedKxGroup, WebPkiSupportedAlgorithms, hash,
    tls13::HkdfUsingHmac,
};
use rustls::pki_types::PrivateKeyDer;
use rustls::{
    CipherSuite, ConnectionTrafficSecrets, ContentType, Error, NamedGroup, PeerMisbehaved,
    ProtocolVersion, SupportedCipherSuite, Tls13CipherSuite, sign::SigningKey,
};
use sha2::{Digest, Sha384};

const HASH_SIZE: usize = 48;
const TAG_SIZE: usize = 16;

static SUITE: Tls13CipherSuite = Tls13CipherSuite {
    common: CipherSuiteCommon {
        suite: CipherSuite::TLS13_AES_256_GCM_SHA384,
        hash_provider: &RustCrypto,
        confidentiality_limit: 1 << 24,
    },
    hkdf_provider: &HkdfUsingHmac(&RustCrypto),
    aead_alg: &RustCrypto,
    quic: None,
};

pub fn new() -> Arc<CryptoProvider> {
    Arc::new(CryptoProvider {
        cipher_suites: vec![SupportedCipherSuite::Tls13(&SUITE)],
        kx_groups: vec![&RustCrypto],
        signature_verification_algorithms: WebPkiSupportedAlgorithms {
            all: &[],
            mapping: &[],
        },
        secure_random: &RustCrypto,
        key_provider: &RustCrypto,
    })
}

#[derive(Debug)]
struct RustCrypto;

impl SecureRandom for RustCrypto {
    fn fill(&self, bytes: &mut [u8]) -> Result<(), GetRandomFailed> {
        getrandom::fill(bytes).or(Err(GetRandomFailed))
    }
}

impl KeyProvider for RustCrypto {
    fn load_private_key(&self, _: PrivateKeyDer<'static>) -> Result<Arc<dyn SigningKey>, Error> {
        Err(Error::General("keys are made, never loaded".into()))
    }
}

impl hash::Hash for RustCrypto {
    fn start(&self) -> Box<dyn hash::Context> {
        Box::new(Transcript(Sha384::new()))
    }

    fn hash(&self, data: &[u8]) -> hash::Output {
        hash::Output::new(&Sha384::digest(data))
    }

    fn output_len(&self) -> usize {
        HASH_SIZE
    }

    fn algorithm(&self) -> hash::HashAlgorithm {
        hash::HashAlgorithm::SHA384
    }
}

#[derive(Clone)]
struct Transcript(Sha384);

impl hash::Context for Transcript {
    fn update(&mut self, data: &[u8]) {
        self.0.update(data);
    }

    fn fork(&self) -> Box<dyn hash::Context> {
        Box::new(self.clone())
    }

    fn fork_finish(&self) -> hash::Output {
        self.fork().finish()
    }

    fn finish(self: Box<Self>) -> hash::Output {
        hash::Output::new(&self.0.finalize())
    }
}

impl crypto::hmac::Hmac for RustCrypto {
    fn with_key(&self, key: &[u8]) -> Box<dyn crypto::hmac::Key> {
        Box::new(MacKey(
            Hmac::new_from_slice(key).expect("any length will do"),
        ))
    }

    fn hash_output_len(&self) -> usize {
        HASH_SIZE
    }
}

struct MacKey(Hmac<Sha384>);

impl crypto::hmac::Key for MacKey {
    fn sign_concat(&self, first: &[u8], middle: &[&[u8]], last: &[u8]) -> crypto::hmac::Tag {
        let mut mac = self.0.clone().chain_update(first);
        middle.iter().for_each(|part| mac.update(part));
        crypto::hmac::Tag::new(&mac.chain_update(last).finalize().into_bytes())
    }

    fn tag_len(&self) -> usize {
        HASH_SIZE
    }
}

impl SupportedKxGroup for RustCrypto {
    fn start(&self) -> Result<Box<dyn ActiveKeyExchange>, Error> {
        let secret = EphemeralSecret::generate();
        let public = secret.public_key().to_sec1_point(false);
        Ok(Box::new(Exchange { secret, public }))
    }

    fn name(&self) -> NamedGroup {
        NamedGroup::secp384r1
    }
}

struct Exchange {
    secret: EphemeralSecret,
    public: p384::Sec1Point,
}

impl ActiveKeyExchange for Exchange {
    fn complete(self: Box<Self>, peer: &[u8]) -> Result<SharedSecret, Error> {
        let peer =
            p384::PublicKey::from_sec1_bytes(peer).or(Err(PeerMisbehaved::InvalidKeyShare))?;
        Ok(self.secret.diffie_hellman(&peer).raw_secret_bytes()[..].into())
    }

    fn pub_key(&self) -> &[u8] {
        self.public.as_bytes()
    }

    fn group(&self) -> NamedGroup {
        NamedGroup::secp384r1
    }
}

impl Tls13AeadAlgorithm for RustCrypto {
    fn encrypter(&self, key: AeadKey, iv: Iv) -> Box<dyn MessageEncrypter> {
        Records::boxed(&key, iv)
    }

    fn decrypter(&self, key: AeadKey, iv: Iv) -> Box<dyn MessageDecrypter> {
        Records::boxed(&key, iv)
    }

    fn key_len(&self) -> usize {
        32
    }

    fn extract_keys(
        &self,
        _: AeadKey,
        _: Iv,
    ) -> Result<ConnectionTrafficSecrets, UnsupportedOperationError> {
        Err(UnsupportedOperationError)
    }
}

/// One direction's protection of records (RFC 8446, section 5.2).
struct Records {
    cipher: Aes256Gcm,
    iv: Iv,
}

impl Records {
    fn boxed(key: &AeadKey, iv: Iv) -> Box<Self> {
        let cipher = Aes256Gcm::new_from_slice(key.as_ref()).expect("it has `key_len` bytes");
        Box::new(Self { cipher, iv })
    }
}

impl MessageEncrypter for Records {
    fn encrypt(
        &mut self,
        plain: OutboundPlainMessage,
        sequence: u64,
    ) -> Result<OutboundOpaqueMessage, Error> {
        let length = self.encrypted_payload_len(plain.payload.len());
        let (nonce, header) = (Nonce::new(&self.iv, sequence).0, make_tls13_aad(length));
        let mut record = PrefixedPayload::with_capacity(length);
        record.extend_from_chunks(&plain.payload);
        record.extend_from_slice(&[plain.typ.into()]);
        let tag = self
            .cipher
            .encrypt_inout_detached(&nonce.into(), &header, record.as_mut().into())
            .or(Err(Error::EncryptError))?;
        record.extend_from_slice(&tag);
        let (kind, version) = (ContentType::ApplicationData, ProtocolVersion::TLSv1_2);
        Ok(OutboundOpaqueMessage::new(kind, version, record))
    }

    /// The content type and the tag follow the data.
    fn encrypted_payload_len(&self, length: usize) -> usize {
        length + 1 + TAG_SIZE
    }
}

impl MessageDecrypter for Records {
    fn decrypt<'a>(
        &mut self,
        mut record: InboundOpaqueMessage<'a>,
        sequence: u64,
    ) -> Result<InboundPlainMessage<'a>, Error> {
        let length = record.payload.len();
        let (nonce, header) = (Nonce::new(&self.iv, sequence).0, make_tls13_aad(length));
        let parts = record.payload.split_last_chunk_mut::<TAG_SIZE>();
        let (data, tag) = parts.ok_or(Error::DecryptError)?;
        self.cipher
            .decrypt_inout_detached(&nonce.into(), &header, data.into(), &(*tag).into())
            .or(Err(Error::DecryptError))?;
        record.payload.truncate(length - TAG_SIZE);
        record.into_tls13_unpadded_message()
    }
}
