//! SERVE, and the mailbox through which other vCPUs enter.

use std::mem::offset_of;

use nestedsgx_abi::exitless::*;
use sgx_protocol::platform::Platform;
use zerocopy::{Immutable, IntoBytes};

use crate::prelude::*;

const VECTORS: u64 = MAILBOX_VECTORS as u64;
const XMM0: u64 = VECTORS + XSAVE_XMM0 as u64;
const XSTATE_BV: u64 = VECTORS + 512;

struct Server {
    app: App,
    mailbox: u64,
    tickets: u64,
}

impl Server {
    fn of(app: App) -> Self {
        let mailbox = app.driver.guest(&0u8);
        Self {
            app,
            mailbox,
            tickets: 0,
        }
    }

    fn write(&self, offset: u64, value: impl IntoBytes + Immutable) {
        (self.app.driver.fake())
            .write_guest(self.mailbox + offset, value.as_bytes())
            .unwrap();
    }

    fn post(&mut self, mut request: Enter) {
        request.head.size = size_of::<Enter>() as u32;
        self.tickets += 1;
        self.write(offset_of!(Mailbox, enter) as u64, request);
        self.write(0, self.tickets);
    }

    /// Serves one round, and returns how many entries it took.
    fn serve(&mut self) -> u32 {
        self.app.driver.cpu.tick_elapsed = true;
        let request = Serve {
            mailbox: self.mailbox,
            ..Serve::default()
        };
        self.app.driver.call(request).ok().served
    }

    fn enter(&mut self, request: Enter) -> Mailbox {
        self.post(request);
        assert_eq!(self.serve(), 1);
        let mailbox: Mailbox = self.app.driver.read_guest(self.mailbox);
        assert_eq!([mailbox.taken, mailbox.answered], [self.tickets; 2]);
        mailbox
    }
}

#[test]
fn posted_entry_is_like_a_call_and_runs_once() {
    let mut server = Server::of(App::new());
    let direct = server.app.run(eexit);
    server.write(XMM0, 0x1234u64);
    server.app.then(|context, cpu| {
        assert_eq!((cpu.xcr0, cpu.vectors), (3, 0x1234));
        cpu.vectors = 0x5678;
        eexit(context, cpu)
    });
    let mailbox = server.enter(server.app.eenter(TCS0));
    assert_eq!((mailbox.enter, mailbox.components), (direct, 3));
    assert_eq!(
        server.app.driver.read_guest::<u64>(server.mailbox + XMM0),
        0x5678
    );
    assert_eq!(server.serve(), 0);
}

#[test]
fn asynchronous_exit_leaves_nothing_in_the_mailbox() {
    const SECRET: u64 = 0x5ec7_e75e_c7e7;
    let mut server = Server::of(App::new());
    server.app.then(|context, cpu| {
        (context.gpr, cpu.vectors) = ([SECRET; 16], SECRET);
        Event::Tick
    });
    let suspended = server.enter(server.app.eenter(TCS0)).enter;
    assert_eq!(suspended.outcome.exit, Exit::INTERRUPT);
    let page: [u64; 512] = server.app.driver.read_guest(server.mailbox);
    assert!(!page.contains(&SECRET));

    server.app.then(|context, cpu| {
        assert_eq!(cpu.vectors, SECRET);
        eexit(context, cpu)
    });
    assert_eq!(server.app.enter(suspended).outcome.exit, Exit::EEXIT);
}

#[test]
fn only_x87_sse_and_avx_come_back() {
    let image = Image::with_ssa_frames_of(2).secs(secs::XFRM, LARGE_XFRM);
    let mut server = Server::of(image.launch());
    let beyond = VECTORS + u64::from(MAILBOX_VECTORS_SIZE);
    server.write(beyond, [7u64; 4]);
    server.app.then(eexit);
    assert_eq!(server.enter(server.app.eenter(TCS0)).components, 7);
    let read = |offset| server.app.driver.read_guest::<u64>(server.mailbox + offset);
    assert_eq!((read(XSTATE_BV), read(beyond)), (7, 7));
}

#[test]
fn vector_registers_that_cannot_be_loaded_fault() {
    let mut server = Server::of(App::new());
    server.write(VECTORS + XSAVE_RESERVED.start as u64, 1u8);
    let answer = server.enter(server.app.eenter(TCS0)).enter;
    assert_eq!(answer.outcome, outcome(Exit::FAULT, GP));
    assert_eq!(answer.head.detail, Detail::POSTED_XSAVE);
}

#[test]
fn busy_tcs_cannot_be_entered_through_a_mailbox() {
    App::new().while_inside(|other| {
        let mut server = Server::of(other.another_vcpu());
        let answer = server.enter(other.eenter(TCS0)).enter;
        assert_eq!(answer.head.detail, Detail::TCS_BUSY);
    });
}

#[test]
fn withdrawn_entry_does_not_run() {
    let mut server = Server::of(App::new());
    server.post(server.app.eenter(TCS0));
    server.write(0, 0u64);
    assert_eq!(server.serve(), 0);
}

#[test]
fn entry_that_is_withdrawn_as_it_is_taken_is_answered_but_does_not_run() {
    let mut server = Server::of(App::new());
    server.post(server.app.eenter(TCS0));
    let taken = server.mailbox + offset_of!(Mailbox, taken) as u64;
    server.app.driver.fake().state().clear_on_write = Some((taken, server.mailbox));
    assert_eq!(server.serve(), 0);
    let mailbox: Mailbox = server.app.driver.read_guest(server.mailbox);
    assert_eq!(
        (mailbox.answered, mailbox.enter.outcome.exit),
        (1, Exit::NONE)
    );
}

#[test]
fn entry_that_is_posted_later_is_found() {
    let mut server = Server::of(App::new());
    let (mut poster, request) = (
        Server::of(server.app.another_vcpu()),
        server.app.eenter(TCS0),
    );
    poster.mailbox = server.mailbox;
    server.app.driver.cpu.meanwhile = Some(Box::new(move || poster.post(request)));
    server.app.then(|context, cpu| {
        cpu.tick_elapsed = true;
        eexit(context, cpu)
    });
    let request = Serve {
        mailbox: server.mailbox,
        ..Serve::default()
    };
    assert_eq!(server.app.driver.call(request).ok().served, 1);
}

/// Posts `entries`, one for each tick. SERVE takes `served` of them, and lets `passed` ticks pass.
fn turn(extra_ticks: u32, entries: u64, served: u32, passed: usize) {
    const TICKS: usize = 20;
    let mut server = Server::of(App::new());
    // It faults, so that no step of the enclave is needed.
    let mut request = server.app.eenter(TCS0);
    request.tcs_page = NO_PAGE;
    if entries > 0 {
        server.post(request);
    }
    for tickets in 1..=TICKS as u64 {
        let mut poster = Server {
            app: server.app.another_vcpu(),
            mailbox: server.mailbox,
            tickets,
        };
        (server.app.driver.cpu.after_ticks).push_back(Box::new(move || {
            if tickets < entries {
                poster.post(request);
            }
        }));
    }
    server.app.driver.cpu.tick_elapsed = true;
    let request = Serve {
        mailbox: server.mailbox,
        extra_ticks,
        ..Serve::default()
    };
    assert_eq!(server.app.driver.call(request).ok().served, served);
    assert_eq!(TICKS - server.app.driver.cpu.after_ticks.len(), passed);
}

cases!(turn {
    turn_ends_at_the_first_tick_unless_asked: 0, 20, 1, 0;
    turn_ends_though_entries_keep_coming: SERVE_MAX_EXTRA_TICKS, 20, 8, 7;
    turn_ends_at_the_first_tick_without_an_entry: SERVE_MAX_EXTRA_TICKS, 2, 2, 2;
    idle_turn_is_one_tick: SERVE_MAX_EXTRA_TICKS, 0, 0, 0;
});

#[test]
fn turn_cannot_be_longer_than_the_limit() {
    let mut server = Server::of(App::new());
    let request = Serve {
        mailbox: server.mailbox,
        extra_ticks: SERVE_MAX_EXTRA_TICKS + 1,
        ..Serve::default()
    };
    let answer = server.app.driver.call(request);
    assert_eq!(answer.head.detail, Detail::SERVE_TICKS);
}

#[test]
fn block_of_the_wrong_size_is_answered_but_does_not_run() {
    let mut server = Server::of(App::new());
    server.post(server.app.eenter(TCS0));
    server.write(offset_of!(Mailbox, enter) as u64, 8u32);
    assert_eq!(server.serve(), 0);
    let mailbox: Mailbox = server.app.driver.read_guest(server.mailbox);
    assert_eq!(
        (mailbox.answered, mailbox.enter.outcome.exit),
        (1, Exit::NONE)
    );
}

fn bad_mailbox(mailbox: u64, status: Status) {
    let request = Serve {
        mailbox,
        ..Serve::default()
    };
    assert_eq!(Driver::new().call(request).status(), status);
}

cases!(bad_mailbox {
    mailbox_is_misaligned: PAGE + 64, Status::INVALID;
    mailbox_is_in_the_epc: EPC_BASE, Status::NOT_GUEST_MEMORY;
    mailbox_is_the_last_page: !0 << 12, Status::NOT_GUEST_MEMORY;
});
