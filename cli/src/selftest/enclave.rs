//! The selftest's enclave, which is part of the command: loading it, and calling it.

use std::arch::{asm, global_asm};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;

use anyhow::{Context, Result, bail, ensure};
use nestedsgx_abi::call::{Exit, Registers};
use nestedsgx_abi::ioctl::{IOC_ENTER, IocEnter};
use nestedsgx_client::Device;
use rustix::io::retry_on_intr;
use rustix::ioctl::{Opcode, Setter, Updater, ioctl, opcode};
use rustix::mm::ProtFlags;
use sgx_isa::{
    Attributes, AttributesFlags, Enclu, PageType, Secinfo, SecinfoFlags, Secs, Sigstruct, Tcs,
};

use super::reservation::Reservation;
use super::signature;

pub const PAGE: usize = snp::PAGE_SIZE as usize;
/// The XFRM of an enclave without AVX, and with it.
pub const SSE: u64 = 0b011;
pub const AVX: u64 = 0b111;

const SIZE: usize = 4 * PAGE;
const TCS: usize = PAGE;
const SSA: usize = 2 * PAGE;

// Linux's own requests. The second takes its source, offset, length, SECINFO, flags and count.
const CREATE: Opcode = opcode::write::<u64>(0xA4, 0);
const ADD_PAGES: Opcode = opcode::read_write::<[u64; 6]>(0xA4, 1);
const INIT: Opcode = opcode::write::<u64>(0xA4, 2);
const MEASURE: u64 = 1;

/// What the enclave can do. Those with a budget count it down in RSI, and leave when it is zero.
#[derive(Clone, Copy)]
enum Routine {
    /// Inverts every YMM register, and goes on as `AwaitExits`.
    Invert,
    /// With a budget, waits for R8 asynchronous exits, and returns how many came.
    AwaitExits,
    /// With a budget, increments the word at RDX until the byte at R8 is set.
    Count,
    /// Executes ENCLU's leaf R8 on a copy of the [`Operands`] at RSI, and returns its RAX.
    Leaf,
    Xgetbv,
    Rdtsc,
    Cpuid,
}

/// An instruction to try.
#[derive(Clone, Copy)]
pub enum Instruction {
    Xgetbv = Routine::Xgetbv as isize,
    Rdtsc = Routine::Rdtsc as isize,
    Cpuid = Routine::Cpuid as isize,
}

/// What RBX, RCX and RDX point at for a leaf.
pub type Operands = [[u8; 512]; 3];
/// YMM0 to YMM15.
pub type YmmRegisters = [[u8; 32]; 16];

#[repr(C, align(4096))]
#[derive(Clone)]
pub struct Page(pub [u8; PAGE]);

unsafe extern "C" {
    safe static NESTEDSGX_SELFTEST_CODE: Page;
}

global_asm!(
    include_str!("enclave.s"),
    code = sym NESTEDSGX_SELFTEST_CODE,
    invert = const Routine::Invert as u32,
    await_exits = const Routine::AwaitExits as u32,
    count = const Routine::Count as u32,
    leaf = const Routine::Leaf as u32,
    xgetbv = const Routine::Xgetbv as u32,
    rdtsc = const Routine::Rdtsc as u32,
    operands = const size_of::<Operands>(),
    options(att_syntax),
);

/// The enclave's pages, in order.
fn pages() -> [(SecinfoFlags, Page); 4] {
    let tcs = Tcs {
        ossa: SSA as u64,
        nssa: 2,
        fslimit: u32::MAX,
        gslimit: u32::MAX,
        ..Tcs::default()
    };
    let mut tcs_page = Page([0; PAGE]);
    tcs_page.0.copy_from_slice(tcs.as_ref());
    let regular = SecinfoFlags::from(PageType::Reg) | SecinfoFlags::R;
    [
        (regular | SecinfoFlags::X, NESTEDSGX_SELFTEST_CODE.clone()),
        (PageType::Tcs.into(), tcs_page),
        (regular | SecinfoFlags::W, Page([0; PAGE])),
        (regular | SecinfoFlags::W, Page([0; PAGE])),
    ]
}

/// The loaded enclave. It has one TCS.
pub struct Enclave {
    base: usize,
    device: File,
    _range: Reservation,
}

impl Enclave {
    pub fn load(xfrm: u64) -> Result<Self> {
        static SIGSTRUCT: OnceLock<Sigstruct> = OnceLock::new();
        let open = |path| {
            File::options()
                .read(true)
                .write(true)
                .open(path)
                .context(path)
        };
        let (file, range, pages) = (
            open("/dev/sgx_enclave")?,
            Reservation::new(2 * SIZE)?,
            pages(),
        );
        let base = range.start().next_multiple_of(SIZE);
        let secs = Secs {
            size: SIZE as u64,
            baseaddr: base as u64,
            ssaframesize: 1,
            attributes: Attributes {
                flags: AttributesFlags::MODE64BIT,
                xfrm,
            },
            ..Secs::default()
        };
        // SAFETY: The request reads a SECS at that address.
        unsafe { ioctl(&file, Setter::<CREATE, _>::new(address_of(&secs))) }.context("ECREATE")?;
        for (offset, (flags, page)) in (0..).step_by(PAGE).zip(&pages) {
            let secinfo = Secinfo {
                flags: *flags,
                ..Secinfo::default()
            };
            let mut request = [
                address_of(page),
                offset,
                PAGE as u64,
                address_of(&secinfo),
                MEASURE,
                0,
            ];
            // SAFETY: The request reads a page and a SECINFO at those addresses.
            unsafe { ioctl(&file, Updater::<ADD_PAGES, _>::new(&mut request)) }.context("EADD")?;
        }
        let sigstruct = SIGSTRUCT.get_or_init(|| signature::sign(&pages));
        // SAFETY: The request reads a SIGSTRUCT at that address.
        retry_on_intr(|| unsafe { ioctl(&file, Setter::<INIT, _>::new(address_of(sigstruct))) })
            .context("EINIT")?;

        (range.map(base, PAGE, ProtFlags::EXEC, &file))
            .and_then(|()| range.map(base + PAGE, SIZE - PAGE, ProtFlags::WRITE, &file))
            .context("cannot map the enclave")?;
        Ok(Self {
            base,
            device: open(Device::PATH)?,
            _range: range,
        })
    }

    /// The instruction's result, or else the vector of its exception.
    pub fn attempt(&self, instruction: Instruction) -> Result<Result<u64, u32>> {
        // SAFETY: These routines and the handler write no memory outside the enclave.
        let enter = |leaf| unsafe { self.enter(leaf, instruction as u64, [0; 3]) };
        let outcome = enter(Enclu::EEnter)?;
        if outcome.is_err() {
            // The driver logs an exception that nobody handles as a crash.
            for leaf in [Enclu::EEnter, Enclu::EResume] {
                ensure!(enter(leaf)?.is_ok(), "the exception handler has failed");
            }
        }
        Ok(outcome.map(|registers| registers.rdx))
    }

    /// Spins until `wanted` asynchronous exits have come, and returns how many did within `budget`.
    pub fn await_exits(&self, budget: u64, wanted: u64) -> Result<u64> {
        // SAFETY: The routine writes no memory outside the enclave.
        Ok(unsafe { self.call(Routine::AwaitExits, [budget, 0, wanted]) }?.rdx)
    }

    /// Increments the first word of `window` until `stop` is set or `budget` is spent.
    pub fn count(&self, budget: u64, window: &Reservation, stop: &AtomicBool) -> Result<()> {
        // SAFETY: The routine writes only to the reservation.
        unsafe {
            self.call(
                Routine::Count,
                [budget, window.start() as u64, address_of(stop)],
            )
        }
        .map(drop)
    }

    /// Executes a leaf of ENCLU, and returns its RAX.
    pub fn leaf(&self, leaf: Enclu, operands: &mut Operands) -> Result<u64> {
        let address = ptr::from_mut(operands).expose_provenance() as u64;
        // SAFETY: The routine writes only to the operands.
        Ok(unsafe { self.call(Routine::Leaf, [address, 0, leaf as u64]) }?.rdx)
    }

    /// Has the enclave invert these registers and then [await exits](Self::await_exits). It enters
    /// as applications do, by ENCLU. The enclave must have AVX.
    pub fn invert(&self, registers: &mut YmmRegisters, budget: u64, wanted: u64) -> u64 {
        let exits;
        // SAFETY: The routine changes only the registers named here, and RBX is restored. An
        // asynchronous exit comes back to the ENCLU with the operands of ERESUME.
        unsafe {
            asm!(
                ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15",
                "vmovdqu 32 * \\n(%r12), %ymm\\n",
                ".endr",
                "xchg %r13, %rbx",
                "lea 2f(%rip), %rcx",
                "2: enclu",
                "mov %r13, %rbx",
                ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15",
                "vmovdqu %ymm\\n, 32 * \\n(%r12)",
                ".endr",
                in("rax") Enclu::EEnter as u64,
                in("rdi") Routine::Invert as u64,
                in("rsi") budget,
                in("r8") wanted,
                in("r12") ptr::from_mut(registers),
                inout("r13") self.base + TCS => _,
                lateout("rdx") exits,
                clobber_abi("sysv64"),
                options(att_syntax),
            );
        }
        exits
    }

    /// # Safety
    /// As for [`Self::enter`].
    unsafe fn call(&self, routine: Routine, operands: [u64; 3]) -> Result<Registers> {
        // SAFETY: Passed on to the caller.
        let outcome = unsafe { self.enter(Enclu::EEnter, routine as u64, operands) }?;
        outcome.or_else(|vector| bail!("the enclave met exception {vector}"))
    }

    /// Returns the registers at EEXIT, or else the vector of an exception.
    ///
    /// # Safety
    /// The routine must be free to write whatever it writes with these operands.
    unsafe fn enter(
        &self,
        leaf: Enclu,
        routine: u64,
        [rsi, rdx, r8]: [u64; 3],
    ) -> Result<Result<Registers, u32>> {
        let mut entry = IocEnter {
            registers: Registers {
                rax: leaf as u64,
                rbx: (self.base + TCS) as u64,
                rdi: routine,
                rsi,
                rdx,
                r8,
                ..Registers::default()
            },
            ..IocEnter::default()
        };
        let device = self.device.as_raw_fd();
        loop {
            // SAFETY: The request updates an `IocEnter`, and the caller vouches for the enclave.
            // An exit can change the vector registers, which no caller of a C function relies on.
            if unsafe { libc::ioctl(device, IOC_ENTER as libc::Ioctl, &raw mut entry) } != 0 {
                match io::Error::last_os_error() {
                    error if error.kind() == ErrorKind::Interrupted => continue,
                    error => return Err(error).context("cannot enter the enclave"),
                }
            }
            match entry.outcome.exit {
                Exit::NONE | Exit::INTERRUPT => {}
                Exit::EEXIT => return Ok(Ok(entry.registers)),
                Exit::EXCEPTION => return Ok(Err(entry.outcome.vector)),
                _ => bail!("EENTER raised exception {}", entry.outcome.vector),
            }
        }
    }
}

fn address_of<T>(value: &T) -> u64 {
    ptr::from_ref(value).expose_provenance() as u64
}
