//! Asynchronous exits and ERESUME.

use zerocopy::transmute;

use crate::eenter::assert_faults;
use crate::prelude::*;

/// A state in which everything is secret. All status flags, DF and RF are set.
fn secret() -> Context {
    Context {
        gpr: std::array::from_fn(|index| 0x5ec0 + index as u64),
        rflags: 0x1_0ed7,
        rip: CODE + 0x333,
        fs_base: DATA + 8,
        gs_base: DATA + 16,
    }
}

fn interrupt(context: &mut Context, cpu: &mut Cpu) -> Event {
    (*context, cpu.vectors) = (secret(), 0x5ec);
    Event::Tick
}

#[test]
fn caller_gets_synthetic_state() {
    let mut app = App::new();
    let before = app.eenter(TCS0).registers;
    let answer = app.run(interrupt);
    let expected = Registers {
        rax: 3,
        rbx: TCS0,
        rcx: AEP,
        rsp: before.rsp,
        rbp: before.rbp,
        rflags: 0x602,
        rip: AEP,
        fs_base: before.fs_base,
        gs_base: before.gs_base,
        ..Registers::default()
    };
    assert_eq!(answer.outcome, outcome(Exit::INTERRUPT, (0, 0, 0)));
    assert_eq!(answer.registers, expected);
    assert_eq!(
        (app.driver.cpu.vectors, app.driver.cpu.caller_vectors),
        (0, 0)
    );
}

fn frame_holds_the_state(image: Image, last_page: u64) {
    let mut app = image.launch();
    app.driver
        .write_epc(app.pages[&last_page], ssa::EXITINFO, !0u32);
    let answer = app.run(interrupt);
    let Context {
        gpr,
        rflags,
        rip,
        fs_base,
        gs_base,
    } = secret();
    assert_eq!(app.read::<[u64; 16]>(last_page, ssa::GPR), gpr);
    let words = [
        ssa::RFLAGS,
        ssa::RIP,
        ssa::FSBASE,
        ssa::GSBASE,
        ssa::EXITINFO,
    ];
    assert_eq!(
        words.map(|at| app.read::<u64>(last_page, at)),
        [rflags, rip, fs_base, gs_base, 0]
    );
    assert_eq!(app.read::<u64>(SSA0, XSAVE_XMM0), 0x5ec);
    assert_eq!(app.read::<u32>(TCS0, tcs::CSSA), 1);

    app.then(|context, cpu| {
        assert_eq!((*context, cpu.vectors), (secret(), 0x5ec));
        eexit(context, cpu)
    });
    assert_eq!(app.enter(answer).outcome.exit, Exit::EEXIT);
    assert_eq!(app.read::<u32>(TCS0, tcs::CSSA), 0);
}

cases!(frame_holds_the_state {
    frame_of_one_page: Image::new(), SSA0;
    frame_of_three_pages:
        Image::with_ssa_frames_of(3).secs(secs::XFRM, LARGE_XFRM), SSA0 + 2 * PAGE;
});

#[test]
fn outside_stack_is_the_one_in_the_frame() {
    let mut app = App::new();
    let inside = app.another_vcpu();
    let mut request = app.run(move |_, _| {
        inside
            .driver
            .write_epc(inside.pages[&SSA0], ssa::URSP, 0x9000u64);
        Event::Tick
    });
    assert_eq!(request.registers.rsp, 0x9000);

    // ERESUME takes a new AEP and new segment bases, but no new stack.
    request.registers = Registers {
        rsp: 1,
        rcx: AEP + 1,
        fs_base: 2,
        ..request.registers
    };
    app.then(tick);
    let after = app.enter(request).registers;
    assert_eq!((after.rsp, after.rip, after.fs_base), (0x9000, AEP + 1, 2));
}

#[test]
fn handler_on_the_next_frame_mends_the_first() {
    let mut app = App::new();
    let faulted = app.run(|_, _| event(29, 0x72, 0));
    let handler = app.run(|context, cpu| {
        assert_eq!(context.gpr[0], 1);
        interrupt(context, cpu)
    });
    assert_eq!(app.read::<u64>(SSA0 + PAGE, ssa::RIP), secret().rip);
    assert_eq!(app.read::<u32>(SSA0, ssa::EXITINFO), 0x8000_0306);
    let third = app.eenter(TCS0);
    assert_faults(&mut app, third, GP, Detail::TCS_NO_FREE_SSA);

    app.driver.write_epc(app.pages[&SSA0], ssa::RIP, ENTRY + 2);
    app.then(eexit);
    app.enter(handler);
    app.then(|context, cpu| {
        assert_eq!(context.rip, ENTRY + 2);
        eexit(context, cpu)
    });
    app.enter(faulted);
    assert_eq!(app.read::<u32>(TCS0, tcs::CSSA), 0);
}

#[test]
fn frame_cannot_grant_privileged_flags() {
    let mut app = App::new();
    let request = app.run(tick);
    app.driver.write_epc(app.pages[&SSA0], ssa::RFLAGS, !0u64);
    app.then(|context, _| {
        assert_eq!(context.rflags, 0x25_4ed7);
        Event::Tick
    });
    app.enter(request);
}

#[test]
fn frame_is_pinned_while_the_thread_is_inside() {
    let mut app = App::new();
    let mut other = app.another_vcpu();
    app.run(move |context, cpu| {
        other.unmap(SSA0);
        let answer = other.driver.eremove(other.enclave, &[other.pages[&SSA0]]);
        answer.assert_sgx_error(SgxError::ENCLAVE_ACT, Detail::HAS_SPACES);
        assert_eq!(
            other.driver.destroy_space(other.space).status(),
            Status::UNFINISHED
        );
        interrupt(context, cpu)
    });
    assert_eq!(app.read::<u64>(SSA0, ssa::RIP), secret().rip);
}

#[test]
fn eresume_with_nothing_to_resume() {
    let mut app = App::new();
    let mut request = app.eenter(TCS0);
    request.registers.rax = 3;
    assert_faults(&mut app, request, GP, Detail::TCS_NOTHING_TO_RESUME);
}

#[test]
fn eresume_with_the_frame_unmapped() {
    let mut app = App::new();
    let request = app.run(interrupt);
    app.unmap(SSA0);
    assert_faults(&mut app, request, pf(0x6, SSA0), Detail::SSA_PAGE);

    app.remap(SSA0, R | W);
    app.then(|context, _| {
        let registers: Registers = transmute!(*context);
        assert_eq!(registers.r15, 0x5ecf);
        Event::Tick
    });
    app.enter(request);
}

fn bad_frame(offset: usize, detail: Detail) {
    let mut app = App::new();
    let request = app.run(interrupt);
    app.driver.write_epc(app.pages[&SSA0], offset, 1u64 << 47);
    assert_faults(&mut app, request, GP, detail);
}

cases!(bad_frame {
    eresume_with_a_bad_rip: ssa::RIP, Detail::ENTER_TARGET;
    eresume_with_a_bad_fs_base: ssa::FSBASE, Detail::ENTER_TARGET;
    eresume_with_a_bad_gs_base: ssa::GSBASE, Detail::ENTER_TARGET;
    eresume_with_a_bad_xsave_header: XSAVE_RESERVED.start, Detail::SSA_XSAVE;
});
