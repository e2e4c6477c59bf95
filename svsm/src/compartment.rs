//! Loads the image's program into a compartment, and runs it. See docs/design/compartments.md.

use alloc::boxed::Box;
use core::fmt::Arguments;

use snp::vectors::XCR0_LEGACY;
use snp::{PAGE_SIZE, Page};
use svsm_api::address::UserPage;
use svsm_api::compartment::{Compartment, MESSAGE, RANDOM, REPLY, Stop};
use svsm_api::user::{Access, AddressSpaces, Context, Domain, Frame, Trap, UserMode};
use svsm_core::xstate::LEGACY_SIZE;
use svsm_machine::{console, launch};
use svsm_mm::{DataPage, Pool, Space};
use zerocopy::IntoBytes;

use crate::ring3::HasPool;
use crate::services::Services;
use crate::vcpu::Vcpu;

/// The domain of an enclave is its handle, and no handle has all bits set.
const DOMAIN: Domain = Domain(u64::MAX);
/// What SYSCALL raises, since the monitor never enables that instruction.
const INVALID_OPCODE: u8 = 6;
const SYSCALL_LENGTH: u64 = 2;
// Indices into `Context::gpr`.
const RAX: usize = 0;
const RDX: usize = 2;

/// The compartment's own pool. Its address space can map pages of no other, such as the EPC.
struct Pages(&'static Pool);

impl HasPool for Pages {
    fn pool(&self) -> &'static Pool {
        self.0
    }
}

/// The program of [`svsm_core::image::Program`], and its state between two runs.
pub struct Process {
    services: Services<Pages>,
    space: Space,
    message: DataPage,
    context: Context,
    /// Its x87 and SSE registers. They are wiped from the vCPU after each run.
    xstate: [u8; LEGACY_SIZE as usize],
    /// How often the tick has preempted it since its last reply.
    ticks: u64,
    has_ended: bool,
}

impl Process {
    /// Copies the program into pages of `pool`. Its address space never changes afterwards.
    pub fn load(services: Services, pool: Pool) -> Self {
        const FITS: &str = "the packer has sized the compartment's pool and checked its segments";
        let (pool, program) = (&*Box::leak(Box::new(pool)), &launch::manifest().program);
        let services = services.with(Pages(pool));
        let space = services.create_space().expect(FITS);
        let add = |linear, contents: &[u8], write, execute| {
            let (page, at) = (pool.allocate().ok()?, UserPage::containing(linear)?);
            pool.write(&page, 0, contents);
            (space.map(at, Frame::Pool(&page), Access { write, execute })).ok()?;
            Some(page)
        };
        for (segment, contents) in launch::program_segments() {
            let mut contents = contents.chunks(PAGE_SIZE as usize);
            for linear in segment.place.range().step_by(PAGE_SIZE as usize) {
                let contents = contents.next().unwrap_or_default();
                _ = add(linear, contents, segment.write != 0, segment.execute != 0).expect(FITS);
            }
        }
        Self {
            message: add(MESSAGE, &[], true, false).expect(FITS),
            context: Context {
                rip: program.entry,
                ..Context::default()
            },
            xstate: [0; _],
            ticks: 0,
            has_ended: false,
            services,
            space,
        }
    }

    /// Runs the program until a trap other than a request for random bytes.
    fn enter(&mut self, vcpu: &mut Vcpu) -> Trap {
        let is_loaded = vcpu.cpu.xstate.restore(XCR0_LEGACY, &self.xstate);
        assert!(is_loaded, "XRSTOR takes zeros, and what XSAVE has written");
        let trap = loop {
            let trap = (self.services).run(vcpu, &self.space, DOMAIN, &mut self.context);
            if !self.asks_for(RANDOM, trap) {
                break trap;
            }
            svsm_machine::random(self.context.gpr[RDX].as_mut_bytes());
        };
        vcpu.cpu.xstate.save_and_wipe(&mut self.xstate);
        trap
    }

    /// Whether `trap` is this request. If so, the program will continue after its SYSCALL.
    fn asks_for(&mut self, request: u64, trap: Trap) -> bool {
        let is_syscall = matches!(trap, Trap::Exception { vector, .. } if vector == INVALID_OPCODE);
        let is_asking = is_syscall && self.context.gpr[RAX] == request;
        if is_asking {
            self.context.rip = self.context.rip.wrapping_add(SYSCALL_LENGTH);
        }
        is_asking
    }
}

impl Compartment<Vcpu> for Process {
    fn send(&mut self, request: &[u8]) {
        self.services.own.0.write(&self.message, 0, request);
        self.context.gpr[RDX] = request.len() as u64;
    }

    fn run(&mut self, vcpu: &mut Vcpu, into: &mut Page) -> Result<usize, Stop> {
        if self.has_ended {
            return Err(Stop::Ended);
        }
        let trap = self.enter(vcpu);
        let reply = into.get_mut(..self.context.gpr[RDX] as usize);
        match (trap, reply) {
            (_, Some(reply)) if self.asks_for(REPLY, trap) => {
                self.ticks = 0;
                self.services.own.0.read(&self.message, 0, reply);
                return Ok(reply.len());
            }
            (Trap::Tick, _) if self.ticks < launch::manifest().program.ticks => {
                self.ticks += 1;
                return Err(Stop::Tick);
            }
            (Trap::Tick, _) => self.end(vcpu, format_args!("it does not reply")),
            // The host reads this, so it has neither an address nor an error code, through which
            // the program could pass its secrets.
            (Trap::Exception { vector, .. }, _) => {
                self.end(vcpu, format_args!("exception {vector}"))
            }
        }
        Err(Stop::Ended)
    }

    fn end(&mut self, vcpu: &mut Vcpu, reason: Arguments) {
        if !core::mem::replace(&mut self.has_ended, true) {
            let line = format_args!("the compartment has ended: {reason}");
            console::line(&mut vcpu.cpu.ghcb, line);
        }
    }
}
