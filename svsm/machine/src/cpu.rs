//! The state that belongs to one vCPU.

use crate::cpu_block::Block;
use crate::ghcb::Ghcb;
use crate::interrupts::Interrupts;
use crate::traps;
use crate::vectors::Vectors;

/// The calling vCPU. There is one value for each, and it never leaves its vCPU.
pub struct Cpu {
    /// Its channel to the host.
    pub ghcb: Ghcb,
    /// Its vector registers, which only ring 3 uses.
    pub vectors: Vectors,
    pub(crate) block: Block,
    pub(crate) interrupts: Interrupts,
    /// Whose branches trained the predictors last, or zero.
    pub(crate) last_domain: u64,
    _stays_here: core::marker::PhantomData<*const ()>,
}

impl Cpu {
    /// # Safety
    /// The caller must be the block's vCPU, and call this once.
    pub(crate) unsafe fn new(block: Block) -> Self {
        // SAFETY: passed on to the caller.
        unsafe { traps::install(block) };
        let mut ghcb = Ghcb::register(block);
        let interrupts = Interrupts::new(&mut ghcb, block);
        Self {
            ghcb,
            vectors: Vectors::new(),
            block,
            interrupts,
            last_domain: 0,
            _stays_here: Default::default(),
        }
    }

    /// Zero for the boot vCPU; otherwise the index that it was started with.
    pub fn index(&self) -> usize {
        self.block.index
    }

    /// Its APIC ID, according to the host.
    pub fn apic_id(&self) -> u32 {
        self.interrupts.apic_id
    }
}
