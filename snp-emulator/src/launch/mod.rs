//! Launch: what QEMU's IGVM loader and the firmware do before the guest's first instruction.

mod cpuid;
mod finish;
mod igvm;
mod tables;

use core::fmt;
use core::ops::Range;

use igvm_defs::{
    IGVM_VHS_MEMORY_MAP_ENTRY, IGVM_VHS_PAGE_DATA, IGVM_VHS_PARAMETER, IGVM_VHS_PARAMETER_AREA,
    IGVM_VHS_PARAMETER_INSERT, IGVM_VHS_REQUIRED_MEMORY, IGVM_VHS_SUPPORTED_PLATFORM,
    IGVM_VHS_VP_CONTEXT, IgvmPageDataType, IgvmPlatformType, IgvmVariableHeaderType as Kind,
    MemoryMapEntryType,
};
use snp::ghcb::PageState;
use snp::launch::{LaunchDigest, LaunchPage};
use snp::secrets::Secrets;
use snp::vmsa::{LAUNCH_VMSA_ADDRESS, SevFeatures, Vmsa};
use snp::{PAGE_SIZE, Page};
use snp_firmware::{Chip, Firmware, LaunchSecrets};
use zerocopy::{FromBytes, FromZeros, IntoBytes};

use crate::host::{self, log};
use crate::memory::{Denied, Memory};
use crate::{misbehave, stop};
use igvm::{File, Header};

pub use cpuid::host_cpuid;

/// What the rest of the emulator must know of the launch.
pub struct Launched {
    /// The features of VMPL0.
    pub sev_features: u64,
    /// The address of the first VMSA.
    pub vmsa: u64,
    /// The firmware, which now knows the guest.
    pub firmware: Firmware,
}

struct Loader<'a> {
    file: File<'a>,
    memory: &'a mut Memory,
    apic_ids: Range<u32>,
    /// The bit by which the file marks its directives for SNP.
    platform: u32,
    digest: LaunchDigest,
    secrets: LaunchSecrets,
}

/// Loads and measures an IGVM file, or stops the VM with what is wrong with it.
pub fn launch(igvm: &[u8], chip: Chip, memory: &mut Memory, apic_ids: Range<u32>) -> Launched {
    let file = File::new(igvm);
    let platform = (file.all::<IGVM_VHS_SUPPORTED_PLATFORM>(Kind::IGVM_VHT_SUPPORTED_PLATFORM))
        .find(|platform| platform.platform_type == IgvmPlatformType::SEV_SNP)
        .unwrap_or_else(|| stop!("the image does not support SEV-SNP"))
        .compatibility_mask;
    let mut loader = Loader {
        file,
        memory,
        apic_ids,
        platform,
        digest: LaunchDigest::default(),
        secrets: LaunchSecrets::new_zeroed(),
    };
    host::random(loader.secrets.as_mut_bytes());

    let mut pages_seen = false;
    for header in file.headers() {
        // QEMU holds pages back to batch them, and the measurement then depends on its version.
        if header.kind == Kind::IGVM_VHT_PARAMETER_INSERT && pages_seen {
            stop!("the image inserts parameters after its pages");
        }
        pages_seen |= header.kind == Kind::IGVM_VHT_PAGE_DATA;
        loader
            .directive(header)
            .unwrap_or_else(|why| stop!("the image does not fit: {why}"));
    }
    let (vmsa, sev_features) = loader.boot_vmsa();
    log::line(format_args!("measurement {}", Hex(&loader.digest.0)));
    Launched {
        sev_features,
        vmsa,
        firmware: loader.finish(chip),
    }
}

impl Loader<'_> {
    fn directive(&mut self, header: Header) -> Result<(), Denied> {
        match header.kind {
            Kind::IGVM_VHT_PAGE_DATA => self.page_data(header.body()),
            Kind::IGVM_VHT_PARAMETER_INSERT => self.insert_parameters(header.body()),
            Kind::IGVM_VHT_REQUIRED_MEMORY => self.require_memory(header.body()),
            // These are looked up when they are needed.
            Kind::IGVM_VHT_SUPPORTED_PLATFORM
            | Kind::IGVM_VHT_GUEST_POLICY
            | Kind::IGVM_VHT_PARAMETER_AREA
            | Kind::IGVM_VHT_MEMORY_MAP
            | Kind::IGVM_VHT_MADT
            | Kind::IGVM_VHT_DEVICE_TREE
            | Kind::IGVM_VHT_VP_COUNT_PARAMETER
            | Kind::IGVM_VHT_ENVIRONMENT_INFO_PARAMETER
            | Kind::IGVM_VHT_SNP_ID_BLOCK
            | Kind::IGVM_VHT_VP_CONTEXT => Ok(()),
            other => stop!("the image has a directive that QEMU does not load: {other:?}"),
        }
    }

    /// Hands the guest a zeroed, validated page.
    fn new_page(&mut self, address: u64) -> Result<&mut Page, Denied> {
        if !address.is_multiple_of(PAGE_SIZE) || self.memory.is_validated(address) {
            stop!("the image's page at {address:#x} is misaligned, or is there twice");
        }
        self.memory.launch_page(address)?;
        // SAFETY: the address is aligned, so this is a whole page; and no vCPU runs yet.
        let page = unsafe { &mut *self.memory.ram(address)?.cast::<Page>() };
        page.fill(0);
        Ok(page)
    }

    fn page_data(&mut self, data: IGVM_VHS_PAGE_DATA) -> Result<(), Denied> {
        if data.compatibility_mask & self.platform == 0 {
            return Ok(());
        }
        if data.flags.is_2mb_page() || data.flags.shared() {
            stop!("the image's page at {:#x} is large or shared", data.gpa);
        }
        let (file, mut digest, vmpck) = (self.file, self.digest, self.secrets.vmpck);
        let page = self.new_page(data.gpa)?;
        let measured = match data.data_type {
            IgvmPageDataType::NORMAL => {
                *page = *file.page(data.file_offset);
                if data.flags.unmeasured() {
                    LaunchPage::Unmeasured
                } else {
                    LaunchPage::Normal(page)
                }
            }
            IgvmPageDataType::SECRETS => {
                let mut secrets = Secrets::new_zeroed();
                secrets.version = 3;
                secrets.vmpck = vmpck;
                put(page, secrets.as_bytes());
                LaunchPage::Secrets
            }
            IgvmPageDataType::CPUID_DATA | IgvmPageDataType::CPUID_XF => {
                let mut table = cpuid::table();
                misbehave::answers::cpuid_page(&mut table);
                put(page, table.as_bytes());
                LaunchPage::Cpuid
            }
            other => stop!("the image has a page of unknown type {other:?}"),
        };
        digest.extend(data.gpa, measured);
        self.digest = digest;
        Ok(())
    }

    fn insert_parameters(&mut self, insert: IGVM_VHS_PARAMETER_INSERT) -> Result<(), Denied> {
        if insert.compatibility_mask & self.platform == 0 {
            return Ok(());
        }
        let (file, area) = (self.file, insert.parameter_area_index);
        let size = (file.all::<IGVM_VHS_PARAMETER_AREA>(Kind::IGVM_VHT_PARAMETER_AREA))
            .find(|found| found.parameter_area_index == area)
            .map_or(0, |found| found.number_of_bytes);
        for offset in (0..size).step_by(PAGE_SIZE as usize) {
            self.new_page(insert.gpa + offset)?;
            self.digest
                .extend(insert.gpa + offset, LaunchPage::Unmeasured);
        }

        let offsets = |kind| {
            let here = file
                .all::<IGVM_VHS_PARAMETER>(kind)
                .filter(move |p| p.parameter_area_index == area);
            here.map(|parameter| u64::from(parameter.byte_offset))
        };
        let write = |offset: u64, value: &[u8]| {
            for (offset, &byte) in (offset..).zip(value) {
                if offset >= size {
                    stop!("a parameter does not fit the image's area {area}");
                }
                // SAFETY: the byte is guest memory, and no vCPU runs yet.
                unsafe { self.memory.ram(insert.gpa + offset)?.write(byte) };
            }
            Ok(())
        };
        for offset in offsets(Kind::IGVM_VHT_VP_COUNT_PARAMETER) {
            write(offset, (self.apic_ids.len() as u32).as_bytes())?;
        }
        for offset in offsets(Kind::IGVM_VHT_ENVIRONMENT_INFO_PARAMETER) {
            const MEMORY_IS_SHARED: u32 = 1;
            write(offset, MEMORY_IS_SHARED.as_bytes())?;
        }
        for offset in offsets(Kind::IGVM_VHT_MADT) {
            write(offset, tables::Madt::new(self.apic_ids.clone()).bytes())?;
        }
        for offset in offsets(Kind::IGVM_VHT_DEVICE_TREE) {
            write(offset, tables::device_tree().as_bytes())?;
        }
        for offset in offsets(Kind::IGVM_VHT_MEMORY_MAP) {
            let slots = (offset..).step_by(size_of::<IGVM_VHS_MEMORY_MAP_ENTRY>());
            let extra = misbehave::answers::extra_memory();
            for (offset, ram) in slots.zip(self.memory.ram_ranges().chain(extra)) {
                let entry = IGVM_VHS_MEMORY_MAP_ENTRY {
                    starting_gpa_page_number: ram.start / PAGE_SIZE,
                    number_of_pages: (ram.end - ram.start).div_ceil(PAGE_SIZE),
                    entry_type: MemoryMapEntryType::MEMORY,
                    flags: 0,
                    reserved: 0,
                };
                write(offset, entry.as_bytes())?;
            }
        }
        Ok(())
    }

    fn require_memory(&mut self, required: IGVM_VHS_REQUIRED_MEMORY) -> Result<(), Denied> {
        if required.compatibility_mask & self.platform == 0 {
            return Ok(());
        }
        (0..u64::from(required.number_of_bytes))
            .step_by(PAGE_SIZE as usize)
            .try_for_each(|offset| {
                self.memory
                    .convert(required.gpa + offset, PageState::Private)
            })
    }

    /// Measures the one VMSA, last of all, and returns its address and features. Older hosts
    /// want it at [`LAUNCH_VMSA_ADDRESS`] and newer ones in RAM; this one takes either.
    fn boot_vmsa(&mut self) -> (u64, u64) {
        let mut contexts = (self
            .file
            .all::<IGVM_VHS_VP_CONTEXT>(Kind::IGVM_VHT_VP_CONTEXT))
        .filter(|context| context.compatibility_mask & self.platform != 0);
        let (address, page) = match (contexts.next(), contexts.next()) {
            (Some(context), None) if context.vp_index == 0 => {
                (context.gpa.get(), self.file.page(context.file_offset))
            }
            _ => stop!("the image must have one VMSA, for vCPU 0"),
        };
        let known = |features| {
            SevFeatures::from_bits(features).is_some_and(|f| f.contains(SevFeatures::SNP))
        };
        let features = match Vmsa::read_from_prefix(page) {
            Ok((vmsa, _)) if vmsa.vmpl == 0 && known(vmsa.sev_features) => vmsa.sev_features,
            _ => stop!("the image's VMSA is not for VMPL0, or asks for unsupported features"),
        };
        self.digest.extend(address, LaunchPage::Vmsa(page));
        if address == LAUNCH_VMSA_ADDRESS {
            *self.memory.launch_vmsa() = *page;
        } else {
            let place = self.new_page(address);
            *place.unwrap_or_else(|why| stop!("the image's VMSA does not fit: {why}")) = *page;
            self.memory.mark_launch_vmsa(address);
        }
        (address, features)
    }
}

fn put(page: &mut Page, bytes: &[u8]) {
    page[..bytes.len()].copy_from_slice(bytes);
}

struct Hex<'a>(&'a [u8]);

impl fmt::Display for Hex<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(out, "{byte:02x}"))
    }
}
