//! The event log of the TCG PC Client Platform Firmware Profile, section 10, in its crypto-agile
//! form with the SHA-256 bank alone.
//!
//! A PCR covers only the digests of its events, so the guest can rewrite their types and their data.
//! This module therefore keeps nothing but the digests.

use tpm2_protocol::data::TpmAlgId;
use zerocopy::FromBytes;
use zerocopy::little_endian::{U16, U32};

use super::{Digest, PCR_COUNT, extend};
use crate::{Hex, Link, Reason, Refusal};

/// EV_NO_ACTION, the type of an event with which no PCR was extended.
const NO_ACTION: u32 = 3;
const SIGNATURE: &[u8] = b"Spec ID Event03\0";

/// TCG_PCClientPCREvent, the older form, which the first event has.
#[derive(FromBytes)]
#[repr(C)]
struct First {
    _pcr: U32,
    kind: U32,
    _digest: [u8; 20],
}

/// TCG_PCR_EVENT2 with one digest.
#[derive(FromBytes)]
#[repr(C)]
struct Event {
    pcr: U32,
    kind: U32,
    digest_count: U32,
    algorithm: U16,
    digest: [u8; 32],
}

/// For each PCR of the evidence, the digests with which it was extended.
pub(super) type Events = [Vec<Digest>; PCR_COUNT];

/// Takes an event's header and its data off the front of `log`.
fn take<'a, Header: FromBytes>(log: &mut &'a [u8]) -> Option<(Header, &'a [u8])> {
    let (header, rest) = Header::read_from_prefix(log).ok()?;
    let (size, rest) = U32::read_from_prefix(rest).ok()?;
    let (data, rest) = rest.split_at_checked(size.get() as usize)?;
    *log = rest;
    Some((header, data))
}

pub(super) fn parse(mut log: &[u8]) -> Result<Events, Refusal> {
    let refuse = |problem: &str| Refusal::malformed(format!("the event log {problem}"));
    take::<First>(&mut log)
        .filter(|(first, data)| first.kind == NO_ACTION && data.starts_with(SIGNATURE))
        .ok_or_else(|| refuse("does not begin as that of a TPM 2.0"))?;

    let mut events = Events::default();
    for number in 1.. {
        if log.is_empty() {
            break;
        }
        let (event, _) = take::<Event>(&mut log)
            .ok_or_else(|| refuse(&format!("is cut short in event {number}")))?;
        if event.digest_count != 1 || event.algorithm != TpmAlgId::Sha256.value() {
            return Err(refuse(&format!(
                "has other digests than one SHA-256 in event {number}"
            )));
        }
        if let Some(digests) = events.get_mut(event.pcr.get() as usize)
            && event.kind != NO_ACTION
        {
            digests.push(Hex(event.digest));
        }
    }
    Ok(events)
}

/// Checks that the events give each PCR its value.
pub(super) fn replay(events: &Events, pcrs: &[Digest; PCR_COUNT]) -> Result<(), Refusal> {
    for (index, (digests, quoted)) in events.iter().zip(pcrs).enumerate() {
        let replayed = digests.iter().fold(Hex([0; 32]), extend);
        if replayed != *quoted {
            let message = format!("the event log does not replay to PCR {index}");
            let hint = "Either the log has been changed or cut, or the guest has extended that PCR since its boot.";
            return Err(Refusal::new(Reason::EventLogMismatch, Link::Tpm, message)
                .values(quoted, replayed)
                .hint(hint));
        }
    }
    Ok(())
}
