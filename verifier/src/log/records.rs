//! Reads records, and checks that they lead from one mark to another.

use std::io::{ErrorKind, Read};

use log_format::{Header, Mark};
use sha2::{Digest, Sha256};
use zerocopy::{FromZeros, IntoBytes};

use super::refusal;
use crate::{Reason, Refusal};

/// One record of the protected log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    /// What the monitor says of the record.
    pub header: Header,
    /// What the header's origin has written. An intruder in the guest's kernel can choose it freely.
    pub body: Vec<u8>,
}

/// The records between two marks, in memory that does not grow with their number.
///
/// The chain can be compared only at the last mark. So trust no record until the iterator has ended
/// without a refusal. It ends after the first refusal, and never reads beyond the last mark.
pub struct Records<R> {
    source: R,
    reached: Mark,
    /// `None` once the iterator has ended.
    goal: Option<Mark>,
}

impl<R: Read> Records<R> {
    /// `source` must begin with the record that follows `from`.
    pub fn new(source: R, from: Mark, to: Mark) -> Self {
        Self {
            source,
            reached: from,
            goal: Some(to),
        }
    }

    fn read_record(&mut self, goal: Mark) -> Result<Record, Refusal> {
        let mut header = Header::new_zeroed();
        self.fill(header.as_mut_bytes(), goal)?;
        if header.number != self.reached.records {
            let message = "a record is missing or out of order";
            return Err(
                refusal(Reason::LogMismatch, message).values(self.reached.records, header.number)
            );
        }
        let mut body = vec![0; header.length.get().into()];
        self.fill(&mut body, goal)?;
        let hash = Sha256::new_with_prefix(self.reached.chain).chain_update(header.as_bytes());
        self.reached.chain = hash.chain_update(&body).finalize().into();
        self.reached.records = header.number.get().wrapping_add(1).into();
        Ok(Record { header, body })
    }

    fn fill(&mut self, into: &mut [u8], goal: Mark) -> Result<(), Refusal> {
        let end = self.reached.bytes.get().checked_add(into.len() as u64);
        let end = end
            .filter(|&end| end <= goal.bytes.get())
            .ok_or_else(edited)?;
        self.reached.bytes = end.into();
        self.source
            .read_exact(into)
            .map_err(|error| match error.kind() {
                ErrorKind::UnexpectedEof => {
                    refusal(Reason::LogIncomplete, "the records are cut short")
                        .values(format!("{} records", goal.records), self.reached.records)
                }
                _ => Refusal::malformed(format!("cannot read the records: {error}")),
            })
    }
}

fn edited() -> Refusal {
    let message = "the records do not lead to the attested head, so one of them has been changed";
    refusal(Reason::LogMismatch, message)
}

impl<R: Read> Iterator for Records<R> {
    type Item = Result<Record, Refusal>;

    fn next(&mut self) -> Option<Self::Item> {
        let goal = self.goal.take()?;
        if self.reached.bytes >= goal.bytes {
            return (self.reached != goal).then(|| Err(edited()));
        }
        Some(self.read_record(goal).inspect(|_| self.goal = Some(goal)))
    }
}
