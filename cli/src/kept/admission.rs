//! The first words between `exec` and a keeper: one request and its answer.
//!
//! Each is its length as a little-endian `u32`, then its postcard encoding. After a welcome, the
//! socket leads to an attendant in the guest.

use std::ffi::OsString;
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;

use nestedsgx_link::System;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::session::Entry;

/// Room for the most folders, each with the longest path.
const MAX_LENGTH: u32 = 4 << 20;

#[derive(Serialize, Deserialize)]
pub enum Request {
    Run {
        /// The real paths of the folders that the program may change, besides the VM's own.
        writable: Vec<OsString>,
    },
    /// The VM is to stop, unless a program runs in it.
    StopIfIdle,
}

#[derive(Serialize, Deserialize)]
pub enum Answer {
    Welcome(Box<Welcome>),
    /// The VM takes no more programs.
    Stopping,
    Refused(String),
}

/// How the program is to run, unless `exec`'s options say otherwise.
#[derive(Clone, Serialize, Deserialize)]
pub struct Welcome {
    pub system: System,
    pub root: bool,
    pub entry: Entry,
}

pub fn send(mut socket: &UnixStream, value: &impl Serialize) -> io::Result<()> {
    let body = postcard::to_stdvec(value).map_err(io::Error::other)?;
    socket.write_all(&[&(body.len() as u32).to_le_bytes(), &body[..]].concat())
}

/// Reads no byte beyond the value.
pub fn receive<T: DeserializeOwned>(mut socket: &UnixStream) -> io::Result<T> {
    let mut length = [0; 4];
    socket.read_exact(&mut length)?;
    let length = Some(u32::from_le_bytes(length)).filter(|&length| length <= MAX_LENGTH);
    let mut body = vec![0; length.ok_or(ErrorKind::InvalidData)? as usize];
    socket.read_exact(&mut body)?;
    postcard::from_bytes(&body).map_err(io::Error::other)
}
