/* The message page, at 1 MiB, lies below all this. */
ENTRY(start)

PHDRS {
    stack PT_LOAD FLAGS(6);
    code PT_LOAD FLAGS(5);
    constants PT_LOAD FLAGS(4);
    data PT_LOAD FLAGS(6);
}

SECTIONS {
    /* Nothing is mapped below the stack, so an overflow faults. */
    .stack 0x200000 (NOLOAD) : { . += 256K; stack_top = .; } :stack
    .text 0x400000 : { *(.text .text.*) } :code
    .rodata : ALIGN(4096) { *(.rodata .rodata.* .data.rel.ro .data.rel.ro.* .got .got.*) } :constants
    /* svsm-pack fills this, if the program has it. */
    .loader_digest : { *(.loader_digest) } :constants
    .data : ALIGN(4096) { *(.data .data.*) } :data
    .bss : { *(.bss .bss.* COMMON) } :data
    /* No constructor or destructor is ever run. */
    /DISCARD/ : { *(.init .fini .init_array* .fini_array* .eh_frame* .note.* .comment) }
}
