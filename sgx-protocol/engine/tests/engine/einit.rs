use sgx_isa::{AttributesFlags, Miscselect, Sigstruct};

use crate::prelude::*;

/// Tries an empty enclave with a changed SIGSTRUCT, then with the right one.
fn attempt(change: impl FnOnce(&mut Sigstruct)) -> Einit {
    let mut driver = Driver::new();
    let enclave = driver.ecreate(&Page::secs()).ok().enclave;
    let genuine = sign_stream(&start_stream(1));
    let mut changed = genuine.clone();
    change(&mut changed);
    let answer = driver.einit(enclave, changed.as_ref());
    if answer.status() != Status::OK {
        driver.einit(enclave, genuine.as_ref()).ok();
    }
    answer
}

fn attempt_signed(change: fn(&mut Sigstruct)) -> Einit {
    attempt(|sigstruct| {
        change(sigstruct);
        resign(sigstruct);
    })
}

fn malformed(change: fn(&mut Sigstruct), detail: Detail) {
    attempt_signed(change).assert_sgx_error(SgxError(1), detail);
}

cases!(malformed {
    header: |s| s.header[0] ^= 1, Detail::SIGSTRUCT_HEADER;
    header2: |s| s.header2[15] ^= 1, Detail::SIGSTRUCT_HEADER;
    vendor: |s| s.vendor = 0x1022, Detail::SIGSTRUCT_VENDOR;
    exponent: |s| s.exponent = 65537, Detail::SIGSTRUCT_EXPONENT;
    reserved1: |s| s._reserved1[83] = 1, Detail::SIGSTRUCT_RESERVED;
    reserved2: |s| s._reserved2 = 1, Detail::SIGSTRUCT_RESERVED;
    reserved3: |s| s._reserved3[0] = 1, Detail::SIGSTRUCT_RESERVED;
    reserved4: |s| s._reserved4[0] = 1, Detail::SIGSTRUCT_RESERVED;
    cet_attributes: |s| s.cet_attributes = 1, Detail::SIGSTRUCT_RESERVED;
    family_without_kss: |s| s.isvfamilyid[0] = 1, Detail::SIGSTRUCT_KSS;
});

fn forged(change: fn(&mut Sigstruct), detail: Detail) {
    attempt(change).assert_sgx_error(SgxError(8), detail);
}

cases!(forged {
    modulus_is_zero: |s| s.modulus.fill(0), Detail::SIGSTRUCT_MODULUS;
    modulus_is_even: |s| s.modulus[0] ^= 1, Detail::SIGSTRUCT_MODULUS;
    modulus_is_short: |s| s.modulus[383] = 0x7f, Detail::SIGSTRUCT_MODULUS;
    modulus_is_another: |s| s.modulus[1] ^= 1, Detail::SIGSTRUCT_SIGNATURE;
    signature_is_changed: |s| s.signature[0] ^= 1, Detail::SIGSTRUCT_SIGNATURE;
    signature_is_zero: |s| s.signature.fill(0), Detail::SIGSTRUCT_SIGNATURE;
    signature_exceeds_the_modulus: |s| s.signature.fill(0xff), Detail::SIGSTRUCT_SIGNATURE;
    signed_header_is_changed: |s| s.date ^= 1, Detail::SIGSTRUCT_SIGNATURE;
    signed_body_is_changed: |s| s.isvsvn ^= 1, Detail::SIGSTRUCT_SIGNATURE;
    q1_is_changed: |s| s.q1[383] ^= 1, Detail::SIGSTRUCT_Q1;
    q2_is_changed: |s| s.q2[0] ^= 1, Detail::SIGSTRUCT_Q2;
});

fn mismatched(change: fn(&mut Sigstruct), detail: Detail) {
    attempt_signed(change).assert_sgx_error(SgxError(2), detail);
}

cases!(mismatched {
    attributes_differ: |s| s.attributes.flags |= AttributesFlags::KSS, Detail::SIGSTRUCT_ATTRIBUTES;
    xfrm_differs: |s| s.attributes.xfrm = 7, Detail::SIGSTRUCT_XFRM;
    miscselect_differs: |s| s.miscselect = Miscselect::EXINFO, Detail::SIGSTRUCT_MISCSELECT;
});

fn accepted(change: fn(&mut Sigstruct)) {
    attempt_signed(change).ok();
}

cases!(accepted {
    vendor_is_intel: |s| s.vendor = 0x8086;
    attributes_differ_outside_the_mask: |s| s.attributes.flags |= AttributesFlags::DEBUG;
    xfrm_differs_outside_the_mask: |s| (s.attributes.xfrm, s.attributemask[1]) = (7, !4);
    miscselect_differs_outside_the_mask: |s| (s.miscselect, s.miscmask) = (Miscselect::EXINFO, !1);
});

#[test]
fn debug_launch_of_a_production_enclave() {
    let mut driver = Driver::new();
    let secs = Page::secs().with(secs::ATTRIBUTES, MODE64BIT | DEBUG);
    let enclave = driver.ecreate(&secs).ok().enclave;
    let mut sigstruct = sign_stream(&start_stream(1));
    sigstruct.attributemask[0] = !0;
    resign(&mut sigstruct);
    let answer = driver.einit(enclave, sigstruct.as_ref());
    answer.assert_sgx_error(SgxError(2), Detail::SIGSTRUCT_ATTRIBUTES);
}

fn other_enclave(change: fn(Image) -> Image) {
    let mut app = change(Image::new()).load(Driver::new());
    let answer = app.driver.einit(app.enclave, Image::new().sign().as_ref());
    answer.assert_sgx_error(SgxError(4), Detail::SIGSTRUCT_ENCLAVEHASH);
}

cases!(other_enclave {
    one_byte_of_code_is_changed: |image| image.patch(CODE + 4095, &[0x91]);
    size_is_changed: |image| image.secs(secs::SIZE, 2 * SIZE);
    rights_are_changed: |mut image| {
        image.pages.get_mut(&CODE).unwrap().0 |= W;
        image
    };
});

#[test]
fn enclave_is_already_initialized() {
    let mut app = App::new();
    app.driver
        .einit(app.enclave, Image::new().sign().as_ref())
        .assert_invalid(Detail::INITIALIZED);
}

#[test]
fn sigstruct_is_misaligned() {
    let mut driver = Driver::new();
    let enclave = driver.ecreate(&Page::secs()).ok().enclave;
    let request = Einit {
        enclave,
        sigstruct: PAGE + 64,
        ..Einit::default()
    };
    driver.call(request).assert_invalid(Detail::ALIGNMENT);
}
