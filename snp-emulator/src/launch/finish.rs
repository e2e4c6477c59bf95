//! The last step of a launch: the image's policy and ID block go to the firmware.

use igvm_defs::{
    IGVM_VHS_GUEST_POLICY, IGVM_VHS_SNP_ID_BLOCK, IGVM_VHS_SNP_ID_BLOCK_PUBLIC_KEY,
    IGVM_VHS_SNP_ID_BLOCK_SIGNATURE, IgvmVariableHeaderType as Kind,
};
use snp::id_block::{IdAuthentication, IdBlock, PublicKey, Signature};
use snp::report::GuestPolicy;
use snp_firmware::{Chip, Firmware, Launch, Owner};
use zerocopy::FromZeros;

use super::Loader;
use crate::stop;

/// QEMU's policy for an image that names none.
const DEFAULT_POLICY: GuestPolicy = GuestPolicy::SMT.union(GuestPolicy::RESERVED_ONE);

impl Loader<'_> {
    pub(super) fn finish(self, chip: Chip) -> Firmware {
        let policy = (self.file)
            .all::<IGVM_VHS_GUEST_POLICY>(Kind::IGVM_VHT_GUEST_POLICY)
            .filter(|header| header.compatibility_mask & self.platform != 0)
            .last()
            .map_or(DEFAULT_POLICY.bits(), |header| header.policy);
        let flags = GuestPolicy::from_bits_retain(policy);
        if !flags.contains(GuestPolicy::SMT) || flags.contains(GuestPolicy::MIGRATION_AGENT) {
            stop!("KVM refuses a guest policy that forbids SMT or allows a migration agent");
        }

        let mut blocks = (self.file)
            .all::<IGVM_VHS_SNP_ID_BLOCK>(Kind::IGVM_VHT_SNP_ID_BLOCK)
            .filter(|header| header.compatibility_mask & self.platform != 0);
        let launch = Launch {
            policy,
            measurement: self.digest.0,
            host_data: [0; 32],
            owner: blocks.next().map(|header| owner(&header, policy)),
        };
        if blocks.next().is_some() {
            stop!("the image has more than one ID block");
        }
        Firmware::launch(chip, &launch, self.secrets)
            .unwrap_or_else(|why| stop!("the firmware refuses the launch: {why}"))
    }
}

/// IGVM's ID block has no policy of its own, so the image's goes in.
fn owner(header: &IGVM_VHS_SNP_ID_BLOCK, policy: u64) -> Owner {
    let mut authentication = IdAuthentication::new_zeroed();
    authentication.id_key_algorithm = header.id_key_algorithm;
    authentication.author_key_algorithm = header.author_key_algorithm;
    authentication.id_block_signature = signature(&header.id_key_signature);
    authentication.id_key = key(&header.id_public_key);
    authentication.id_key_signature = signature(&header.author_key_signature);
    authentication.author_key = key(&header.author_public_key);
    Owner {
        block: IdBlock {
            launch_digest: header.ld,
            family_id: header.family_id,
            image_id: header.image_id,
            version: IdBlock::VERSION,
            guest_svn: header.guest_svn,
            policy,
        },
        authentication,
        has_author: header.author_key_enabled != 0,
    }
}

fn signature(from: &IGVM_VHS_SNP_ID_BLOCK_SIGNATURE) -> Signature {
    let mut signature = Signature::new_zeroed();
    (signature.r, signature.s) = (from.r_comp, from.s_comp);
    signature
}

fn key(from: &IGVM_VHS_SNP_ID_BLOCK_PUBLIC_KEY) -> PublicKey {
    let mut key = PublicKey::new_zeroed();
    (key.curve, key.x, key.y) = (from.curve, from.qx, from.qy);
    key
}
