//! Lays out the program for the monitor's compartment, from its ELF file.

use anyhow::{Context, Result, ensure};
use object::read::elf::{ElfFile64, FileHeader, ProgramHeader};
use object::{Endianness, elf};
use snp::{LARGE_PAGE_SIZE, PAGE_SIZE};
use svsm_api::compartment::MESSAGE;
use svsm_core::image::{BASE, Program, Segment, Span};
use zerocopy::FromZeros;

/// The program's addresses lie below this, which bounds the number of its page tables.
const LINEAR_LIMIT: u64 = 16 << 20;
/// The message page, three upper page tables, and a last-level table for each 2 MiB.
const SPARE_PAGES: u64 = 1 + 3 + LINEAR_LIMIT / LARGE_PAGE_SIZE;
/// Begins each line in which an image records a component of its program.
const COMPONENT_MARKER: &str = "NestedSGX-component ";

/// A program, ready for the image.
pub struct Packed {
    pub program: Program,
    /// The pages that begin `program.contents_size` bytes below [`BASE`]. They hold the segments'
    /// contents, and then the list of components.
    pub bytes: Vec<u8>,
}

impl Packed {
    /// `components` has a line for each library in the program, which the image records.
    /// `for_ovmf` has up to two places in the guest's memory, each with the bytes that it gets.
    pub fn new(
        file: &[u8],
        ticks: u64,
        components: &str,
        for_ovmf: &[(Span, Vec<u8>)],
    ) -> Result<Self> {
        let parsed = ElfFile64::<Endianness>::parse(file).context("it is not an ELF file")?;
        let endian = parsed.endian();
        let (mut program, mut bytes) = (Program::new_zeroed(), Vec::new());
        let (mut slots, mut end) = (program.segments.iter_mut(), MESSAGE + PAGE_SIZE);
        let headers = parsed.elf_program_headers().iter();
        for header in
            headers.filter(|it| it.p_type(endian) == elf::PT_LOAD && it.p_memsz(endian) != 0)
        {
            let (start, size) = (header.p_vaddr(endian), header.p_memsz(endian));
            let data = header.data(endian, file).ok().context("it is truncated")?;
            let has = |flag| header.p_flags(endian).contains(flag);
            ensure!(
                start.is_multiple_of(PAGE_SIZE)
                    && (end..LINEAR_LIMIT).contains(&start)
                    && (data.len() as u64..=LINEAR_LIMIT - start).contains(&size),
                "its segments must be in order, on pages of their own, between the message page and {LINEAR_LIMIT:#x}"
            );
            ensure!(
                !(has(elf::PF_W) && has(elf::PF_X)),
                "its segment at {start:#x} is both writable and executable"
            );
            let place = Span {
                start,
                size: size.next_multiple_of(PAGE_SIZE),
            };
            *slots.next().context("it has too many segments")? = Segment {
                place,
                contents: append(&mut bytes, data),
                write: has(elf::PF_W).into(),
                execute: has(elf::PF_X).into(),
            };
            end = place.range().end;
        }
        for (slot, (place, data)) in program.for_ovmf.iter_mut().zip(for_ovmf) {
            (slot.place, slot.contents) = (*place, append(&mut bytes, data));
        }
        for line in components
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty())
        {
            let is_plain = line
                .bytes()
                .all(|byte| byte == b' ' || byte.is_ascii_graphic());
            ensure!(is_plain, "the component {line:?} is not plain ASCII");
            bytes.extend(format!("{COMPONENT_MARKER}{line}\n").bytes());
        }

        let mapped: u64 = program.segments.iter().map(|it| it.place.size).sum();
        program.pool_size = (mapped + SPARE_PAGES * PAGE_SIZE).next_multiple_of(LARGE_PAGE_SIZE);
        program.contents_size = (bytes.len() as u64).next_multiple_of(LARGE_PAGE_SIZE);
        ensure!(
            program.contents_size <= 2 * LINEAR_LIMIT,
            "its list of components is too long"
        );
        for segment in program.segments.iter_mut().chain(&mut program.for_ovmf) {
            segment.contents.start += BASE - program.contents_size;
        }
        (program.entry, program.ticks) = (parsed.elf_header().e_entry(endian), ticks);
        Ok(Self { program, bytes })
    }

    /// The address of [`Self::bytes`].
    pub fn address(&self) -> u64 {
        BASE - self.program.contents_size
    }
}

/// Returns where in `bytes` the data now lies.
fn append(bytes: &mut Vec<u8>, data: &[u8]) -> Span {
    let (start, size) = (bytes.len() as u64, data.len() as u64);
    bytes.extend(data);
    Span { start, size }
}

#[cfg(test)]
mod tests {
    use zerocopy::IntoBytes;

    use super::*;

    const READ: u64 = 4;
    const WRITE: u64 = 2;
    const EXECUTE: u64 = 1;

    /// An ELF file whose segments have these flags, addresses and sizes. Each holds its first 4 bytes.
    fn elf(segments: &[(u64, u64, u64)]) -> Vec<u8> {
        let mut words = vec![0x01_0102_464C_457F, 0, 0x1_003E_0002, 0x40_0123, 64, 0];
        words.extend([0x38_0040 << 32, segments.len() as u64]);
        for &(flags, start, size) in segments {
            words.extend([flags << 32 | 1, 0, start, start, 4, size, PAGE_SIZE]);
        }
        words.as_bytes().into()
    }

    #[test]
    fn the_segments_and_the_components_lie_below_the_monitor() {
        let file = elf(&[
            (READ | EXECUTE, 0x40_0000, 4),
            (READ | WRITE, 0x40_1000, 2 << 20),
        ]);
        let packed = Packed::new(&file, 7, "one 1.0 MIT\r\n\n two 2\n", &[]).unwrap();
        let Program { segments, .. } = &packed.program;
        assert_eq!(
            packed.bytes,
            b"\x7FELF\x7FELFNestedSGX-component one 1.0 MIT\nNestedSGX-component two 2\n"
        );
        assert_eq!(packed.address(), BASE - (2 << 20));
        assert_eq!(segments[0].place.range(), 0x40_0000..0x40_1000);
        assert_eq!(
            segments[1].contents.range(),
            packed.address() + 4..packed.address() + 8
        );
        assert_eq!(
            segments.each_ref().map(|it| (it.write, it.execute)),
            [(0, 1), (1, 0), (0, 0), (0, 0)]
        );
        assert_eq!(
            (packed.program.pool_size, packed.program.entry),
            (4 << 20, 0x40_0123)
        );
    }

    #[test]
    fn a_program_that_the_monitor_could_not_load_safely_is_refused() {
        let five = [1, 2, 3, 4, 5].map(|index| (READ, index << 21, 4));
        for (segments, words) in [
            (
                &[(WRITE | EXECUTE, 0x40_0000, 4)][..],
                "both writable and executable",
            ),
            (&[(READ, MESSAGE, 4)], "in order"),
            (&[(READ, 0x40_0010, 4)], "in order"),
            (
                &[(READ, 0x40_0000, 0x1001), (READ, 0x40_1000, 4)],
                "in order",
            ),
            (&[(READ, 0x40_0000, LINEAR_LIMIT)], "in order"),
            (&five, "too many"),
        ] {
            let error = Packed::new(&elf(segments), 1, "", &[])
                .err()
                .unwrap()
                .to_string();
            assert!(error.contains(words), "{error}");
        }
    }
}
