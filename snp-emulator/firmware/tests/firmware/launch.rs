//! The guest policy and the ID block.

use snp_firmware::{Launch, LaunchError, Owner};

use crate::guest::{SETUP, public};

fn refusal(change: impl FnOnce(&mut Launch)) -> Option<LaunchError> {
    let setup = SETUP.with(|setup| setup.author_key = Some(20));
    setup.try_launch(change).err()
}

#[test]
fn the_policy_must_be_one_that_the_chip_can_meet() {
    for (policy, expected) in [
        (0xB_013A, None),
        (0x3_00FF, None),
        (0x3_013B, Some(LaunchError::FirmwareTooOld)),
        (0x3_0200, Some(LaunchError::FirmwareTooOld)),
        (0x1_0000, Some(LaunchError::Policy)),
        (0x3_0000 | 1 << 24, Some(LaunchError::Policy)),
        (0x3_0000 | 1 << 63, Some(LaunchError::Policy)),
    ] {
        let setup = SETUP.with(|setup| setup.policy = policy);
        assert_eq!(setup.try_launch(|_| {}).err(), expected, "{policy:#x}");
    }
}

#[test]
fn an_id_block_is_for_one_digest_and_one_policy() {
    assert_eq!(refusal(|_| {}), None);
    let digest = refusal(|launch| launch.measurement[47] ^= 1);
    assert_eq!(digest, Some(LaunchError::BlockDigest));
    let policy = refusal(|launch| launch.policy |= 1 << 19);
    assert_eq!(policy, Some(LaunchError::BlockPolicy));
}

#[test]
fn each_part_of_the_owners_proof_is_checked() {
    use LaunchError::{AuthorSignature, BlockSignature, BlockVersion};
    let refusal = |change: fn(&mut Owner)| refusal(|launch| change(launch.owner.as_mut().unwrap()));
    assert_eq!(refusal(|o| o.block.version = 2), Some(BlockVersion));
    for change in [
        |o: &mut Owner| o.block.guest_svn += 1,
        |o: &mut Owner| o.block.family_id[0] ^= 1,
        |o: &mut Owner| o.authentication.id_key_algorithm = 0,
        |o: &mut Owner| o.authentication.id_key = public(21),
        |o: &mut Owner| o.authentication.id_key.x[0] ^= 1,
        |o: &mut Owner| o.authentication.id_block_signature.s[0] ^= 1,
    ] {
        assert_eq!(refusal(change), Some(BlockSignature));
    }
    for change in [
        |o: &mut Owner| o.authentication.author_key_algorithm = 0,
        |o: &mut Owner| o.authentication.author_key = public(21),
        |o: &mut Owner| o.authentication.id_key_signature.r[0] ^= 1,
    ] {
        assert_eq!(refusal(change), Some(AuthorSignature));
    }
}
