# The selftest's enclave: this page of code, a TCS and two SSA frames. It has no stack, and keeps
# data in the second frame, which only its exception handler uses.
# RDI names a `Routine`, whose operands are RSI, RDX and R8, and whose result is in RDX.
.pushsection .rodata.selftest_enclave, "a"
.balign 4096
.global {code}
.hidden {code}
{code}:
.Lstart:
.set .Ldata, .Lstart + 3 * 4096
.set .Lssa_rip, .Lstart + 3 * 4096 - 184 + 136

    mov %rcx, %r11
    test %eax, %eax
    jnz .Lhandle
    cmp ${invert}, %edi
    je .Linvert
    cmp ${await_exits}, %edi
    je .Lawait_exits
    cmp ${count}, %edi
    je .Lcount
    cmp ${leaf}, %edi
    je .Lleaf
    cmp ${xgetbv}, %edi
    je .Lxgetbv
    cmp ${rdtsc}, %edi
    je .Lrdtsc
    xor %eax, %eax
    cpuid
    jmp .Lexit

# The routine that met an exception will leave when it is resumed.
.Lhandle:
    lea .Lexit(%rip), %rax
    mov %rax, .Lssa_rip(%rip)
    jmp .Lexit

.Linvert:
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    vxorps .Lones(%rip), %ymm\n, %ymm\n
    .endr

# An asynchronous exit leaves RIP in the SSA frame.
.Lawait_exits:
    xor %edx, %edx
1:  movq $0, .Lssa_rip(%rip)
2:  dec %rsi
    jz .Lexit
    cmpq $0, .Lssa_rip(%rip)
    je 2b
    inc %rdx
    cmp %r8, %rdx
    jb 1b
    jmp .Lexit

.Lcount:
    incq (%rdx)
    dec %rsi
    jz .Lexit
    cmpb $0, (%r8)
    je .Lcount
    jmp .Lexit

# A leaf's operands must be inside the enclave.
.Lleaf:
    mov %rsi, %r9
    lea .Ldata(%rip), %rdi
    mov ${operands} / 8, %ecx
    rep movsq
    mov %r8d, %eax
    lea .Ldata(%rip), %rbx
    lea 512(%rbx), %rcx
    lea 1024(%rbx), %rdx
    enclu
    mov %rax, %rdx
    mov %rbx, %rsi
    mov %r9, %rdi
    mov ${operands} / 8, %ecx
    rep movsq
    jmp .Lexit

.Lxgetbv:
    xor %ecx, %ecx
    xgetbv
    mov %eax, %edx
    jmp .Lexit

.Lrdtsc:
    rdtsc
    shl $32, %rdx
    or %rax, %rdx

.Lexit:
    mov %r11, %rbx
    mov $4, %eax                        # EEXIT
    enclu

.Lones:
    .fill 32, 1, 0xff
    .org .Lstart + 4096
.popsection
