//! What QEMU's IGVM loader, KVM and the firmware ask of an image, beyond what parsing checks.

use std::collections::BTreeSet;
use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use igvm::IgvmDirectiveHeader as Directive;
use igvm::snp_defs::SevVmsa;
use snp::vmsa::{LAUNCH_VMSA_ADDRESS, SevFeatures};
use snp::{LARGE_PAGE_SIZE, PAGE_SIZE};
use zerocopy::{FromZeros, IntoBytes};

use super::Image;

/// The RAM that even the smallest VM of `run` has, without video memory and option ROMs.
const RAM: [Range<u64>; 2] = [0..0xA_0000, 0x10_0000..384 << 20];
/// Where no device is, so that QEMU can add memory for OVMF.
const FLASH: Range<u64> = 0xFF00_0000..1 << 32;
/// The firmware refuses a guest policy without this bit.
const POLICY_MUST_BE_ONE: u64 = 1 << 17;

/// Where an image has its first VMSA. No host takes both places.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VmsaPlace {
    /// At [`LAUNCH_VMSA_ADDRESS`]. A newer host boots that, but measures VMSAs of its own making.
    Fixed,
    /// In guest RAM, which an older host refuses.
    InRam,
}

impl Image {
    /// Checks that a real host would launch the image, and with [`Self::measurement`].
    pub fn check_for_kvm(&self) -> Result<VmsaPlace> {
        ensure!(
            self.policy & POLICY_MUST_BE_ONE != 0,
            "its guest policy lacks bit 17"
        );
        ensure!(
            self.signing().is_none_or(|signing| signing.valid),
            "its ID block does not match it; sign it again"
        );

        let (mut pages, mut place, mut id_blocks) = (Pages::default(), None, 0);
        let (mut areas, mut has_data) = (Vec::new(), false);
        for directive in self.directives() {
            match directive {
                Directive::ParameterArea {
                    parameter_area_index,
                    number_of_bytes,
                    ..
                } => areas.push((*parameter_area_index, *number_of_bytes)),
                Directive::MemoryMap(map) => ensure!(
                    map.byte_offset == 0,
                    "QEMU writes the memory map at the start of its area, whatever the image says"
                ),
                Directive::ParameterInsert(insert) => {
                    ensure!(
                        !has_data && place.is_none(),
                        "it inserts parameters after pages, which loaders measure in different orders"
                    );
                    let area = areas
                        .iter()
                        .find(|area| area.0 == insert.parameter_area_index);
                    pages.claim(insert.gpa, area.map_or(0, |area| area.1))?;
                }
                Directive::PageData { gpa, .. } => {
                    ensure!(
                        place.is_none(),
                        "it has pages after its VMSA, which hosts measure in different orders"
                    );
                    has_data = true;
                    pages.claim(*gpa, PAGE_SIZE)?;
                }
                Directive::SnpVpContext {
                    gpa,
                    vp_index,
                    vmsa,
                    ..
                } => {
                    ensure!(*vp_index == 0, "its VMSA is not for vCPU 0");
                    check_vmsa(vmsa)?;
                    place = Some(pages.claim_vmsa(*gpa)?);
                }
                Directive::SnpIdBlock { .. } => id_blocks += 1,
                _ => {}
            }
        }
        ensure!(id_blocks <= 1, "it has {id_blocks} ID blocks");
        place.context("it has no VMSA")
    }
}

/// The pages that an image has launched so far.
#[derive(Default)]
struct Pages(BTreeSet<u64>);

impl Pages {
    fn claim(&mut self, start: u64, size: u64) -> Result<()> {
        for page in (start..start.saturating_add(size)).step_by(PAGE_SIZE as usize) {
            ensure!(
                page.is_multiple_of(PAGE_SIZE) && (is_ram(page) || FLASH.contains(&page)),
                "its page at {page:#x} is neither in low RAM nor just below 4 GiB"
            );
            ensure!(self.0.insert(page), "it has the page at {page:#x} twice");
        }
        Ok(())
    }

    fn claim_vmsa(&mut self, address: u64) -> Result<VmsaPlace> {
        if address == LAUNCH_VMSA_ADDRESS {
            return Ok(VmsaPlace::Fixed);
        }
        // KVM avoids an erratum by refusing a VMSA at the start of a large page.
        ensure!(
            is_ram(address) && !address.is_multiple_of(LARGE_PAGE_SIZE),
            "its VMSA must be at {LAUNCH_VMSA_ADDRESS:#x}, or in RAM and off a 2 MiB boundary"
        );
        self.claim(address, PAGE_SIZE).map(|()| VmsaPlace::InRam)
    }
}

fn is_ram(address: u64) -> bool {
    RAM.iter().any(|ram| ram.contains(&address))
}

fn check_vmsa(vmsa: &SevVmsa) -> Result<()> {
    let features = SevFeatures::from_bits_retain(vmsa.sev_features.into());
    ensure!(
        features.contains(SevFeatures::SNP),
        "its VMSA does not enable SNP"
    );
    ensure!(
        matches!(vmsa.cr0, 0x30 | 0x31),
        "its VMSA has a CR0 of {:#x}, where KVM keeps only 0x30 and 0x31",
        vmsa.cr0
    );

    let mut rest = *vmsa;
    macro_rules! clear {
        ($($field:ident)*) => { $(rest.$field.zero();)* };
    }
    clear!(es cs ss ds fs gs gdtr ldtr idtr tr efer cr0 cr3 cr4 xcr0 dr6 dr7 pat);
    clear!(rax rcx rdx rbx rsp rbp rsi rdi r8 r9 r10 r11 r12 r13 r14 r15 rip rflags);
    clear!(x87_fcw mxcsr sev_features);
    match rest.as_bytes().iter().position(|&byte| byte != 0) {
        Some(offset) => bail!("its VMSA sets byte {offset:#x}, which QEMU wants to be zero"),
        None => Ok(()),
    }
}
