//! The guest's buffer, which holds a request and then its response (SVSM specification, tables 16
//! and 17). It is as long as a page, but need not be aligned.

use snp::{PAGE_SIZE, Page};
use svsm_api::address::{Gpa, page_parts};
use svsm_api::protocol::Error;
use svsm_api::request::read_across_pages;
use svsm_api::services::{GuestMemory, NotGuestMemory};
use zerocopy::little_endian::U32;
use zerocopy::{FromBytes, FromZeros, IntoBytes};

/// TPM_SEND_COMMAND, the only platform command.
pub const SEND_COMMAND: u32 = 8;

#[derive(FromBytes, IntoBytes)]
#[repr(C)]
struct Request {
    platform_command: U32,
    locality: u8,
    length: U32,
}

/// Copies the TPM command in the buffer into `page`, and returns the copy.
pub fn read_command<'a>(
    memory: &impl GuestMemory,
    buffer: Gpa,
    page: &'a mut Page,
) -> Result<&'a [u8], Error> {
    buffer.checked_add(PAGE_SIZE).ok_or(NotGuestMemory)?;
    let mut request = Request::new_zeroed();
    read_across_pages(memory, buffer, request.as_mut_bytes())?;
    let command = page[size_of::<Request>()..].get_mut(..request.length.get() as usize);
    let command = command
        .filter(|_| request.platform_command == SEND_COMMAND && request.locality == 0)
        .ok_or(Error::INVALID_PARAMETER)?;
    read_across_pages(memory, buffer + size_of::<Request>() as u64, command)?;
    Ok(command)
}

/// Writes the length of `reply`, and then `reply`, to a buffer that [`read_command`] has accepted.
pub fn write_reply(memory: &impl GuestMemory, buffer: Gpa, reply: &[u8]) -> Result<(), Error> {
    let length = (reply.len() as u32).to_le_bytes();
    if length.len() + reply.len() > PAGE_SIZE as usize {
        return Err(Error::INVALID_ADDRESS);
    }
    write(memory, buffer, &length)?;
    Ok(write(memory, buffer + length.len() as u64, reply)?)
}

fn write(memory: &impl GuestMemory, address: Gpa, from: &[u8]) -> Result<(), NotGuestMemory> {
    page_parts(address.0, from.len())
        .try_for_each(|(at, part)| memory.write_guest(Gpa(at), &from[part]))
}
