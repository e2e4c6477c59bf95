//! Derived keys.

use snp::request::{KeyFields, KeyRequest, Status};

use crate::chip::derive;
use crate::{Firmware, check_request};

impl Firmware {
    /// `mitigations` is what follows a request of version 2. The chip has none to select.
    pub(crate) fn derive_key(
        &self,
        requester: u32,
        request: &KeyRequest,
        mitigations: Option<&[u8]>,
    ) -> Result<[u8; 32], Status> {
        let guest = &self.guest;
        check_request(requester, request.vmpl, request.root_select >> 1)?;
        let fields = KeyFields::from_bits(request.fields).ok_or(Status::INVALID_PARAM)?;
        let mitigations_allowed = match mitigations {
            Some(vector) => vector.iter().all(|&byte| byte == 0),
            None => !fields.contains(KeyFields::MITIGATIONS),
        };
        if request.reserved != 0
            || request.guest_svn > guest.guest_svn
            || !guest.committed_tcb.covers(request.tcb)
            || !mitigations_allowed
        {
            return Err(Status::INVALID_PARAM);
        }

        let root = match request.root_select & 1 {
            0 => &self.chip.secret,
            _ => &self.secrets.vmrk,
        };
        // The mask goes in before them, so leaving fields out is not ambiguous.
        let chosen = |field, value| {
            if fields.contains(field) {
                value
            } else {
                &[][..]
            }
        };
        Ok(derive(
            root,
            "guest key",
            &[
                &request.vmpl.to_le_bytes(),
                &guest.host_data,
                &guest.author_key().unwrap_or(guest.id_key_digest),
                &request.fields.to_le_bytes(),
                chosen(KeyFields::POLICY, &guest.policy.to_le_bytes()),
                chosen(KeyFields::IMAGE_ID, &guest.image_id),
                chosen(KeyFields::FAMILY_ID, &guest.family_id),
                chosen(KeyFields::MEASUREMENT, &guest.measurement),
                chosen(KeyFields::GUEST_SVN, &request.guest_svn.to_le_bytes()),
                chosen(KeyFields::TCB, &request.tcb.0),
            ],
        ))
    }
}
