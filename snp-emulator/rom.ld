/* A 1 MiB BIOS. Its last page copies the rest to RAM and maps it at image_start. */
ENTRY(start_64)
rom_start = 0xFFF00000;

SECTIONS {
    . = 0xFFFFFFFF80000000;
    image_start = .;
    .image : AT(rom_start) {
        *(.text .text.*) *(.rodata .rodata.*) *(.data .data.*) *(.got)
        . = ALIGN(8);
    }
    image_words = (. - image_start) / 4;
    .bss (NOLOAD) : { *(.bss .bss.*) . = ALIGN(8); }
    bss_words = (. - image_start) / 4 - image_words;
    ASSERT(. - image_start <= 0x1FD000, "the image runs into its page tables")

    /* The end of a BIOS also appears below 1 MiB, where a start-up IPI can reach it. */
    .reset 0xFF000 : AT(0xFFFFF000) { KEEP(*(.reset)) }
    /DISCARD/ : { *(.eh_frame .eh_frame_hdr .comment) }
}
