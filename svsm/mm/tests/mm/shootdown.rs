use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, mpsc};
use std::thread;

use svsm_api::address::Gpa;
use svsm_api::services::Unfinished;
use svsm_api::user::{Frame, MapError};
use svsm_mm::Space;

use crate::machine::*;

fn map(space: &Space, frame: u64) -> Result<(), MapError> {
    space.map(at(LINEAR), Frame::Guest(Gpa(frame)), access(true, false))
}

fn unmap(space: &Space, cpu: &mut Cpu) -> Result<(), Unfinished> {
    space.unmap(cpu, at(LINEAR).into())
}

#[test]
fn own_tlb_forgets_a_page_that_was_unmapped_between_entries() {
    let machine = Machine::new();
    let (space, mut cpu) = (machine.space(), machine.cpu(0));
    map(&space, GUEST).unwrap();
    assert_eq!(cpu.in_ring_3(&space, |cpu| cpu.touch(LINEAR)), Some(GUEST));
    unmap(&space, &mut cpu).unwrap();
    assert_eq!(cpu.in_ring_3(&space, |cpu| cpu.touch(LINEAR)), None);
}

#[test]
fn own_tlb_carries_nothing_into_another_space() {
    let machine = Machine::new();
    let (first, second, mut cpu) = (machine.space(), machine.space(), machine.cpu(0));
    map(&first, GUEST).unwrap();
    assert_eq!(cpu.in_ring_3(&first, |cpu| cpu.touch(LINEAR)), Some(GUEST));
    assert_eq!(cpu.in_ring_3(&second, |cpu| cpu.touch(LINEAR)), None);
}

#[test]
fn frame_keeps_its_role_while_a_vcpu_that_gets_no_ipi_can_reach_it() {
    let machine = Machine::new();
    let (space, mut cpu, mut deaf) = (machine.space(), machine.cpu(0), machine.cpu(7));
    let (sender, ipis) = mpsc::channel();
    cpu.on_ipi = Box::new(move |apic_id| sender.send(apic_id).unwrap());
    map(&space, GUEST).unwrap();
    deaf.in_ring_3(&space, |deaf| {
        assert_eq!(deaf.touch(LINEAR), Some(GUEST));
        // The second attempt finds the entry absent already, and must still wait.
        for _ in 0..2 {
            assert_eq!(unmap(&space, &mut cpu), Err(Unfinished));
            assert_eq!(ipis.try_recv(), Ok(7));
            assert_eq!(deaf.touch(LINEAR), Some(GUEST));
            assert!(!machine.can_change_role(GUEST));
            assert_eq!(map(&space, GUEST + PAGE), Err(MapError::Occupied));
        }
    });
    assert_eq!(unmap(&space, &mut cpu), Ok(()));
    assert!(machine.can_change_role(GUEST));
}

#[test]
fn vcpu_on_other_tables_is_left_alone() {
    let machine = Machine::new();
    let (space, other, mut cpu) = (machine.space(), machine.space(), machine.cpu(0));
    cpu.on_ipi = Box::new(|_| panic!("a needless IPI"));
    map(&space, GUEST).unwrap();
    let outcome = (machine.cpu(1)).in_ring_3(&other, |_| unmap(&space, &mut cpu));
    assert_eq!(outcome, Ok(()));
}

#[test]
fn vcpu_that_leaves_and_comes_back_at_once_ends_the_wait() {
    let machine = Machine::new();
    let (space, mut cpu) = (&machine.space(), machine.cpu(0));
    let (ipi, done) = (Arc::new(AtomicBool::new(false)), &AtomicBool::new(false));
    let sender = ipi.clone();
    (cpu.patience, cpu.on_ipi) = (u64::MAX, Box::new(move |_| sender.store(true, SeqCst)));
    let (reached, reaches) = mpsc::channel();
    thread::scope(|scope| {
        scope.spawn(move || {
            let mut other = machine.cpu(1);
            while !done.load(SeqCst) {
                other.in_ring_3(space, |other| {
                    while !ipi.swap(false, SeqCst) && !done.load(SeqCst) {
                        if let Some(frame) = other.touch(LINEAR) {
                            reached
                                .send((frame, machine.can_change_role(frame)))
                                .unwrap();
                        }
                        thread::yield_now();
                    }
                });
            }
        });
        let mut was_ever_unpinned = false;
        for frame in (GUEST..).step_by(PAGE as usize).take(50) {
            map(space, frame).unwrap();
            for (seen, unpinned) in &reaches {
                was_ever_unpinned |= unpinned;
                if seen == frame || unpinned {
                    break;
                }
            }
            unmap(space, &mut cpu).unwrap();
        }
        done.store(true, SeqCst);
        assert!(!was_ever_unpinned);
    });
}
