//! The engine on the frozen platform, through the names and types of the first release.

use std::ops::RangeInclusive;

use nestedsgx_abi::call::*;
use nestedsgx_abi::code::{Detail, Status};
use nestedsgx_abi::pages::{Epa, PageList, Paging, PagingEntry};
use released_platform::{CPU_SVN, Cpu, EPC, GUEST_PAGES, Machine, PAGE};
use sgx_protocol::platform::{Context, ENCLU, EpcPage, Event, Platform};
use sgx_protocol::{CallError, CpuidLeaf, Engine, PROTOCOL, VERSIONS, cpuid_leaves};
use zerocopy::{FromBytes, Immutable, IntoBytes};

const PAGES: &[u8] = include_bytes!("../../enclave/pages");
const SIGSTRUCT: &[u8] = include_bytes!("../../enclave/sigstruct");

/// The enclave's pages, and their flags in SECINFO.
const CODE: usize = 0;
const DATA: usize = 1;
const TCS: usize = 2;
const SECINFO: [u64; 4] = [0x205, 0x203, 0x100, 0x203];
const BASE: u64 = 0x7f00_0000_0000;

/// Places in the data page.
const KEY_REQUEST: usize = 512;
const REPORT_DATA: usize = 1024;
const KEY: usize = 1088;
const REPORT: usize = 1536;

/// Pages of the guest.
const BLOCK: u64 = 0x1000;
const LIST: u64 = 0x2000;
const BUFFER: u64 = 0x3000;

/// Addresses in the application.
const AEP: u64 = 0x40_1000;
const RETURN: u64 = 0x40_2003;

const EREPORT: u64 = 0;
const EGETKEY: u64 = 1;
const EENTER: u64 = 2;
const EEXIT: u64 = 4;

const UD: Event = Event::Exception {
    vector: 6,
    error_code: 0,
    address: 0,
};

fn linear(page: usize, offset: usize) -> u64 {
    BASE + (page * PAGE + offset) as u64
}

/// A guest with the enclave built and mapped.
struct Guest {
    engine: Engine<Machine>,
    cpu: Cpu,
    enclave: u64,
    secs: u32,
    pages: [u32; 4],
    space: u64,
}

/// Makes a call that must succeed, with these fields in its block and zeros in the others.
macro_rules! call {
    ($guest:expr, $call:ident, $block:ident { $($field:ident $(: $value:expr)?),* $(,)? }) => {{
        let block = $block { $($field $(: $value)?,)* ..Default::default() };
        let answer = $guest.call(Call::$call, block);
        assert_eq!(answer.head.status, Status::OK, "{:?}", answer.head);
        answer
    }};
}

impl Guest {
    fn new() -> Self {
        let mut guest = Self {
            engine: Engine::new(Machine::default()),
            cpu: Cpu {
                xcr0: 7,
                ..Cpu::default()
            },
            enclave: 0,
            secs: 0,
            pages: [0; 4],
            space: 0,
        };
        let secs = guest.put(BUFFER, &[PAGES.len() as u64, BASE, 1, 0, 0, 0, 4, 3]);
        let created = call!(guest, ECREATE, Ecreate { secs });
        let enclave = created.enclave;
        (guest.enclave, guest.secs) = (enclave, created.secs_page);
        for (page, content) in PAGES.chunks(PAGE).enumerate() {
            let list = guest.put(LIST, &[guest.put(BUFFER, content), 0]);
            call!(
                guest,
                EADD,
                Eadd {
                    enclave,
                    linear: linear(page, 0),
                    secinfo: [SECINFO[page], 0, 0, 0, 0, 0, 0, 0],
                    list,
                    count: 1,
                    flags: EADD_MEASURE,
                }
            );
            guest.pages[page] = guest.get::<EaddEntry>(list).page;
        }
        let sigstruct = guest.put(BUFFER, SIGSTRUCT);
        call!(guest, EINIT, Einit { enclave, sigstruct });
        guest.space = call!(guest, CREATE_SPACE, CreateSpace { enclave }).space;
        (0..4).for_each(|page| guest.map(page));
        guest
    }

    fn put(&self, address: u64, value: &(impl IntoBytes + Immutable + ?Sized)) -> u64 {
        let platform: &Machine = self.engine.platform();
        platform.write_guest(address, value.as_bytes()).unwrap();
        address
    }

    fn get<T: FromBytes + IntoBytes>(&self, address: u64) -> T {
        let (platform, mut value) = (self.engine.platform(), T::new_zeroed());
        platform.read_guest(address, value.as_mut_bytes()).unwrap();
        value
    }

    fn write_data(&self, offset: usize, bytes: &[u8]) {
        (self.engine.platform()).write_epc(EpcPage(self.pages[DATA]), offset, bytes);
    }

    fn read_data<const N: usize>(&self, offset: usize) -> [u8; N] {
        let mut bytes = [0; N];
        (self.engine.platform()).read_epc(EpcPage(self.pages[DATA]), offset, &mut bytes);
        bytes
    }

    fn call<T: FromBytes + IntoBytes + Immutable>(&mut self, call: Call, block: T) -> T {
        self.put(BLOCK, &block);
        self.put(BLOCK, &(size_of::<T>() as u32));
        assert_eq!(self.engine.call(&mut self.cpu, call.0, BLOCK), Ok(()));
        self.get(BLOCK)
    }

    fn map(&mut self, page: usize) {
        let entry = MapEntry {
            linear: linear(page, 0),
            frame: self.pages[page].into(),
            kind: FrameKind::EPC,
            access: 7,
            reserved: [0; 2],
        };
        let (space, list) = (self.space, self.put(LIST, &entry));
        call!(
            self,
            MAP,
            Map {
                space,
                list,
                count: 1,
            }
        );
    }

    /// Has the next run stop at an ENCLU with these RAX, RBX, RCX and RDX, and report `event`.
    fn script_enclu(&mut self, event: Event, [rax, rbx, rcx, rdx]: [u64; 4]) {
        let offset = PAGES.windows(3).position(|bytes| bytes == ENCLU).unwrap();
        self.cpu.script.push_back(Box::new(move |context, vectors| {
            context.gpr[..4].copy_from_slice(&[rax, rcx, rdx, rbx]);
            context.rip = linear(CODE, offset);
            *vectors += 1;
            event
        }));
    }

    fn enter(&mut self, registers: Registers) -> Enter {
        call!(
            self,
            ENTER,
            Enter {
                space: self.space,
                tcs_page: self.pages[TCS],
                fault_page: NO_PAGE,
                registers,
            }
        )
    }

    fn eenter(&mut self) -> Enter {
        self.enter(Registers {
            rax: EENTER,
            rbx: linear(TCS, 0),
            rcx: AEP,
            rip: RETURN,
            ..Registers::default()
        })
    }
}

#[test]
fn an_enclave_is_built_entered_left_and_removed() {
    let mut guest = Guest::new();
    for event in [Event::Enclu, UD] {
        guest.cpu.outside = 41;
        guest.script_enclu(event, [EEXIT, RETURN, 0, 0xd]);
        let Enter {
            outcome, registers, ..
        } = guest.eenter();
        assert_eq!(outcome.exit, Exit::EEXIT, "{event:?}");
        assert_eq!(
            [registers.rip, registers.rcx, registers.rdx],
            [RETURN, AEP, 0xd]
        );
        assert_eq!(guest.cpu.outside, 42);
    }
    assert!(guest.cpu.accelerated.contains("sha256"));

    let (enclave, space) = (guest.enclave, guest.space);
    call!(guest, DESTROY_SPACE, DestroySpace { space });
    let list = guest.put(LIST, &[&guest.pages[..], &[guest.secs]].concat()[..]);
    call!(
        guest,
        EREMOVE,
        Eremove {
            enclave,
            list,
            count: 5,
        }
    );
    let status = call!(guest, QUERY, Query {}).monitor;
    assert_eq!((status.eenters, status.eexits), (2, 2));
    assert_eq!((status.enclaves, status.free_epc_pages), (0, 64));
}

#[test]
fn a_tick_interrupts_the_enclave_and_eresume_restores_it() {
    let mut guest = Guest::new();
    guest.cpu.script.push_back(Box::new(|context, vectors| {
        let Context {
            gpr,
            rflags: _,
            rip,
            fs_base,
            gs_base,
        } = context;
        assert_eq!([gpr[1], *rip], [RETURN, BASE]);
        assert_eq!([*fs_base, *gs_base], [BASE; 2]);
        (gpr[15], *vectors) = (15, 0x5ec7e7);
        Event::Tick
    }));
    let interrupted = guest.eenter();
    assert_eq!(interrupted.outcome.exit, Exit::INTERRUPT);
    assert_eq!((interrupted.registers.r15, guest.cpu.outside), (0, 0));

    guest.script_enclu(Event::Enclu, [EEXIT, RETURN, 0, 0]);
    let left = guest.enter(interrupted.registers);
    assert_eq!(left.outcome.exit, Exit::EEXIT);
    assert_eq!((left.registers.r15, guest.cpu.outside), (15, 0x5ec7e8));
}

#[test]
fn a_ud_at_another_instruction_is_an_exception() {
    let mut guest = Guest::new();
    guest.cpu.script.push_back(Box::new(|_, _| UD));
    let outcome = guest.eenter().outcome;
    assert_eq!((outcome.exit, outcome.vector), (Exit::EXCEPTION, 6));
}

#[test]
fn the_platforms_xcr0_limits_the_enclave() {
    let mut guest = Guest::new();
    guest.cpu.xcr0 = 1;
    let refused = guest.eenter();
    assert_eq!(
        (refused.outcome.exit, refused.head.detail),
        (Exit::FAULT, Detail::ENTER_XCR0)
    );
}

#[test]
fn the_same_root_gives_the_same_seal_keys() {
    let mut guest = Guest::new();
    for (policy, expected) in [
        (1u16, "691ad216c33bd5f0d1961b9ce80db781"),
        (2, "43090f9be9020b26170450c0c5eb55be"),
    ] {
        guest.write_data(KEY_REQUEST, [4, policy, 3, 0].as_bytes());
        guest.write_data(KEY_REQUEST + 8, &CPU_SVN);
        let [request, key] = [KEY_REQUEST, KEY].map(|offset| linear(DATA, offset));
        guest.script_enclu(Event::Enclu, [EGETKEY, request, key, 0]);
        guest.script_enclu(Event::Enclu, [EEXIT, RETURN, 0, 0]);
        assert_eq!(guest.eenter().outcome.exit, Exit::EEXIT);
        assert_eq!(hex::encode(guest.read_data::<16>(KEY)), expected);
    }
}

#[test]
fn a_report_is_quoted_once_the_firmware_answers() {
    let mut guest = Guest::new();
    call!(
        guest,
        GET_TARGET_INFO,
        GetTargetInfo {
            target_info: BUFFER,
        }
    );
    guest.write_data(0, &guest.get::<[u8; 512]>(BUFFER));
    guest.write_data(REPORT_DATA, b"released");
    let [target, data, report] = [0, REPORT_DATA, REPORT].map(|offset| linear(DATA, offset));
    guest.script_enclu(UD, [EREPORT, target, data, report]);
    guest.script_enclu(UD, [EEXIT, RETURN, 0, 0]);
    assert_eq!(guest.eenter().outcome.exit, Exit::EEXIT);

    let request = GetQuote {
        report: guest.put(BUFFER, &guest.read_data::<432>(REPORT)),
        quote: LIST,
        ..GetQuote::default()
    };
    for (throttled, status) in [(true, Status::THROTTLED), (false, Status::OK)] {
        guest.cpu.throttled = throttled;
        assert_eq!(guest.call(Call::GET_QUOTE, request).head.status, status);
    }
    let quote: [u8; 1812] = guest.get(LIST);
    assert_eq!(quote[48 + 64..][..32], SIGSTRUCT[960..][..32]);
    assert!(quote[48 + 320..].starts_with(b"released"));
    assert!(quote[628 + 0x50..].starts_with(b"NestedSGX AIK v1"));
}

#[test]
fn a_page_is_evicted_and_loaded_with_the_platforms_cipher() {
    let mut guest = Guest::new();
    let enclave = guest.enclave;
    guest.write_data(0, b"a secret");
    let version_page = call!(guest, EPA, Epa { enclave }).page;
    let list = guest.put(LIST, &guest.pages[DATA]);
    call!(
        guest,
        EBLOCK,
        PageList {
            enclave,
            list,
            count: 1,
        }
    );
    call!(
        guest,
        ETRACK,
        PageList {
            enclave,
            list,
            count: 1,
        }
    );
    let entry = PagingEntry {
        content: BUFFER,
        page: guest.pages[DATA],
        version_page,
        ..PagingEntry::default()
    };
    guest.put(list, &entry);
    call!(
        guest,
        EWB,
        Paging {
            enclave,
            list,
            count: 1,
        }
    );
    assert_ne!(&guest.get::<[u8; 8]>(BUFFER), b"a secret");
    call!(
        guest,
        ELDU,
        Paging {
            enclave,
            list,
            count: 1,
        }
    );
    guest.pages[DATA] = guest.get::<PagingEntry>(list).page;
    assert_eq!(&guest.read_data(0), b"a secret");
    assert_eq!(
        guest.cpu.accelerated,
        ["decrypt", "encrypt", "sha256"].into()
    );
}

#[test]
fn a_call_without_an_answer_gives_an_svsm_result() {
    let (engine, cpu) = (Engine::new(Machine::default()), &mut Cpu::default());
    let beyond = (GUEST_PAGES * PAGE) as u64;
    for (call, rcx, code) in [
        (u32::MAX, BLOCK, 0x8000_0002),
        (Call::QUERY.0, beyond, 0x8000_0003),
        (Call::QUERY.0, BLOCK, 0x8000_0004),
    ] {
        let error: CallError = engine.call(cpu, call, rcx).unwrap_err();
        let named = match error {
            CallError::UnsupportedCall => 0x8000_0002,
            CallError::InvalidAddress => 0x8000_0003,
            CallError::InvalidFormat => 0x8000_0004,
        };
        assert_eq!([error as u32, named], [code; 2]);
    }
}

#[test]
fn the_engine_describes_itself_to_its_monitor() {
    let versions: RangeInclusive<u32> = VERSIONS;
    assert!(versions.contains(&1) && versions.contains(&2));
    assert_eq!(PROTOCOL, 0x4e53_4758_u32);

    let heap: fn(u64) -> usize = Engine::<Machine>::heap_bytes;
    assert!(heap(1 << 20) < heap(1 << 30));

    let [features, _, CpuidLeaf { eax, ebx, ecx, edx }] = cpuid_leaves(EPC);
    assert_eq!(features.eax & 3, 3, "SGX1 and SGX2");
    assert_eq!([eax, ebx, ecx, edx], [0x2000_0001, 1, 0x4_0001, 0]);
}
