//! The protocol, on a fake monitor. Layouts are written out as numbers, so that the tests do not share
//! a mistake with the crates.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::thread;

use p384::ecdsa::signature::Signer;
use p384::ecdsa::{Signature, SigningKey};
use sha2::{Digest, Sha256};
use svsm_api::address::Gpa;
use svsm_api::crypto::{self, CmacKey, Gcm};
use svsm_api::protocol::{Call, Error, Protocol};
use svsm_api::services::*;
use svsm_log::{APPEND, BAD_SIGNATURE, FULL, GIVE, Log, OPEN, RELEASE, STATUS};

const BLOCK: u64 = 2 << 20;
/// The guest's own memory lies below this, and blocks for the log above.
const MEMORY_END: u64 = BLOCK;
/// Where the tests put their operands. Records from here on cross a page boundary.
const OPERAND: u64 = 0x1000;
const RECORDS: u64 = 0x2FFF;
/// The room that only the monitor's own records may take.
const RESERVE: u64 = 512;

#[derive(Default)]
struct Machine {
    pages: Mutex<HashMap<u64, [u8; 4096]>>,
    blocks: Mutex<Vec<u64>>,
    /// A page that the host has taken away.
    gone: Mutex<Option<u64>>,
}

impl Machine {
    fn copy(
        &self,
        Gpa(at): Gpa,
        length: usize,
        copy: impl FnOnce(&mut [u8]),
    ) -> Result<(), NotGuestMemory> {
        if length > Gpa(at).room_in_page() || *self.gone.lock().unwrap() == Some(at & !0xFFF) {
            return Err(NotGuestMemory);
        }
        let mut pages = self.pages.lock().unwrap();
        copy(&mut pages.entry(at & !0xFFF).or_insert([0; 4096])[at as usize % 4096..][..length]);
        Ok(())
    }

    fn put(&self, at: u64, bytes: &[u8]) {
        let mut pages = self.pages.lock().unwrap();
        for (at, byte) in (at..).zip(bytes) {
            pages.entry(at & !0xFFF).or_insert([0; 4096])[at as usize % 4096] = *byte;
        }
    }

    fn get(&self, addresses: impl Iterator<Item = u64>) -> Vec<u8> {
        let pages = self.pages.lock().unwrap();
        addresses
            .map(|at| pages[&(at & !0xFFF)][at as usize % 4096])
            .collect()
    }
}

impl Monitor for &Machine {
    type Cpu = ();

    fn cpu_index(&self, (): &()) -> usize {
        0
    }
}

impl GuestMemory for &Machine {
    fn read_guest(&self, at: Gpa, into: &mut [u8]) -> Result<(), NotGuestMemory> {
        (at.0 < MEMORY_END).then_some(()).ok_or(NotGuestMemory)?;
        self.copy(at, into.len(), |bytes| into.copy_from_slice(bytes))
    }

    fn write_guest(&self, at: Gpa, from: &[u8]) -> Result<(), NotGuestMemory> {
        (at.0 < MEMORY_END).then_some(()).ok_or(NotGuestMemory)?;
        self.copy(at, from.len(), |bytes| bytes.copy_from_slice(from))
    }
}

impl LogMemory for &Machine {
    fn take_for_log(&self, Gpa(block): Gpa) -> Result<(), Error> {
        (block >= MEMORY_END)
            .then_some(())
            .ok_or(Error::INVALID_ADDRESS)?;
        self.blocks.lock().unwrap().push(block);
        Ok(())
    }

    fn write_log(&self, at: Gpa, from: &[u8]) -> Result<(), NotGuestMemory> {
        assert!(
            self.blocks
                .lock()
                .unwrap()
                .contains(&(at.0 / BLOCK * BLOCK))
        );
        self.copy(at, from.len(), |bytes| bytes.copy_from_slice(from))
    }
}

impl Tick for &Machine {
    fn tick_elapsed(&self, (): &mut ()) -> bool {
        true
    }

    fn forget_tick(&self, (): &mut ()) {}
}

impl Crypto for &Machine {
    fn random(&self, into: &mut [u8]) {
        static BOOTS: AtomicU8 = AtomicU8::new(1);
        into.fill(BOOTS.fetch_add(1, Relaxed));
    }

    fn sha256(&self, (): &mut (), state: &mut [u32; 8], blocks: &[[u8; 64]]) {
        crypto::sha256(state, blocks);
    }

    fn cmac(&self, (): &mut (), _: &CmacKey, _: &[u8]) -> [u8; 16] {
        unreachable!()
    }

    fn encrypt(&self, (): &mut (), _: &Gcm, _: &mut [u8; 4096]) -> [u8; 16] {
        unreachable!()
    }

    fn decrypt(&self, (): &mut (), _: &Gcm, _: &mut [u8; 4096], _: &[u8; 16]) -> bool {
        unreachable!()
    }
}

fn key(seed: u8) -> SigningKey {
    SigningKey::from_slice(&[seed; 48]).unwrap()
}

fn public(seed: u8) -> Vec<u8> {
    key(seed)
        .verifying_key()
        .to_sec1_point(false)
        .as_bytes()
        .into()
}

fn word(bytes: &[u8], at: usize) -> u64 {
    u64::from_le_bytes(bytes[at..][..8].try_into().unwrap())
}

fn packed(bodies: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let pack = |body: &[u8]| [&(body.len() as u16).to_le_bytes(), body].concat();
    bodies.iter().flat_map(|body| pack(body.as_ref())).collect()
}

struct Vm {
    machine: &'static Machine,
    log: Log<&'static Machine>,
}

impl Vm {
    fn off() -> Self {
        let machine = &*Box::leak(Box::default());
        Self {
            machine,
            log: Log::new(machine),
        }
    }

    /// A log for the first key, in blocks that are not in the order of their addresses.
    fn with_blocks(count: u64) -> Self {
        let vm = Self::off();
        vm.with_operand(OPEN, &public(1)).unwrap();
        (0..count).for_each(|index| vm.call(GIVE, (2 * count - index) * BLOCK, 0).0.unwrap());
        vm
    }

    fn call(&self, number: u32, rcx: u64, rdx: u64) -> (Result<(), Error>, u64, u64) {
        let mut call = Call {
            number,
            rcx,
            rdx,
            ..Call::default()
        };
        (self.log.call(&mut (), &mut call), call.rcx, call.rdx)
    }

    fn with_operand(&self, number: u32, operand: &[u8]) -> Result<(), Error> {
        self.machine.put(OPERAND, operand);
        self.call(number, OPERAND, 0).0
    }

    /// Returns the result, and how many records are neither stored nor refused.
    fn append(&self, bodies: &[impl AsRef<[u8]>]) -> (Result<(), Error>, u64) {
        self.machine.put(RECORDS, &packed(bodies));
        let (result, _, left) = self.call(APPEND, RECORDS, bodies.len() as u64);
        (result, left)
    }

    fn head(&self) -> Vec<u8> {
        let mut manifest = [0; 4096];
        let length = self
            .log
            .service()
            .unwrap()
            .write_manifest(&mut (), &mut manifest)
            .unwrap();
        self.call(STATUS, OPERAND, 0).0.unwrap();
        assert_eq!(self.machine.get(OPERAND..OPERAND + 257), manifest[..length]);
        manifest[..length].into()
    }

    fn refused(&self) -> u64 {
        word(&self.head(), 56)
    }

    /// The release of all records so far, for the log that has this head.
    fn sign(&self, seed: u8, head: &[u8]) -> Vec<u8> {
        let mark = &self.head()[112..160];
        let signature: Signature =
            key(seed).sign(&[b"NestedSGX free 1", &head[16..48], mark].concat());
        [mark, &signature.to_bytes()].concat()
    }

    fn release_all(&self) {
        self.with_operand(RELEASE, &self.sign(1, &self.head()))
            .unwrap();
    }

    /// The count of refusals and the body of each record that is not released, as the guest can read
    /// them. They must lead from the head's one mark to the other.
    fn records(&self) -> Vec<(u64, Vec<u8>)> {
        let (head, blocks) = (self.head(), self.machine.blocks.lock().unwrap().clone());
        let address =
            |offset: u64| blocks[(offset / BLOCK) as usize % blocks.len()] + offset % BLOCK;
        let bytes = self
            .machine
            .get((word(&head, 72)..word(&head, 120)).map(address));
        let (mut rest, mut chain, mut records) = (&bytes[..], head[80..112].to_vec(), Vec::new());
        while !rest.is_empty() {
            assert_eq!(word(rest, 0), word(&head, 64) + records.len() as u64);
            assert_eq!(rest[16..18], [1, 0]);
            let record = rest
                .split_off(..20 + usize::from(rest[18]) + 256 * usize::from(rest[19]))
                .unwrap();
            chain = Sha256::digest([&chain, record].concat()).to_vec();
            records.push((word(record, 8), record[20..].to_vec()));
        }
        assert_eq!(chain, head[128..160]);
        assert_eq!(word(&head, 64) + records.len() as u64, word(&head, 112));
        records
    }

    /// Adds records until exactly `room` bytes are free for the guest.
    fn fill_but(&self, room: u64) {
        loop {
            let head = self.head();
            match word(&head, 48) - (word(&head, 120) - word(&head, 72)) - RESERVE - room {
                0 => return,
                free @ ..=16_404 => self.append(&[vec![7; free as usize - 20]]).0.unwrap(),
                _ => self.append(&[[8; 16_000]]).0.unwrap(),
            }
        }
    }
}

#[test]
fn a_log_that_is_off_shows_only_its_tag_and_takes_nothing() {
    let vm = Vm::off();
    assert_eq!((vm.log.number(), vm.log.versions()), (0x4e4c_4f47, 1..=1));
    for number in [GIVE, APPEND, RELEASE] {
        assert_eq!(vm.call(number, OPERAND, 1).0, Err(Error::INVALID_REQUEST));
    }
    assert_eq!(vm.call(5, OPERAND, 0).0, Err(Error::UNSUPPORTED_CALL));
    assert_eq!(vm.head(), [&b"NestedSGX log v1"[..], &[0; 241]].concat());
}

#[test]
fn a_log_opens_once_and_only_with_a_point_of_the_curve() {
    let (vm, mut off_the_curve) = (Vm::off(), public(1));
    off_the_curve[96] ^= 1;
    for key in [off_the_curve, vec![0; 97]] {
        assert_eq!(vm.with_operand(OPEN, &key), Err(Error::INVALID_PARAMETER));
    }
    assert_eq!(vm.call(OPEN, MEMORY_END, 0).0, Err(Error::INVALID_ADDRESS));
    vm.with_operand(OPEN, &public(1)).unwrap();
    let head = vm.head();
    assert_eq!(head[160..], public(1));
    assert_eq!([&head[80..112], &head[128..160]], [&head[16..48]; 2]);
    assert_eq!(
        vm.with_operand(OPEN, &public(2)),
        Err(Error::INVALID_REQUEST)
    );
    assert_eq!(vm.head(), head);
}

#[test]
fn the_ring_grows_only_before_its_first_record_and_to_1_gib() {
    let vm = Vm::with_blocks(0);
    assert_eq!((vm.append(&["no room"]), vm.refused()), ((Err(FULL), 0), 1));
    assert_eq!(vm.call(GIVE, 0, 0).0, Err(Error::INVALID_ADDRESS));
    vm.call(GIVE, BLOCK, 0).0.unwrap();
    vm.append(&["first"]).0.unwrap();
    assert_eq!(vm.call(GIVE, 2 * BLOCK, 0).0, Err(Error::INVALID_REQUEST));
    assert_eq!(word(&vm.head(), 48), BLOCK);

    let vm = Vm::with_blocks(512);
    assert_eq!(vm.call(GIVE, BLOCK, 0).0, Err(Error::INVALID_REQUEST));
    assert_eq!(word(&vm.head(), 48), 1 << 30);
}

#[test]
fn bodies_of_every_length_extend_the_chain() {
    let vm = Vm::with_blocks(1);
    let bodies = Vec::from_iter(
        (0..200)
            .chain([16_384])
            .map(|length| vec![length as u8; length]),
    );
    assert_eq!(vm.append(&bodies), (Ok(()), 0));
    assert!(vm.records().into_iter().map(|(_, body)| body).eq(bodies));
}

#[test]
fn a_bad_record_stops_the_call_and_a_repeated_call_stores_none_twice() {
    let vm = Vm::with_blocks(1);
    assert_eq!(
        vm.append(&[vec![1], vec![2; 16_385], vec![3]]),
        (Err(Error::INVALID_PARAMETER), 2)
    );
    for address in [MEMORY_END - 1, MEMORY_END, u64::MAX - 1, u64::MAX] {
        assert_eq!(
            vm.call(APPEND, address, 1),
            (Err(Error::INVALID_ADDRESS), address, 1)
        );
    }

    vm.machine
        .put(0x5FF0, &packed(&[&b"whole"[..], b"across the boundary"]));
    *vm.machine.gone.lock().unwrap() = Some(0x6000);
    assert_eq!(
        vm.call(APPEND, 0x5FF0, 2),
        (Err(Error::INVALID_ADDRESS), 0x5FF7, 1)
    );
    *vm.machine.gone.lock().unwrap() = None;
    vm.call(APPEND, 0x5FF7, 1).0.unwrap();
    let bodies = [&[1][..], b"whole", b"across the boundary"];
    assert_eq!(vm.records(), bodies.map(|body| (0, body.into())));
}

#[test]
fn an_endless_list_is_cut_into_bounded_calls() {
    let vm = Vm::with_blocks(1);
    let stored = (128u64 << 10).div_ceil(20);
    let expected = (
        Err(Error::INCOMPLETE),
        RECORDS + 2 * stored,
        u64::MAX - stored,
    );
    assert_eq!(vm.call(APPEND, RECORDS, u64::MAX), expected);
}

#[test]
fn a_full_log_keeps_its_records_and_counts_the_rest() {
    let vm = Vm::with_blocks(1);
    vm.append(&["the first"]).0.unwrap();
    vm.fill_but(45);
    assert_eq!(vm.append(&["fits", "is too long", ""]), (Err(FULL), 0));
    assert_eq!(vm.refused(), 2);
    assert_eq!(vm.append(&["ab"]), (Err(FULL), 0));
    assert_eq!(vm.append(&["a"]), (Ok(()), 0));
    assert_eq!(vm.append(&[""]), (Err(FULL), 0));
    assert_eq!(vm.refused(), 4);
    let records = vm.records();
    assert_eq!(records[0], (0, b"the first".into()));
    assert_eq!(
        records[records.len() - 2..],
        [(0, b"fits".into()), (3, b"a".into())]
    );

    assert_eq!(vm.call(APPEND, RECORDS, u64::MAX - 3).0, Err(FULL));
    assert_eq!(vm.refused(), u64::MAX);
}

#[test]
fn the_guest_cannot_crowd_out_the_monitors_records_or_pass_for_it() {
    let (off, vm) = (Vm::off(), Vm::with_blocks(1));
    off.log.record(&mut (), b"lost").unwrap();
    assert_eq!(off.head()[16..], [0; 241]);

    vm.fill_but(0);
    assert!(vm.records().len() > 1, "each has the guest's origin");
    vm.log.record(&mut (), &[9; RESERVE as usize - 20]).unwrap();
    let start = 3 * BLOCK - RESERVE;
    assert_eq!(vm.machine.get(start + 16..start + 21), [2, 0, 0xEC, 1, 9]);
    assert_eq!(vm.refused(), 0);
    vm.log.record(&mut (), b"").unwrap();
    assert_eq!(vm.refused(), 1);
}

#[test]
fn a_page_of_the_ring_that_the_host_takes_makes_a_counted_refusal() {
    let vm = Vm::with_blocks(1);
    *vm.machine.gone.lock().unwrap() = Some(2 * BLOCK + 4096);
    assert_eq!(vm.append(&[[1; 5000]]), (Err(FULL), 0));
    *vm.machine.gone.lock().unwrap() = None;
    vm.append(&["next"]).0.unwrap();
    assert_eq!(vm.records(), [(1, b"next".into())]);
}

#[test]
fn released_space_is_used_again_across_the_rings_end() {
    let vm = Vm::with_blocks(2);
    vm.fill_but(30);
    vm.release_all();
    vm.append(&[[9; 100]]).0.unwrap();
    vm.fill_but(0);
    assert_eq!(vm.records()[0], (0, vec![9; 100]));
    assert_eq!(vm.append(&[""]).0, Err(FULL));
}

#[test]
fn only_the_collectors_signature_for_this_boot_releases_anything() {
    let (vm, other_boot) = (Vm::with_blocks(1), Vm::with_blocks(1));
    vm.append(&["one"]).0.unwrap();
    let (head, early) = (vm.head(), vm.sign(1, &vm.head()));
    let mut forged = vec![
        vm.sign(2, &head),
        vm.sign(1, &other_boot.head()),
        vec![0; 144],
    ];
    for index in [0, 8, 16, 48, 143] {
        forged.push(early.clone());
        forged.last_mut().unwrap()[index] ^= 1;
    }
    for release in forged {
        assert_eq!(vm.with_operand(RELEASE, &release), Err(BAD_SIGNATURE));
    }
    other_boot.append(&["a longer one"]).0.unwrap();
    let beyond_the_end = other_boot.sign(1, &head);
    assert_eq!(
        vm.with_operand(RELEASE, &beyond_the_end),
        Err(Error::INVALID_PARAMETER)
    );
    assert_eq!(vm.head(), head);

    vm.append(&["two"]).0.unwrap();
    vm.with_operand(RELEASE, &early).unwrap();
    assert_eq!(vm.records(), [(0, b"two".into())]);
    vm.release_all();
    vm.with_operand(RELEASE, &early).unwrap();
    assert_eq!(vm.records(), []);
}

#[test]
fn several_vcpus_leave_no_gap() {
    let vm = &Vm::with_blocks(1);
    thread::scope(|scope| {
        for cpu in 0..4u8 {
            scope.spawn(move || {
                let at = RECORDS + 0x1000 * u64::from(cpu);
                for count in 0..250 {
                    vm.machine.put(at, &packed(&[[cpu, count]]));
                    while vm.call(APPEND, at, 1).0 == Err(Error::BUSY) {}
                }
            });
        }
    });
    let records = vm.records();
    for cpu in 0..4 {
        let own = records.iter().filter(|(_, body)| body[0] == cpu);
        assert!(own.map(|(_, body)| body[1]).eq(0..250));
    }
}
