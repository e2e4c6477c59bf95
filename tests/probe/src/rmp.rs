//! Validation and page sizes.

use snp::ghcb::{PageState, StateChange};
use snp::rmp::PageSize::{Large, Small};
use snp::rmp::Permissions;
use svsm_machine::{Cpu, host};

use crate::scratch::Page;

pub fn probe(cpu: &mut Cpu) {
    let page = Page(0);
    host::set_page_state(page.address(), PageState::Private);
    saw!(cpu, "read before validation", page.read::<u64>());
    saw!(
        cpu,
        "rmpadjust before validation",
        page.rmpadjust(1, Permissions::READ, false)
    );
    saw!(cpu, "validate", page.pvalidate(Small, true));
    saw!(cpu, "validate again", page.pvalidate(Small, true));
    page.write(&0x5EC2E7u64);
    saw!(cpu, "read", page.read::<u64>());
    saw!(
        cpu,
        "rmpadjust of own level",
        page.rmpadjust(0, Permissions::READ, false)
    );
    saw!(
        cpu,
        "large operand on small entry",
        page.pvalidate(Large, false)
    );
    saw!(
        cpu,
        "misaligned large operand",
        Page(1).pvalidate(Large, true)
    );
    saw!(cpu, "invalidate", page.pvalidate(Small, false));
    saw!(cpu, "read after invalidation", page.read::<u64>());

    page.create(&0x5EC2E7u64);
    host::set_page_state(page.address(), PageState::Shared);
    saw!(cpu, "read after sharing", page.read::<u64>());
    page.pvalidate(Small, true).unwrap();
    saw!(
        cpu,
        "secret survives sharing",
        page.read() == Some(0x5EC2E7u64)
    );

    let (large, last) = (Page(512), Page(1023));
    let change = StateChange {
        address: large.address(),
        size: Large,
        state: PageState::Private,
    };
    cpu.ghcb.change_states([change].into_iter());
    saw!(cpu, "validate large", large.pvalidate(Large, true));
    saw!(
        cpu,
        "end of large page is readable",
        last.read::<u64>().is_some()
    );
    saw!(cpu, "invalidate part of it", last.pvalidate(Small, false));
    saw!(
        cpu,
        "readable after split",
        [large, last].map(|page| page.read::<u64>().is_some())
    );
    saw!(
        cpu,
        "large operand after split",
        large.pvalidate(Large, false)
    );
}
