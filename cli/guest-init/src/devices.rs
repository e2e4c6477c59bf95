//! What udev does for our devices in other guests: it gives them their rights and their old names.

use std::fs::{self, Permissions};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::{io, thread};

use anyhow::{Context, Result};
use rustix::io::Errno;
use rustix::net::netlink::{KOBJECT_UEVENT, SocketAddrNetlink};
use rustix::net::{AddressFamily, SocketFlags, SocketType, bind, socket_with};

/// The devices of the SGX driver.
pub const SGX: &[&str] = &["sgx_enclave", "sgx_provision", "nestedsgx"];
/// The device of Linux's driver for the SNP firmware.
pub const SEV_GUEST: &[&str] = &["sev-guest"];
/// The TPM, behind Linux's resource manager.
pub const TPM: &[&str] = &["tpmrm0"];

/// The netlink group in which the kernel announces devices.
const KERNEL_EVENTS: u32 = 1;

/// Lets everyone use the devices with these `names`, since the guest has one user. That holds again
/// shortly after each reload of their module.
pub fn keep_open_to_all(names: &'static [&str]) -> Result<()> {
    for name in names {
        open_to_all(name).with_context(|| format!("the driver did not create /dev/{name}"))?;
    }
    let events = listen().context("cannot listen for new devices")?;
    thread::spawn(move || {
        let mut buffer = [0; 256];
        loop {
            let event = match rustix::io::read(&events, &mut buffer) {
                Ok(length) => Some(&buffer[..length]),
                // Events were lost, and any of them may have been ours.
                Err(Errno::NOBUFS) => None,
                Err(Errno::INTR) => continue,
                Err(_) => return,
            };
            for name in names {
                if event.is_none_or(|event| announces(event, name)) {
                    // The module may have gone again.
                    let _ = open_to_all(name);
                }
            }
        }
    });
    Ok(())
}

/// Adds the names of Intel's driver for DCAP, which are the only ones that some runtimes try. The
/// links outlast the module, because devtmpfs removes only what it has made.
pub fn add_old_sgx_names() -> Result<()> {
    fs::create_dir("/dev/sgx")
        .and_then(|()| symlink("../sgx_enclave", "/dev/sgx/enclave"))
        .and_then(|()| symlink("../sgx_provision", "/dev/sgx/provision"))
        .context("cannot make /dev/sgx")
}

fn open_to_all(name: &str) -> io::Result<()> {
    fs::set_permissions(format!("/dev/{name}"), Permissions::from_mode(0o666))
}

fn listen() -> io::Result<OwnedFd> {
    let (family, kind) = (AddressFamily::NETLINK, SocketType::DGRAM);
    let socket = socket_with(family, kind, SocketFlags::CLOEXEC, Some(KOBJECT_UEVENT))?;
    bind(&socket, &SocketAddrNetlink::new(0, KERNEL_EVENTS))?;
    Ok(socket)
}

/// An event begins with `ACTION@PATH` and a zero byte (lib/kobject_uevent.c).
fn announces(event: &[u8], name: &str) -> bool {
    event.starts_with(format!("add@/devices/virtual/misc/{name}\0").as_bytes())
}
