//! Each page that a leaf reads or writes must be an accepted, unblocked, regular page of the
//! enclave with the right for it. This crosses every such operand with every way to be less.

use crate::prelude::*;

/// The page under test. It starts out readable and writable.
const OPERAND: u64 = HOLE;
const FINE: u64 = DATA;

/// A leaf's registers, with `OPERAND` in one of them, and the #PF's code for its kind of access.
struct Use([u64; 4], u64);

const READ: u64 = 0x4;
const WRITE: u64 = 0x6;
const FORBIDDEN: u64 = 0x8001;

fn with_operand() -> App {
    let mut image = Image::new();
    image.pages.insert(OPERAND, (REG | R | W, Page::filled(0)));
    image.launch()
}

fn faults(Use(registers, access): Use, spoil: fn(&mut App), cause: u64) {
    let mut app = with_operand();
    app.set_secinfo([REG | R, 0, 0, 0, 0, 0, 0, 0]);
    spoil(&mut app);
    let result = app.leaf_with(registers, OPERAND);
    assert_eq!(result, Err(pf(access | cause, OPERAND)));
}

fn raises_gp(Use(registers, _): Use, linear: u64) {
    let registers = registers.map(|value| if value == OPERAND { linear } else { value });
    assert_eq!(with_operand().leaf_with(registers, OPERAND), Err(GP));
}

fn make_pending(app: &mut App) {
    app.evict(OPERAND);
    app.augment(OPERAND);
}

macro_rules! operands {
    ($($name:ident: $registers:expr, $access:ident;)+) => {$(
        mod $name {
            use super::*;

            const IT: Use = Use($registers, $access);

            cases!(raises_gp {
                is_misaligned: IT, OPERAND + 8;
                is_outside: IT, BASE + SIZE;
            });
            cases!(faults {
                is_evicted: IT, |app| _ = app.evict(OPERAND), 0;
                is_blocked: IT, |app| _ = app.eblock(OPERAND).ok(), 1;
                is_untracked: IT, |app| _ = app.emodpr(OPERAND, R | W).ok(), 1;
                is_pending: IT, make_pending, FORBIDDEN;
                is_modified: IT, |app| _ = app.emodt(OPERAND, TCS).ok(), FORBIDDEN;
                lacks_the_right: IT, |app| app.restrict(OPERAND, if $access == READ { 0 } else { R }), FORBIDDEN;
            });
        }
    )+};
}

operands! {
    ereport_targetinfo: [0, OPERAND, FINE, FINE], READ;
    ereport_reportdata: [0, FINE, OPERAND, FINE], READ;
    ereport_output: [0, FINE, FINE, OPERAND], WRITE;
    egetkey_request: [1, OPERAND, FINE, 0], READ;
    egetkey_output: [1, FINE, OPERAND, 0], WRITE;
    eaccept_secinfo: [EACCEPT, OPERAND, FINE, 0], READ;
    emodpe_secinfo: [EMODPE, OPERAND, FINE, 0], READ;
    eacceptcopy_secinfo: [EACCEPTCOPY, OPERAND, FINE, FINE], READ;
    eacceptcopy_source: [EACCEPTCOPY, SECINFO, FINE, OPERAND], READ;
}

/// Both EENTER and ERESUME fault, after `spoil` has had the page at `linear`.
fn entry_faults(linear: u64, spoil: fn(&mut App, u64), error_code: u64, detail: Detail) {
    for resume in [false, true] {
        let mut app = Image::with_ssa_frames_of(3).launch();
        let request = if resume {
            app.run(tick)
        } else {
            app.eenter(TCS0)
        };
        spoil(&mut app, linear);
        let answer = app.enter(Enter {
            fault_page: app.pages.get(&linear).copied().unwrap_or(NO_PAGE),
            ..request
        });
        assert_eq!(
            (answer.outcome, answer.head.detail),
            (outcome(Exit::FAULT, pf(error_code, linear)), detail)
        );
    }
}

fn block(app: &mut App, linear: u64) {
    app.eblock(linear).ok();
}

fn evict(app: &mut App, linear: u64) {
    app.evict(linear);
}

fn trim(app: &mut App, linear: u64) {
    app.retype(linear, TRIM);
}

fn replace(app: &mut App, linear: u64) {
    app.evict(linear);
    app.augment(linear);
}

const GPRS: u64 = SSA0 + 2 * PAGE;

cases!(entry_faults {
    tcs_is_blocked: TCS0, block, 0x6, Detail::PAGE_BLOCKED;
    tcs_is_evicted: TCS0, evict, 0x8007, Detail::PAGE_OWNER;
    tcs_is_modified: TCS0, trim, 0x8007, Detail::PAGE_TYPE;
    tcs_is_pending: TCS0, replace, 0x8007, Detail::PAGE_TYPE;
    xsave_area_is_blocked: SSA0, block, 0x7, Detail::SSA_PAGE;
    xsave_area_is_evicted: SSA0, evict, 0x6, Detail::SSA_PAGE;
    xsave_area_is_modified: SSA0, trim, 0x8007, Detail::SSA_PAGE;
    xsave_area_is_pending: SSA0, replace, 0x8007, Detail::SSA_PAGE;
    register_area_is_blocked: GPRS, block, 0x7, Detail::SSA_PAGE;
    register_area_is_evicted: GPRS, evict, 0x6, Detail::SSA_PAGE;
    register_area_is_modified: GPRS, trim, 0x8007, Detail::SSA_PAGE;
    register_area_is_pending: GPRS, replace, 0x8007, Detail::SSA_PAGE;
});
