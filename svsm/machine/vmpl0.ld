/* The addresses are those of svsm_core::image::CODE and page_tables::IMAGE_OFFSET. */
ENTRY(start_32)
image_offset = 0xFFFFFFFF80000000;

SECTIONS {
    . = image_offset + 0x8004000;
    .text : AT(ADDR(.text) - image_offset) {
        KEEP(*(.start))
        *(.text .text.*)
        . = ALIGN(4096);
        /* All of the image that the page tables of ring 3 map: these two pages. */
        trap_code = .;
        KEEP(*(.trap_code))
        . = ALIGN(4096);
        trap_table = .;
        . += 4096;
    }
    ASSERT(trap_table == trap_code + 4096, "the trap code must be one page")
    .rodata : {
        fixups_start = .;
        KEEP(*(.fixups))
        fixups_end = .;
        *(.rodata .rodata.*) *(.got)
        . = ALIGN(4096);
    }
    .data : { data_start = .; *(.data .data.*) }
    .bss : { *(.bss .bss.*) . = ALIGN(4096); image_end = .; }
    /DISCARD/ : { *(.eh_frame .eh_frame_hdr .comment) }
}
