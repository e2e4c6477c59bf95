//! EDBGRD and EDBGWR, and what a debugger's opt-in changes.

use crate::prelude::*;

const TF: u64 = 0x100;
const DB: Fault = (1, 0, 0);
const BP: Fault = (3, 0, 0);
const AT: u64 = CODE + 0x200;

fn debug_image() -> Image {
    Image::new().secs(secs::ATTRIBUTES, MODE64BIT | DEBUG)
}

/// A request for one word, whose buffer holds `word`.
fn word(app: &App, linear: u64, offset: u32, word: u64) -> DebugAccess {
    DebugAccess {
        enclave: app.enclave,
        data: app.driver.guest(&[word; 2]),
        page: app.pages[&linear],
        offset,
        length: 8,
        ..DebugAccess::default()
    }
}

#[test]
fn debugger_reads_and_writes_whatever_the_rights() {
    let mut app = debug_image().launch();
    for linear in [CODE, CONSTANTS, GUARD] {
        let before: u64 = app.read(linear, 4080);
        let request = word(&app, linear, 4088, linear);
        app.driver.call_as(Call::EDBGWR, request).ok();
        assert_eq!(app.read::<[u64; 2]>(linear, 4080), [before, linear]);
        let request = app.driver.call(word(&app, linear, 4088, 7)).ok();
        assert_eq!(app.driver.read_guest::<[u64; 2]>(request.data), [linear, 7]);
    }
}

#[test]
fn debugger_reads_a_whole_page_and_the_fields_of_a_tcs() {
    let mut app = debug_image().launch();
    for (linear, length) in [(CONSTANTS, 4096), (TCS0, 72)] {
        let request = DebugAccess {
            length,
            ..word(&app, linear, 0, 0)
        };
        let data = app.driver.call(request).ok().data;
        assert_eq!(
            app.driver.read_guest::<[u8; 4096]>(data),
            app.read::<[u8; 4096]>(linear, 0)
        );
    }
}

fn production(call: Call, linear: u64) {
    let mut app = App::new();
    let before: u64 = app.read(linear, 8);
    let request = app.driver.call_as(call, word(&app, linear, 8, 1));
    request.assert_invalid(Detail::NOT_DEBUG);
    assert_eq!(app.driver.read_guest::<u64>(request.data), 1);
    assert_eq!(app.read::<u64>(linear, 8), before);
}

cases!(production {
    edbgrd_of_a_production_enclave: Call::EDBGRD, CONSTANTS;
    edbgwr_of_a_production_enclave: Call::EDBGWR, CONSTANTS;
    edbgwr_cannot_opt_a_production_tcs_in: Call::EDBGWR, TCS0;
});

fn refused(spoil: fn(&mut DebugAccess, &mut App), status: Status, detail: Detail) {
    let mut app = debug_image().launch();
    let mut request = word(&app, DATA, 8, 1);
    spoil(&mut request, &mut app);
    for call in [Call::EDBGRD, Call::EDBGWR] {
        let head = app.driver.call_as(call, request).head;
        assert_eq!((head.status, head.detail), (status, detail));
        assert_eq!(head.sgx_error.0 == 21, status == Status::SGX_ERROR);
    }
}

fn trim_data(_: &mut DebugAccess, app: &mut App) {
    app.retype(DATA, TRIM);
}

cases!(refused {
    offset_is_misaligned: |it, _| it.offset = 4, Status::INVALID, Detail::ALIGNMENT;
    length_is_misaligned: |it, _| it.length = 4, Status::INVALID, Detail::ALIGNMENT;
    bytes_leave_the_page: |it, _| it.length = 4096, Status::INVALID, Detail::DEBUG_RANGE;
    offset_wraps_around: |it, _| it.offset = !7, Status::INVALID, Detail::DEBUG_RANGE;
    buffer_is_in_the_epc: |it, _| it.data = EPC_BASE, Status::NOT_GUEST_MEMORY, Detail::NONE;
    page_is_free: |it, _| it.page = EPC_PAGES - 1, Status::INVALID, Detail::PAGE_OWNER;
    page_is_beyond_the_epc: |it, _| it.page = EPC_PAGES, Status::INVALID, Detail::PAGE_OWNER;
    page_is_of_a_production_enclave:
        |it, app| it.page = app.foreign_page(), Status::INVALID, Detail::PAGE_OWNER;
    page_is_the_secs: |it, app| it.page = app.secs_page, Status::INVALID, Detail::PAGE_TYPE;
    page_is_a_version_array:
        |it, app| it.page = app.driver.epa(app.enclave).page, Status::INVALID, Detail::PAGE_TYPE;
    page_is_trimmed: trim_data, Status::INVALID, Detail::PAGE_TYPE;
    page_is_pending:
        |it, app| it.page = app.augment(HOLE), Status::SGX_ERROR, Detail::PAGE_UNACCEPTED;
    page_is_modified: |_, app| app.retype(DATA, TCS), Status::SGX_ERROR, Detail::PAGE_UNACCEPTED;
    offset_is_beyond_the_fields_of_a_tcs:
        |it, app| (it.page, it.offset) = (app.pages[&TCS0], 72), Status::INVALID, Detail::DEBUG_RANGE;
});

#[test]
fn edbgwr_reaches_only_the_flags_of_a_tcs() {
    let mut app = debug_image().launch();
    for offset in [0, 16, 32] {
        let request = word(&app, TCS0, offset, 0);
        (app.driver.call_as(Call::EDBGWR, request)).assert_invalid(Detail::DEBUG_RANGE);
    }
}

fn opted_in(code: &[u8]) -> App {
    let mut app = debug_image().patch(AT, code).launch();
    let request = word(&app, TCS0, tcs::FLAGS as u32, 1);
    app.driver.call_as(Call::EDBGWR, request).ok();
    app
}

/// The processor raises `vector` with RIP `passed` bytes into `code`.
fn breakpoint(code: &[u8], (vector, passed): (u8, u64), seen: Fault, rip: u64, exitinfo: u32) {
    let mut app = opted_in(code);
    let answer = app.run(move |context, _| {
        context.rip = AT + passed;
        event(vector, 0, 0)
    });
    assert_eq!(answer.outcome, outcome(Exit::EXCEPTION, seen));
    assert_eq!(app.read::<u64>(SSA0, ssa::RIP), rip);
    assert_eq!(app.read::<u32>(SSA0, ssa::EXITINFO), exitinfo);
}

cases!(breakpoint {
    int3_is_a_trap_behind_a_closed_gate: &[0xcc], (13, 0), BP, AT + 1, 0x8000_0603;
    int3_is_a_trap_behind_an_open_gate: &[0xcc], (3, 1), BP, AT + 1, 0x8000_0603;
    int_3_stays_illegal_behind_a_closed_gate: &[0xcd, 3], (13, 0), UD, AT, 0x8000_0306;
    int_3_stays_illegal_behind_an_open_gate: &[0xcd, 3], (3, 2), UD, AT, 0x8000_0306;
});

fn stepping(app: &App) -> Enter {
    let mut request = app.eenter(TCS0);
    request.registers.rflags |= TF;
    request
}

#[test]
fn single_steps_go_in_through_a_leaf_and_out() {
    let mut app = opted_in(&[]);
    let mut request = stepping(&app);
    let mut stops_at = |app: &mut App, rip| {
        request = app.enter(request);
        assert_eq!(request.outcome, outcome(Exit::EXCEPTION, DB));
        assert_eq!(request.registers.rflags & TF, TF);
        assert_eq!(app.read::<u64>(SSA0, ssa::RFLAGS) & TF, 0);
        assert_eq!(app.read::<u64>(SSA0, ssa::RIP), rip);
    };
    stops_at(&mut app, ENTRY);
    app.then(|context, _| {
        assert_eq!(context.rflags & TF, TF);
        context.rip += 1;
        event(1, 0, 0)
    });
    stops_at(&mut app, ENTRY + 1);
    app.then(|context, _| enclu(context, [0, DATA, DATA, DATA]));
    stops_at(&mut app, ENCLU + 3);

    app.then(eexit);
    let answer = app.enter(request);
    assert_eq!(answer.outcome.exit, Exit::EEXIT);
    assert_eq!(answer.registers.rflags & TF, TF);
}

#[test]
fn debugger_ends_the_stepping_by_clearing_tf() {
    let mut app = opted_in(&[]);
    let mut request = app.enter(stepping(&app));
    request.registers.rflags &= !TF;
    app.then(|context, cpu| {
        assert_eq!(context.rflags & TF, 0);
        eexit(context, cpu)
    });
    assert_eq!(app.enter(request).registers.rflags & TF, 0);
}

#[test]
fn debug_enclave_is_not_stepped_without_the_opt_in() {
    let mut app = debug_image().launch();
    app.then(|context, cpu| {
        assert_eq!(context.rflags & TF, 0);
        eexit(context, cpu)
    });
    let answer = app.enter(stepping(&app));
    assert_eq!(answer.outcome.exit, Exit::EEXIT);
    assert_eq!(answer.registers.rflags & TF, TF);
}
