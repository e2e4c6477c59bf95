//! The guest's buffer, which holds a request and then its response (SVSM specification, tables 16
//! and 17). It is as long as a page, but need not be aligned.

use core::ops::Range;

use snp::{PAGE_SIZE, Page};
use svsm_api::address::Gpa;
use svsm_api::protocol::Error;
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
    read(memory, buffer, request.as_mut_bytes())?;
    let command = page[size_of::<Request>()..].get_mut(..request.length.get() as usize);
    let command = command
        .filter(|_| request.platform_command == SEND_COMMAND && request.locality == 0)
        .ok_or(Error::INVALID_PARAMETER)?;
    read(memory, buffer + size_of::<Request>() as u64, command)?;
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

/// The one or two parts of the `length` bytes at `address` that each lie within a page.
fn parts(address: Gpa, length: usize) -> impl Iterator<Item = (Gpa, Range<usize>)> {
    let split = address.room_in_page().min(length);
    let parts = [(address, 0..split), (address + split as u64, split..length)];
    parts.into_iter().filter(|(_, part)| !part.is_empty())
}

fn read(memory: &impl GuestMemory, address: Gpa, into: &mut [u8]) -> Result<(), NotGuestMemory> {
    parts(address, into.len()).try_for_each(|(at, part)| memory.read_guest(at, &mut into[part]))
}

fn write(memory: &impl GuestMemory, address: Gpa, from: &[u8]) -> Result<(), NotGuestMemory> {
    parts(address, from.len()).try_for_each(|(at, part)| memory.write_guest(at, &from[part]))
}
