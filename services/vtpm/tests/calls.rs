//! The protocol, on a fake monitor and a fake compartment. Layouts are written out as numbers, so
//! that the tests do not share a mistake with the crate.

use std::collections::VecDeque;
use std::sync::Mutex;

use snp::Page;
use svsm_api::address::Gpa;
use svsm_api::compartment::{Compartment, Stop};
use svsm_api::protocol::{Call, Error, Protocol, Service};
use svsm_api::services::*;
use svsm_vtpm::{ENDED, Vtpm, make_keys};

const MEMORY_END: u64 = 0x3000;

struct Memory(Mutex<Vec<u8>>);

#[derive(Default)]
struct Cpu {
    index: usize,
    calls: u64,
    /// What the compartment does at its next runs. After these it replies with its request.
    script: VecDeque<Result<Vec<u8>, Stop>>,
    /// The requests that it has executed.
    executed: Vec<Vec<u8>>,
    ended: Option<String>,
    forgotten_ticks: usize,
}

impl Monitor for &Memory {
    type Cpu = Cpu;

    fn cpu_index(&self, cpu: &Cpu) -> usize {
        cpu.index
    }
}

impl CallCount for &Memory {
    fn calls_served(&self, cpu: &Cpu) -> u64 {
        cpu.calls
    }
}

impl Tick for &Memory {
    fn tick_elapsed(&self, _: &mut Cpu) -> bool {
        unreachable!("only the compartment looks at the tick")
    }

    fn forget_tick(&self, cpu: &mut Cpu) {
        cpu.forgotten_ticks += 1;
    }
}

impl Memory {
    fn new() -> Self {
        Self(Mutex::new(vec![0xEE; MEMORY_END as usize]))
    }

    fn put(&self, at: u64, bytes: &[u8]) {
        self.0.lock().unwrap()[at as usize..][..bytes.len()].copy_from_slice(bytes);
    }

    fn get(&self, at: u64, length: usize) -> Vec<u8> {
        self.0.lock().unwrap()[at as usize..][..length].into()
    }

    fn put_command(&self, at: u64, command: &[u8]) {
        self.put(at, &[&[8, 0, 0, 0, 0], &with_length(command)[..]].concat());
    }
}

fn with_length(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_le_bytes(), bytes].concat()
}

fn check(at: Gpa, length: usize) -> Result<(), NotGuestMemory> {
    (at.0 < MEMORY_END && length <= at.room_in_page())
        .then_some(())
        .ok_or(NotGuestMemory)
}

impl GuestMemory for &Memory {
    fn read_guest(&self, at: Gpa, into: &mut [u8]) -> Result<(), NotGuestMemory> {
        check(at, into.len()).map(|()| into.copy_from_slice(&self.get(at.0, into.len())))
    }

    fn write_guest(&self, at: Gpa, from: &[u8]) -> Result<(), NotGuestMemory> {
        check(at, from.len()).map(|()| self.put(at.0, from))
    }
}

#[derive(Default)]
struct Echo(Option<Vec<u8>>);

impl Compartment<Cpu> for Echo {
    fn send(&mut self, request: &[u8]) {
        self.0 = Some(request.into());
    }

    fn run(&mut self, cpu: &mut Cpu, into: &mut Page) -> Result<usize, Stop> {
        if cpu.ended.is_some() {
            return Err(Stop::Ended);
        }
        let reply = cpu
            .script
            .pop_front()
            .unwrap_or_else(|| Ok(self.0.clone().unwrap()))?;
        cpu.executed.extend(self.0.take());
        into[..reply.len()].copy_from_slice(&reply);
        Ok(reply.len())
    }

    fn end(&mut self, cpu: &mut Cpu, reason: std::fmt::Arguments) {
        cpu.ended.get_or_insert(reason.to_string());
    }
}

struct Vm<'a> {
    vtpm: Vtpm<&'a Memory, Echo>,
    cpu: Cpu,
}

impl<'a> Vm<'a> {
    fn new(memory: &'a Memory) -> Self {
        Self {
            vtpm: Vtpm::new(memory, Echo::default()),
            cpu: Cpu::default(),
        }
    }

    /// One whose firmware has started the TPM.
    fn started(memory: &'a Memory) -> Self {
        let mut vm = Self::new(memory);
        vm.call(0, 0).unwrap();
        memory.put_command(0, b"startup");
        vm.call(1, 0).unwrap();
        vm.cpu.executed.clear();
        vm
    }

    fn call(&mut self, number: u32, rcx: u64) -> Result<Call, Error> {
        let mut call = Call {
            number,
            rcx,
            rdx: 7,
            ..Call::default()
        };
        let result = self.vtpm.call(&mut self.cpu, &mut call);
        self.cpu.calls += 1;
        result.map(|()| call)
    }
}

#[test]
fn the_query_offers_send_command_and_no_feature() {
    let memory = Memory::new();
    let mut vm = Vm::new(&memory);
    assert_eq!((vm.vtpm.number(), vm.vtpm.versions()), (2, 1..=1));
    assert_eq!(
        vm.call(0, 0).map(|call| (call.rcx, call.rdx)),
        Ok((0x100, 0))
    );
    assert_eq!(vm.call(2, 0), Err(Error::UNSUPPORTED_CALL));
}

#[test]
fn a_buffer_may_lie_anywhere_and_only_the_reply_is_written() {
    let long = Vec::from_iter((0..4087).map(|index| index as u8));
    for at in (0xFF0..=0x1000).chain([0x2000]) {
        for command in [&b""[..], b"a command", &long] {
            let memory = Memory::new();
            let mut vm = Vm::started(&memory);
            memory.put_command(at, command);
            let mut expected = memory.get(0, MEMORY_END as usize);
            expected[at as usize..][..4 + command.len()].copy_from_slice(&with_length(command));
            vm.call(1, at).unwrap();
            assert!(
                memory.get(0, MEMORY_END as usize) == expected,
                "{at:#x}, {}",
                command.len()
            );
        }
    }
}

#[test]
fn a_wrong_request_is_refused_and_the_tpm_lives_on() {
    let memory = Memory::new();
    let mut vm = Vm::started(&memory);
    for header in [
        [9, 0, 0, 0, 0, 0, 0, 0, 0],
        [8, 0, 0, 0, 1, 0, 0, 0, 0],
        [8, 0, 0, 0, 0, 0xF8, 0xF, 0, 0],
    ] {
        memory.put(0, &header);
        assert_eq!(vm.call(1, 0), Err(Error::INVALID_PARAMETER));
    }
    assert_eq!((vm.cpu.executed.len(), vm.cpu.ended), (0, None));
}

#[test]
fn a_preempted_command_is_executed_once_and_only_for_its_caller() {
    let memory = Memory::new();
    let mut vm = Vm::started(&memory);
    memory.put_command(0, b"first");
    memory.put_command(0x1000, b"second");
    vm.cpu.script.extend([Err(Stop::Tick), Err(Stop::Tick)]);
    assert_eq!(vm.call(1, 0), Err(Error::INCOMPLETE));
    memory.put_command(0, b"changed");
    assert_eq!(vm.call(1, 0x1000), Err(Error(0x8000_0007)));
    assert_eq!(vm.call(1, 0), Err(Error::INCOMPLETE));
    vm.call(1, 0).unwrap();
    vm.call(1, 0x1000).unwrap();
    assert_eq!(vm.cpu.executed, [&b"first"[..], b"second"]);
    assert_eq!(memory.get(0, 9), with_length(b"first"));
}

#[test]
fn a_command_or_a_reply_that_is_lost_ends_the_tpm() {
    let last = MEMORY_END - 16;
    // The address, the length that the request claims, and the length of the reply.
    for (at, length, reply) in [
        (MEMORY_END, 0, 0),
        (u64::MAX, 0, 0),
        (last, 8, 0),
        (last, 0, 13),
        (0, 0, 4093),
    ] {
        let memory = Memory::new();
        let mut vm = Vm::started(&memory);
        memory.put(at.min(last), &[8, 0, 0, 0, 0, length, 0, 0, 0]);
        vm.cpu.script.push_back(Ok(vec![0; reply]));
        assert_eq!(vm.call(1, at), Err(Error::INVALID_ADDRESS));
        memory.put_command(0, b"a false measurement");
        assert_eq!(vm.call(1, 0), Err(ENDED), "{at:#x}");
    }
}

#[test]
fn the_first_command_must_directly_follow_the_first_query() {
    let preludes: [fn(&mut Vm); 4] = [
        |_| {},
        |vm| (vm.call(0, 0).unwrap(), vm.cpu.calls += 1).1,
        |vm| (vm.call(0, 0).unwrap(), vm.cpu.index = 1).1,
        |vm| _ = [0, 0].map(|query| vm.call(query, 0)),
    ];
    for prelude in preludes {
        let memory = Memory::new();
        let mut vm = Vm::new(&memory);
        prelude(&mut vm);
        memory.put_command(0, b"startup");
        assert_eq!([vm.call(1, 0), vm.call(1, 0)], [Err(ENDED); 2]);
        assert_eq!(vm.cpu.ended.unwrap(), "the firmware did not start the TPM");
    }
}

#[test]
fn the_first_two_replies_become_manifests() {
    let keys = |script: &[Result<&[u8], Stop>]| {
        let script = script.iter().map(|step| step.map(Vec::from)).collect();
        let (mut cpu, mut room) = (
            Cpu {
                script,
                ..Cpu::default()
            },
            [0; 4096],
        );
        let keys = make_keys(&&Memory::new(), &mut cpu, &mut Echo::default());
        let manifests = keys.iter().map(|key| {
            let length = key.write_manifest(&mut (), &mut room).unwrap();
            (
                Service::<()>::guid(key)[..4].to_vec(),
                room[..length].to_vec(),
            )
        });
        (Vec::from_iter(manifests), cpu.forgotten_ticks)
    };
    let expected = vec![
        (vec![0xEB, 0xF1, 0x76, 0xC4], b"EK".into()),
        (vec![0x1E, 0x6C, 0x9D, 0x3B], b"NestedSGX AK v1\0AK".into()),
    ];
    assert_eq!(
        keys(&[Err(Stop::Tick), Ok(b"EK"), Err(Stop::Tick), Ok(b"AK")]),
        (expected, 2)
    );
    assert_eq!(keys(&[Ok(b"EK"), Err(Stop::Ended)]).0, []);
    assert_eq!(keys(&[Ok(b"EK"), Ok(&[0; 513])]).0, []);
}
