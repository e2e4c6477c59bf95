# From reset, or from a start-up IPI, to Rust. The image lives in the last 2 MiB of low RAM,
# whose last three pages are the page tables: 510 GiB of identity map, then the image.
.set PML4, 0x1FD000
.set PDPT, 0x1FE000
.set PD,   0x1FF000

.section .reset, "ax"
.code16
start_16:
    cli
    lgdtl %cs:gdt_pointer - start_16
    mov $0x11, %eax
    mov %eax, %cr0
    ljmpl $0x08, $start_32

.code32
start_32:
    mov $0x10, %eax
    mov %eax, %ds
    mov %eax, %es
    mov %eax, %ss

    # The CMOS counts low RAM above 16 MiB, in units of 64 KiB.
    mov $0x35, %al
    out %al, $0x70
    in $0x71, %al
    mov %al, %ah
    mov $0x34, %al
    out %al, $0x70
    in $0x71, %al
    shl $16, %eax
    lea 0x1000000 - 0x200000(%eax), %ebp
    and $-0x200000, %ebp

    mov $0x1B, %ecx
    rdmsr
    bt $8, %eax
    jnc 2f                              # Only the boot processor sets memory up.

    mov $rom_start, %esi
    mov %ebp, %edi
    mov $image_words, %ecx
    rep movsl
    xor %eax, %eax
    mov $bss_words, %ecx
    rep stosl
    lea PML4(%ebp), %edi
    mov $3 * 1024, %ecx
    rep stosl

    lea PDPT + 3(%ebp), %eax
    mov %eax, PML4(%ebp)
    mov %eax, PML4 + 511 * 8(%ebp)
    mov $0x83, %eax
    xor %edx, %edx
1:  mov %eax, PDPT(%ebp, %ecx, 8)
    mov %edx, PDPT + 4(%ebp, %ecx, 8)
    add $0x40000000, %eax
    adc $0, %edx
    inc %ecx
    cmp $510, %ecx
    jb 1b
    lea PD + 3(%ebp), %eax
    mov %eax, PDPT + 510 * 8(%ebp)
    lea 0x83(%ebp), %eax
    mov %eax, PD(%ebp)

2:  lea PML4(%ebp), %eax
    mov %eax, %cr3
    mov $0x440620, %eax                 # PAE, OSFXSR, OSXMMEXCPT, OSXSAVE, PKE
    mov %eax, %cr4
    mov $0xC0000080, %ecx
    mov $0x1900, %eax                   # LME, NXE, SVME
    xor %edx, %edx
    wrmsr
    mov $0x80000033, %eax
    mov %eax, %cr0
    ljmpl $0x18, $3f

.code64
3:  movabs $start_64, %rax
    jmp *%rax

.balign 8
gdt:
    .quad 0, 0x00CF9B000000FFFF, 0x00CF93000000FFFF, 0x00AF9B000000FFFF
gdt_pointer:
    .word gdt_pointer - gdt - 1
    .long gdt + 0xFFF00000              # The guest can turn the low alias off.

.org 0xFF0
.code16
    ljmp $0xFF00, $0
.org 0x1000

.text
.code64
.global start_64
start_64:
    clgi
    mov %ebp, %edi
    mov {next_stack}(%rip), %rsp
    test %rsp, %rsp
    jnz 1f
    lea boot_stack_top(%rip), %rsp
    call {boot}
1:  call {join}

.bss
.balign 16
    .skip {stack_size}
boot_stack_top:
.text
