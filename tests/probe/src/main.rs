//! Runs at VMPL0 on two vCPUs, and prints what it observes. `tests/system` judges the lines.
//! It ends by having VMPL3 write where it may not, unless a test names one of the [`scenarios`].

#![no_std]
#![no_main]

/// Prints one observation.
macro_rules! saw {
    ($cpu:expr, $name:expr, $value:expr) => {{
        let value = $value;
        svsm_machine::console::line(&mut $cpu.ghcb, format_args!("{}: {value:x?}", $name));
    }};
}

mod counters;
mod delivery;
mod guest_timer;
mod interrupts;
mod levels;
mod parameters;
mod protection;
mod rmp;
mod scenarios;
mod scratch;
mod spinner;
mod waking;

use svsm_machine::Cpu;

#[global_allocator]
static NO_HEAP: linked_list_allocator::LockedHeap = linked_list_allocator::LockedHeap::empty();

svsm_machine::entry!(main);

fn main(mut cpu: Cpu) -> ! {
    scenarios::play(&mut cpu);
    if cpu.index() != 0 {
        interrupts::second_cpu(&mut cpu);
        waking::second_cpu();
    }
    parameters::probe(&mut cpu);
    counters::probe(&mut cpu);
    rmp::probe(&mut cpu);
    protection::probe(&mut cpu);
    levels::probe(&mut cpu);
    delivery::probe(&mut cpu);
    interrupts::probe(&mut cpu);
    waking::probe(&mut cpu);
    levels::violate()
}
