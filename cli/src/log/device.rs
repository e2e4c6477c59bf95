//! `/dev/nestedsgx-log`, in the guest.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::fd::AsRawFd;

use anyhow::{Context, Result, bail, ensure};
use nestedsgx_abi::log::*;
use nestedsgx_verifier::log::{Head, Key, Release};
use nestedsgx_verifier::{Nonce, Report};
use rustix::io::Errno;
use zerocopy::FromZeros;

use crate::{module, throttled};

const PATH: &str = "/dev/nestedsgx-log";
const MODULE: &str = "nestedsgx_log";

/// The open device.
pub struct Device(File);

fn address<T>(value: *const T) -> u64 {
    value.expose_provenance() as u64
}

impl Device {
    /// Opens the device, if its module is loaded.
    pub fn open() -> Result<Option<Self>> {
        match File::open(PATH) {
            Ok(file) => Ok(Some(Self(file))),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error).context(format!("cannot open {PATH}, which takes root")),
        }
    }

    /// Opens the device of a log that has been started.
    pub fn started() -> Result<Self> {
        match Self::open()? {
            Some(device) if device.head()?.is_open() => Ok(device),
            _ => bail!(
                "this machine has no protected log; in a guest, `nestedsgx log start` starts it"
            ),
        }
    }

    /// The head of the log, if that is on and this user may read it.
    pub fn head_if_on() -> Option<Head> {
        Self::open().ok()??.head().ok().filter(Head::is_open)
    }

    /// Opens the device, and first loads its module if need be.
    pub fn load() -> Result<Self> {
        if let Some(device) = Self::open()? {
            return Ok(device);
        }
        ensure!(
            rustix::process::geteuid().is_root(),
            "starting the log takes root in the guest; `run`, `start` and `exec` give that with --root"
        );
        module::load(MODULE)?;
        Self::open()?.with_context(|| format!("the module {MODULE} has not made {PATH}"))
    }

    pub fn start(&self, key: &Key, rules: LogRules) -> Result<()> {
        let key = address(key);
        // SAFETY: The request only reads the key.
        match unsafe { self.ioctl(IOC_LOG_START, &IocLogStart { rules, key }) } {
            Err(Errno::EXIST) => {
                bail!(
                    "the log has been started already, and keeps its key and rules until the VM ends"
                )
            }
            Err(Errno::NOMEM) => bail!(
                "the guest cannot spare {}M for the log; choose a smaller --size, or start it earlier",
                rules.mebibytes
            ),
            Err(Errno::OPNOTSUPP) => {
                bail!("the kernel refuses one of the log's hooks; `dmesg` says which")
            }
            result => result.context("cannot start the log"),
        }
    }

    /// The head, after all records that have been made so far.
    pub fn head(&self) -> Result<Head> {
        let mut head = Head::new_zeroed();
        let request = IocLogHead {
            head: address(&raw mut head),
            ..IocLogHead::default()
        };
        // SAFETY: Without a nonce the request writes only the head, for which any bytes are valid.
        unsafe { self.ioctl(IOC_LOG_HEAD, &request) }.context("cannot read the log's head")?;
        Ok(head)
    }

    /// Like [`Self::head`], with the monitor's report on the head and `nonce`.
    pub fn attested_head(&self, nonce: &Nonce) -> Result<(Head, Report)> {
        let (mut head, mut report) = (Head::new_zeroed(), Report::new_zeroed());
        let request = IocLogHead {
            head: address(&raw mut head),
            nonce: address(nonce),
            report: address(&raw mut report),
        };
        // SAFETY: The request reads the nonce and writes the other two, for which any bytes are valid.
        throttled::retry(|| Ok(unsafe { self.ioctl(IOC_LOG_HEAD, &request) }?))
            .context("cannot get the monitor's report on the log")?;
        Ok((head, report))
    }

    /// The bytes of the log from `offset` on. They have no end, so the caller must take it from the head.
    pub fn bytes_from(&self, offset: u64) -> impl Read {
        Bytes {
            device: self,
            offset,
        }
    }

    pub fn release(&self, release: &Release) -> Result<()> {
        let release = address(release);
        // SAFETY: The request only reads the release.
        match unsafe { self.ioctl(IOC_LOG_RELEASE, &IocLogRelease { release }) } {
            Err(Errno::KEYREJECTED) => {
                bail!(
                    "the monitor refuses the release, which is signed with another key or for another boot"
                )
            }
            result => result.context("the monitor refuses the release"),
        }
    }

    /// # Safety
    /// Every address in `argument` must be valid for what the request reads and writes there.
    unsafe fn ioctl<T>(&self, request: u32, argument: &T) -> Result<(), Errno> {
        // SAFETY: The descriptor is open, no request writes its argument, and the caller vouches for
        // the addresses in it.
        match unsafe {
            libc::ioctl(
                self.0.as_raw_fd(),
                request as libc::Ioctl,
                argument as *const T,
            )
        } {
            0 => Ok(()),
            _ => Err(Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::IO)),
        }
    }
}

struct Bytes<'a> {
    device: &'a Device,
    offset: u64,
}

impl Read for Bytes<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let request = IocLogRead {
            offset: self.offset,
            buffer: address(into.as_mut_ptr()),
            length: into.len() as u64,
        };
        // SAFETY: The request writes exactly that slice.
        unsafe { self.device.ioctl(IOC_LOG_READ, &request) }?;
        self.offset = self.offset.wrapping_add(request.length);
        Ok(into.len())
    }
}
