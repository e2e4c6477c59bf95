//! One round of a collector: verify a fresh head, store the records, and only then release them.

use anyhow::{Context, Result, bail};
use nestedsgx_verifier::log::{self, Evidence, Head, Records, Release};
use nestedsgx_verifier::{Claims, Nonce, Reason, Verdict};
use p384::ecdsa::signature::Signer;
use p384::ecdsa::{Signature, SigningKey};

use super::export::Exporter;
use super::{Part, Store};
use crate::random::random;
use crate::report::report;

pub struct Collector {
    pub store: Store,
    pub exporter: Exporter,
    pub key: SigningKey,
    /// Whether to go on if records have been released that the store lacks.
    pub allow_gap: bool,
}

/// What a round has done.
pub struct Round {
    pub claims: Claims,
    pub part: Part,
    /// How many records it has added to the part.
    pub stored: u64,
    /// How many records the log has refused since the round before.
    pub refused: u64,
    /// Whether the store's last part was of another log.
    pub is_other_boot: bool,
}

impl Collector {
    /// `judge` gives the verdict on the contents of an [`Evidence`] file, which must be for the nonce.
    /// An error that is due to what the guest has sent is a [`nestedsgx_verifier::Refusal`].
    pub fn round(&mut self, judge: impl FnOnce(&[u8], &Nonce) -> Result<Verdict>) -> Result<Round> {
        let nonce: Nonce = *random()?;
        let file = self.exporter.head(&nonce)?;
        let claims = judge(&file, &nonce)?.into_result()?;
        let evidence = Evidence::parse(&file)?;
        let head = evidence.head()?;

        let (is_other_boot, refused) = self.warn_of(&head);
        let part = self.part_for(&head, &evidence)?;
        let from = part.head.end;
        let records = Records::new(self.exporter.records(from, head.end)?, from, head.end);
        let part = self
            .store
            .commit(part, records, (evidence, nonce), &self.key)?;
        if head.released != head.end {
            self.release(&head)
                .context("the records are stored, but their space is not released")?;
        }
        Ok(Round {
            claims,
            part,
            stored: head.end.records.get() - from.records.get(),
            refused,
            is_other_boot,
        })
    }

    /// Returns whether the head is of another boot than the last part, and how many refusals are new.
    /// The user must hear of both before the commit: they are no news after it, and the guest can make
    /// the round fail there.
    fn warn_of(&self, head: &Head) -> (bool, u64) {
        let known = self.store.part_of(head);
        let is_other_boot = self
            .store
            .last_part()
            .is_some_and(|last| last.head.id != head.id);
        if is_other_boot {
            report(match known {
                None => {
                    "warning: this is the log of a new boot; what the last one had not handed over is lost"
                }
                Some(_) => {
                    "warning: this is the log of an earlier part, so two VMs have answered for this folder"
                }
            });
        }
        let refused = head
            .refused
            .get()
            .saturating_sub(known.map_or(0, |part| part.head.refused.get()));
        if refused != 0 {
            report(format_args!(
                "warning: the log was full, and has refused {refused} records"
            ));
        }
        (is_other_boot, refused)
    }

    /// The part that the guest's records continue.
    fn part_for(&self, head: &Head, evidence: &Evidence) -> Result<Part> {
        let part = self.store.part_of(head);
        if let Some(part) = part {
            part.check_receipt(self.key.verifying_key())?;
        }
        let (kept, released) = (
            part.map_or(0, |part| part.head.end.records.get()),
            head.released.records.get(),
        );
        if kept < released && !self.allow_gap {
            let message = format!(
                "the records from {kept} to {} have been released, and this folder lacks them; if \
                 you have them elsewhere, add --allow-gap",
                released - 1
            );
            bail!(log::refusal(Reason::LogIncomplete, message));
        }
        match part {
            Some(part) if kept >= released => Ok(part.clone()),
            _ => self.store.new_part(head.released, evidence),
        }
    }

    fn release(&mut self, head: &Head) -> Result<()> {
        let signature: Signature = self.key.sign(&Release::message(head.id, head.end));
        self.exporter.release(&Release {
            mark: head.end,
            signature: signature.to_bytes().into(),
        })
    }
}
