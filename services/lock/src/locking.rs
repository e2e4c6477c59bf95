//! The work of locking, in steps that are short enough to stop at the tick.

use lock_format::{STATUS_TAG, Status};
use svsm_api::address::Gpa;
use svsm_api::kernel::{Kernel, Protection};
use svsm_api::protocol::Error;
use zerocopy::FromZeros;

use crate::LOST_FRAME;
use crate::tables::{Range, Tables};

#[derive(Clone, Copy)]
enum Step {
    /// Make sure that the monitor controls all memory, from this address on.
    Rehearsal(Gpa),
    /// Protect the tables, from this offset on.
    Tables(u64),
    /// Protect the range of code with this index, from this offset on.
    Code(u32, u64),
    /// Keep ring 0 from running any other memory, from this address on.
    Rest(Gpa),
    Done,
}

/// A lock in the making. It promises nothing until it is finished.
pub struct Locking {
    tables: Tables,
    next: Step,
    code_bytes: u64,
}

impl Locking {
    pub fn new(tables: Tables) -> Self {
        Self {
            tables,
            next: Step::Rehearsal(Gpa(0)),
            code_bytes: 0,
        }
    }

    /// The page at which the rehearsal stands, or zero after it. With [`LOST_FRAME`], it is the lost one.
    pub fn rehearsed(&self) -> Gpa {
        match self.next {
            Step::Rehearsal(page) => page,
            _ => Gpa(0),
        }
    }

    /// Works until the kernel is locked or `gives_up`. After any error, a further call goes on with
    /// the step that was next, so no page is ever skipped.
    pub fn finish(
        &mut self,
        kernel: &impl Kernel,
        mut gives_up: impl FnMut() -> bool,
    ) -> Result<(Tables, Status), Error> {
        loop {
            self.next = self.step(kernel)?;
            if let Step::Done = self.next {
                break;
            } else if gives_up() {
                return Err(Error::INCOMPLETE);
            }
        }
        let status = Status {
            tag: STATUS_TAG,
            locked: 1.into(),
            grace: self.tables.header.grace.into(),
            sites: self.tables.header.sites.into(),
            code_bytes: self.code_bytes.into(),
            ..Status::new_zeroed()
        };
        Ok((self.tables, status))
    }

    /// Takes the next step, and returns the one after it.
    fn step(&mut self, kernel: &impl Kernel) -> Result<Step, Error> {
        let tables = &self.tables;
        Ok(match self.next {
            Step::Rehearsal(start) => match kernel.rehearse(start) {
                Err(Error::INVALID_ADDRESS) => return Err(LOST_FRAME),
                next => next?.map_or(Step::Tables(0), Step::Rehearsal),
            },
            Step::Tables(done) if done < tables.size() => {
                let (start, left) = (tables.start + done, tables.size() - done);
                Step::Tables(done + kernel.protect(start, left, Protection::Table)?)
            }
            Step::Tables(_) => Step::Code(0, 0),
            Step::Code(index, _) if index == tables.header.ranges => Step::Rest(Gpa(0)),
            Step::Code(index, done) => match tables.entry(kernel, index.into())? {
                Range { start, size, .. } if done < size => {
                    let start = start.checked_add(done).ok_or(Error::INVALID_ADDRESS)?;
                    let bytes = kernel.protect(start, size - done, Protection::Code)?;
                    self.code_bytes = self.code_bytes.saturating_add(bytes);
                    Step::Code(index, done + bytes)
                }
                _ => Step::Code(index + 1, 0),
            },
            Step::Rest(start) => kernel
                .forbid_execution(start)?
                .map_or(Step::Done, Step::Rest),
            Step::Done => Step::Done,
        })
    }
}
