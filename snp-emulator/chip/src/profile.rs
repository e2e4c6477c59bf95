//! AMD's certificate profile for Milan, with names that say "emulated".

use snp::tcb::{Component, Product, TcbVersion};
use x509_cert::builder::{self, profile::BuilderProfile};
use x509_cert::der::asn1::{Ia5StringRef, ObjectIdentifier, OctetString};
use x509_cert::der::{self, Encode};
use x509_cert::ext::pkix::{
    AuthorityKeyIdentifier, BasicConstraints, KeyUsage, KeyUsages, SubjectKeyIdentifier,
};
use x509_cert::ext::{Extension, ToExtension};
use x509_cert::name::Name;
use x509_cert::spki::SubjectPublicKeyInfoRef;
use x509_cert::{TbsCertificate, serial_number::SerialNumber};

/// The arc of AMD's extensions.
const AMD: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.6.1.4.1.3704.1");

/// The three certificates of a chain.
#[derive(Clone, Copy)]
pub(crate) enum Role<'a> {
    Ark,
    Ask,
    Vcek {
        chip_id: &'a [u8; 64],
        tcb: TcbVersion,
    },
}

impl Role<'_> {
    pub(crate) fn serial(self) -> SerialNumber {
        SerialNumber::from(match self {
            Self::Ark => 0x10000u32,
            Self::Ask => 0x10001,
            Self::Vcek { .. } => 0,
        })
    }

    fn name(self) -> Name {
        let name = match self {
            Self::Ark => "CN=ARK-Milan-emulated,O=NestedSGX emulator",
            Self::Ask => "CN=SEV-Milan-emulated,O=NestedSGX emulator",
            Self::Vcek { .. } => "CN=SEV-VCEK-emulated,O=NestedSGX emulator",
        };
        name.parse().expect("the names above are well formed")
    }
}

impl BuilderProfile for Role<'_> {
    fn get_issuer(&self, _subject: &Name) -> Name {
        match self {
            Self::Ark | Self::Ask => Self::Ark.name(),
            Self::Vcek { .. } => Self::Ask.name(),
        }
    }

    fn get_subject(&self) -> Name {
        self.name()
    }

    fn build_extensions(
        &self,
        key: SubjectPublicKeyInfoRef<'_>,
        issuer_key: SubjectPublicKeyInfoRef<'_>,
        tbs: &TbsCertificate,
    ) -> builder::Result<Vec<Extension>> {
        let (path_len_constraint, usage) = match *self {
            Self::Ark => (None, KeyUsages::KeyCertSign | KeyUsages::CRLSign),
            Self::Ask => (Some(0), KeyUsages::KeyCertSign.into()),
            Self::Vcek { chip_id, tcb } => return Ok(vcek_extensions(chip_id, tcb)?),
        };
        let constraints = BasicConstraints {
            ca: true,
            path_len_constraint,
        };
        let authority = AuthorityKeyIdentifier {
            key_identifier: Some(SubjectKeyIdentifier::try_from(issuer_key)?.0),
            ..Default::default()
        };
        let subject = tbs.subject();
        Ok(vec![
            (false, &SubjectKeyIdentifier::try_from(key)?).to_extension(subject, &[])?,
            (false, &authority).to_extension(subject, &[])?,
            (true, &constraints).to_extension(subject, &[])?,
            (true, &KeyUsage(usage)).to_extension(subject, &[])?,
        ])
    }
}

fn vcek_extensions(chip_id: &[u8; 64], tcb: TcbVersion) -> der::Result<Vec<Extension>> {
    let mut extensions = vec![
        amd_extension(&[1], 0u8.to_der()?)?,
        amd_extension(&[2], Ia5StringRef::new("Milan-B0")?.to_der()?)?,
    ];
    let used = tcb.components(Product::Milan).map(|(component, version)| {
        let arc = match component {
            Component::Bootloader => 1,
            Component::Tee => 2,
            Component::Snp => 3,
            Component::Microcode => 8,
            Component::Fmc => 9,
        };
        (arc, version)
    });
    let reserved = (4..=7).map(|arc| (arc, 0));
    for (arc, version) in used.chain(reserved) {
        extensions.push(amd_extension(&[3, arc], version.to_der()?)?);
    }
    // Unlike the others, AMD stores this value with no DER tag around it.
    extensions.push(amd_extension(&[4], chip_id.to_vec())?);
    Ok(extensions)
}

fn amd_extension(arcs: &[u32], value: Vec<u8>) -> der::Result<Extension> {
    Ok(Extension {
        extn_id: arcs.iter().try_fold(AMD, |oid, &arc| oid.push_arc(arc))?,
        critical: false,
        extn_value: OctetString::new(value)?,
    })
}
