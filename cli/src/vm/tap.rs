//! A network card on a tap device of the host.

use std::fmt;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixDatagram;
use std::str::FromStr;

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};

use super::Launch;
use super::linux::VIRTIO;

/// From Linux's `include/uapi/linux/sockios.h`.
const SIOCBRADDIF: libc::Ioctl = 0x89a2;
/// Linux puts the lowest free number into a new device's name.
const NEW_TAP: &str = "nestedsgx%d";

/// The name of a network interface.
#[derive(Clone, Debug)]
pub struct Interface(String);

impl FromStr for Interface {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_plain = |c: char| c.is_ascii_graphic() && !"/:%".contains(c);
        match (1..libc::IFNAMSIZ).contains(&text.len()) && text.chars().all(is_plain) {
            true => Ok(Self(text.into())),
            false => Err("expected the name of a network interface, such as br0"),
        }
    }
}

/// The Ethernet address of one card.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mac([u8; 6]);

impl Mac {
    /// A locally administered address, which is the same whenever `seed` is.
    pub fn derive(seed: &[u8]) -> Self {
        let [a, b, c, d, e, ..]: [u8; 32] = Sha256::digest(seed).into();
        Self([0x52, a, b, c, d, e])
    }
}

impl FromStr for Mac {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut bytes = [0; 6];
        let decoded = hex::decode_to_slice(text.replace([':', '-'], ""), &mut bytes);
        match decoded.is_ok() && bytes[0] & 1 == 0 && bytes != [0; 6] {
            true => Ok(Self(bytes)),
            false => Err("expected a unicast Ethernet address, such as 52:54:00:00:00:01"),
        }
    }
}

impl fmt::Display for Mac {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.map(|byte| format!("{byte:02x}")).join(":"))
    }
}

/// Where a card leads.
#[derive(Clone, Debug)]
pub enum Attachment {
    /// A tap device that exists, and that the user may use.
    Tap(Interface),
    /// A bridge, which gets a new tap device for as long as the VM is kept.
    Bridge(Interface),
}

pub struct Card {
    attachment: Attachment,
    mac: Mac,
    device: Option<File>,
}

impl Card {
    /// A card for a printed command, in which QEMU opens the device.
    pub fn unopened(attachment: Attachment, mac: Mac) -> Self {
        Self {
            attachment,
            mac,
            device: None,
        }
    }

    /// Opens the device, which then lasts through any number of launches.
    pub fn open(attachment: Attachment, mac: Mac) -> Result<Self> {
        let (Attachment::Tap(Interface(name)) | Attachment::Bridge(Interface(name))) = &attachment;
        // Root would otherwise get a new device, which leads nowhere.
        index_of(name).with_context(|| format!("there is no network interface {name}"))?;
        let device = match attachment {
            Attachment::Tap(_) => open_tap(&mut request_for(name)).with_context(|| {
                format!(
                    "cannot use {name}; it must be an unused tap device of yours, as from \
                     `ip tuntap add NAME mode tap user USER`"
                )
            }),
            Attachment::Bridge(_) => join(name).with_context(|| {
                format!(
                    "cannot join {name}; it must be a bridge, and without CAP_NET_ADMIN use --tap"
                )
            }),
        };
        Ok(Self {
            device: Some(device?),
            attachment,
            mac,
        })
    }

    pub fn add_to(&self, launch: &mut Launch) -> io::Result<()> {
        let escape = |Interface(name): &Interface| name.replace(',', ",,");
        let backend = match (&self.device, &self.attachment) {
            (Some(device), _) => format!("tap,fd={}", launch.inherit(device.try_clone()?)),
            (None, Attachment::Tap(name)) => {
                format!("tap,script=no,downscript=no,ifname={}", escape(name))
            }
            (None, Attachment::Bridge(name)) => format!("bridge,br={}", escape(name)),
        };
        let card = format!(
            "virtio-net-pci,netdev=tap,mac={},romfile=,{VIRTIO}",
            self.mac
        );
        launch
            .option("-netdev", backend + ",id=tap")
            .option("-device", card);
        Ok(())
    }
}

fn request_for(name: &str) -> libc::ifreq {
    // SAFETY: The structure holds only numbers and raw pointers, for which zero is valid.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    (request.ifr_name.iter_mut().zip(name.bytes()))
        .for_each(|(place, byte)| *place = byte.cast_signed());
    request
}

fn ioctl(file: impl AsFd, command: libc::Ioctl, request: &mut libc::ifreq) -> io::Result<()> {
    // SAFETY: Each command of this module reads and writes one `ifreq`, and follows no pointer.
    match unsafe { libc::ioctl(file.as_fd().as_raw_fd(), command, &raw mut *request) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

fn index_of(name: &str) -> io::Result<u32> {
    Ok(rustix::net::netdevice::name_to_index(
        UnixDatagram::unbound()?,
        name,
    )?)
}

/// Linux writes the device's name into `request`.
fn open_tap(request: &mut libc::ifreq) -> io::Result<File> {
    let device = File::options()
        .read(true)
        .write(true)
        .open("/dev/net/tun")?;
    request.ifr_ifru.ifru_flags = (libc::IFF_TAP | libc::IFF_NO_PI | libc::IFF_VNET_HDR) as i16;
    ioctl(&device, libc::TUNSETIFF, request)?;
    Ok(device)
}

fn join(bridge: &str) -> io::Result<File> {
    let (socket, mut tap, mut port) = (
        UnixDatagram::unbound()?,
        request_for(NEW_TAP),
        request_for(bridge),
    );
    let device = open_tap(&mut tap)?;
    // A bridge without an address of its own takes the lowest of its ports'. A high one leaves the
    // host's address as it is.
    ioctl(&socket, libc::SIOCGIFHWADDR, &mut tap)?;
    // SAFETY: The request has written this member.
    unsafe { tap.ifr_ifru.ifru_hwaddr.sa_data[0] = 0xfe_u8.cast_signed() };
    ioctl(&socket, libc::SIOCSIFHWADDR, &mut tap)?;

    ioctl(&socket, libc::SIOCGIFINDEX, &mut tap)?;
    port.ifr_ifru = tap.ifr_ifru;
    ioctl(&socket, SIOCBRADDIF, &mut port)?;
    tap.ifr_ifru.ifru_flags = (libc::IFF_UP | libc::IFF_MULTICAST) as i16;
    ioctl(&socket, libc::SIOCSIFFLAGS, &mut tap)?;
    Ok(device)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_names_that_linux_could_give_are_interfaces() {
        assert!("a,script=x".parse::<Interface>().is_ok());
        for text in ["", "tap%d", "a/b", "a b", "eth0:1", "sixteen-letters-"] {
            assert!(text.parse::<Interface>().is_err(), "{text}");
        }
    }

    #[test]
    fn an_address_is_unicast_in_any_usual_spelling() {
        for text in ["52:54:00:0A:0b:0c", "52-54-00-0A-0B-0C", "5254000a0b0c"] {
            assert_eq!(
                text.parse::<Mac>().unwrap().to_string(),
                "52:54:00:0a:0b:0c"
            );
        }
        for text in [
            "",
            "53:54:00:00:00:01",
            "00:00:00:00:00:00",
            "52:54:00:00:00:01,x=y",
        ] {
            assert!(text.parse::<Mac>().is_err(), "{text}");
        }
        assert_ne!(Mac::derive(b"a"), Mac::derive(b"b"));
    }
}
