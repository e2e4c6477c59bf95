//! The launch measurement, in the order in which QEMU's loader submits pages.
//!
//! That is not quite the file's order. The loader holds back a run of like,
//! adjacent pages until a page comes that does not continue it, submits a
//! parameter area at once, and KVM adds the VMSA last.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use igvm::IgvmDirectiveHeader as Directive;
use igvm_defs::{IgvmPageDataFlags, IgvmPageDataType};
use snp::launch::{LaunchDigest, LaunchPage};
use snp::{PAGE_SIZE, Page};
use zerocopy::IntoBytes;

/// Far above any real image. It bounds the work that a few bytes can ask for.
const MAX_PARAMETER_BYTES: u64 = 64 << 20;

struct PageData<'a> {
    /// The directive's place in the file.
    index: usize,
    address: u64,
    flags: IgvmPageDataFlags,
    kind: IgvmPageDataType,
    data: &'a [u8],
}

impl PageData<'_> {
    fn continues(&self, last: &Self) -> bool {
        let attributes = |page: &Self| (page.flags, page.kind, page.data.is_empty());
        self.index == last.index + 1
            && Some(self.address) == last.address.checked_add(PAGE_SIZE)
            && attributes(self) == attributes(last)
    }

    fn measure(&self, digest: &mut LaunchDigest) -> Result<()> {
        ensure!(!self.flags.is_2mb_page(), "2 MiB pages are not supported");
        let contents = padded(self.data)?;
        let page = match self.kind {
            IgvmPageDataType::NORMAL if self.flags.unmeasured() => LaunchPage::Unmeasured,
            // A page without data too: QEMU submits it as a normal page of zeros.
            IgvmPageDataType::NORMAL => LaunchPage::Normal(&contents),
            IgvmPageDataType::SECRETS => LaunchPage::Secrets,
            IgvmPageDataType::CPUID_DATA | IgvmPageDataType::CPUID_XF => LaunchPage::Cpuid,
            other => bail!("the image has a page of the unknown type {}", other.0),
        };
        digest.extend(self.address, page);
        Ok(())
    }
}

fn padded(data: &[u8]) -> Result<Page> {
    let mut page = [0; PAGE_SIZE as usize];
    page.get_mut(..data.len())
        .context("the image has an oversized page")?
        .copy_from_slice(data);
    Ok(page)
}

pub(super) fn measure(directives: &[Directive], mask: u32) -> Result<[u8; 48]> {
    let mut digest = LaunchDigest::default();
    let mut run: Vec<PageData> = Vec::new();
    let mut areas = HashMap::new();
    let mut parameter_bytes = 0u64;
    let mut vmsas = Vec::new();

    for (index, directive) in directives.iter().enumerate() {
        match directive {
            _ if !super::applies(directive, mask) => {}
            Directive::PageData {
                gpa,
                flags,
                data_type,
                data,
                ..
            } => {
                let page = PageData {
                    index,
                    address: *gpa,
                    flags: *flags,
                    kind: *data_type,
                    data,
                };
                if run.last().is_some_and(|last| !page.continues(last)) {
                    run.drain(..)
                        .try_for_each(|page| page.measure(&mut digest))?;
                }
                run.push(page);
            }
            Directive::ParameterArea {
                number_of_bytes,
                parameter_area_index,
                ..
            } => {
                areas.insert(*parameter_area_index, *number_of_bytes);
            }
            Directive::ParameterInsert(insert) => {
                let size = *areas
                    .get(&insert.parameter_area_index)
                    .context("the image lacks a parameter area")?;
                parameter_bytes = parameter_bytes.saturating_add(size);
                let end = insert
                    .gpa
                    .checked_add(size)
                    .filter(|_| parameter_bytes <= MAX_PARAMETER_BYTES);
                let end = end.context("the image's parameter areas are too large")?;
                for address in (insert.gpa..end).step_by(PAGE_SIZE as usize) {
                    digest.extend(address, LaunchPage::Unmeasured);
                }
            }
            Directive::SnpVpContext { gpa, vmsa, .. } => vmsas.push((*gpa, vmsa)),
            Directive::MemoryMap(_)
            | Directive::VpCount(_)
            | Directive::EnvironmentInfo(_)
            | Directive::Madt(_)
            | Directive::DeviceTree(_)
            | Directive::RequiredMemory { .. }
            | Directive::SnpIdBlock { .. } => {}
            _ => bail!("directive {index} of the image is of a kind that QEMU does not load"),
        }
    }
    run.iter().try_for_each(|page| page.measure(&mut digest))?;

    let [(address, vmsa)] = vmsas[..] else {
        bail!("the image has {} VMSAs, not one", vmsas.len());
    };
    digest.extend(address, LaunchPage::Vmsa(&padded(vmsa.as_bytes())?));
    Ok(digest.0)
}
