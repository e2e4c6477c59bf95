# The first instructions, in 32-bit mode at the image's physical address. Without page tables all
# memory is private, so the CPUID page can be read to learn the C-bit.
.section .start, "ax"
.code32
.global start_32
start_32:
    mov {cpuid}, %ecx
    cmp $64, %ecx
    ja 2f
    mov ${cpuid} + 16 - 48, %esi
1:  add $48, %esi
    dec %ecx
    js 2f
    cmpl $0x8000001F, (%esi)
    jne 1b
    mov 28(%esi), %ecx
    and $63, %ecx
    sub $32, %ecx
    jae 3f
2:  ud2
3:  xor %ebx, %ebx
    bts %ecx, %ebx                      # The upper half of every entry.

    # The first GiB appears at address zero and at the image's linked address.
    mov $start_tables - {offset}, %edi
    lea 0x1000 + 3(%edi), %eax
    .irp slot, 0, 511
    mov %eax, \slot * 8(%edi)
    mov %ebx, \slot * 8 + 4(%edi)
    .endr
    .irp slot, 512, 512 + 510
    movl $0x83, (\slot) * 8(%edi)
    mov %ebx, (\slot) * 8 + 4(%edi)
    .endr

    mov %edi, %cr3
    mov $0x20, %eax                     # PAE
    mov %eax, %cr4
    mov $0xC0000080, %ecx
    mov ${efer}, %eax
    xor %edx, %edx
    wrmsr
    mov ${cr0}, %eax
    mov %eax, %cr0
    lgdt start_gdt_pointer - {offset}
    ljmp $0x08, $4f - {offset}

.code64
4:  mov $start_stack_top, %rsp
    mov %ebx, %edi
    shl $32, %rdi
    mov ${boot}, %rax
    call *%rax

.balign 8
start_gdt:
    .quad 0, 0x00AF9B000000FFFF
start_gdt_pointer:
    .word start_gdt_pointer - start_gdt - 1
    .long start_gdt - {offset}

.bss
.balign 4096
start_tables:
    .skip 2 * 4096
    .skip 8 * 4096
start_stack_top:
.text
