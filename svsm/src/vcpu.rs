//! A vCPU as protocols see it.

use svsm_machine::Cpu;
use svsm_machine::xstate::XstateRegisters;

use crate::hardware::Snp;

/// The VMSA that has made a call, on the real machine.
pub type Caller = svsm_core::caller::Caller<'static, Snp>;
/// All protocols, on the real machine.
pub type Dispatcher = svsm_core::protocol::Dispatcher<'static, Snp, Vcpu>;

/// A vCPU, and the caller that it is serving.
pub struct Vcpu {
    pub cpu: Cpu,
    pub calls_served: u64,
    caller: Option<Caller>,
}

impl Vcpu {
    pub fn new(cpu: Cpu) -> Self {
        Self {
            cpu,
            calls_served: 0,
            caller: None,
        }
    }

    /// Serves the call that `caller` has made, and lets it run again.
    pub fn answer(&mut self, caller: Caller, dispatcher: &Dispatcher) {
        let Some((protocol, mut call)) = caller.call() else {
            return;
        };
        self.caller = Some(caller);
        let result = dispatcher.serve(self, self.cpu.index(), protocol, &mut call);
        let caller = self.caller.take().expect("nothing else takes the caller");
        caller.finish(&call, result);
        self.calls_served += 1;
    }

    /// The caller's VMSA and this vCPU's own registers, between which the extended state is copied.
    pub fn caller_and_registers(&mut self) -> (&Caller, &mut XstateRegisters) {
        let caller = self.caller.as_ref();
        let caller = caller.expect("a protocol runs only within a call");
        (caller, &mut self.cpu.xstate)
    }
}
