# The way into ring 3 and out of it. The tables of ring 3 map this page, the IDT and each vCPU's
# entry page, and nothing else of the monitor.
.section .trap_code, "ax"

# Each stub is 16 bytes, and leaves a vector and an error code on top of the processor's frame.
.balign 16
.global trap_stubs
trap_stubs:
.set vector, 0
.rept 32
    .balign 16
    .if (({error_codes} >> vector) & 1) == 0
    push $0
    .endif
    push $vector
    jmp trap
    .set vector, vector + 1
.endr

.set FRAME_RIP, 16
.set FRAME_CS, 24
.set FRAME_RFLAGS, 32
.set FRAME_RSP, 40
# A whole frame, and RAX.
.set PUSHED, 64

.macro each_register action
    .set slot, 8
    .irp register, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15
    .ifnc \register, rsp
    \action \register
    .endif
    .set slot, slot + 8
    .endr
.endm
.macro load register
    mov slot(%rax), %\register
.endm
.macro save register
    mov %\register, slot(%rax)
.endm

# fn enter_user(registers, entry_page, cr3, doorbell_flags) -> (vector, error code)
.global enter_user
enter_user:
    .irp register, rbx, rbp, r12, r13, r14, r15
    push %\register
    .endr
    mov %rsp, {monitor_rsp}(%rsi)
    mov %rdi, {registers}(%rsi)
    lea {stack_top}(%rsi), %rsp
    push ${user_ss}
    push {rsp}(%rdi)
    push {rflags}(%rdi)
    push ${user_cs}
    push {rip}(%rdi)
    push (%rdi)
    push %rdx
    # A #HV comes whatever RFLAGS.IF says, and only once. One that comes before this check is
    # seen by it; one that comes after it abandons the entry.
entry_window:
    cmpb $0, (%rcx)
    jne abandon_entry
    mov %rdi, %rax
    each_register load
    pop %rax
    mov %rax, %cr3
    pop %rax
    iretq
entry_window_end:

trap:
    testb $3, FRAME_CS(%rsp)
    jz monitor_trap
    push %rax
    # The processor began this frame at the top of the entry stack, so the page is at a fixed distance.
    mov PUSHED - {stack_top} + {monitor_cr3}(%rsp), %rax
    mov %rax, %cr3
    mov PUSHED - {stack_top} + {registers}(%rsp), %rax
    each_register save
    pop (%rax)
    mov FRAME_RIP(%rsp), %rcx
    mov %rcx, {rip}(%rax)
    mov FRAME_RFLAGS(%rsp), %rcx
    mov %rcx, {rflags}(%rax)
    mov FRAME_RSP(%rsp), %rcx
    mov %rcx, {rsp}(%rax)
    pop %rax
    pop %rdx
    mov PUSHED - 24 - {stack_top} + {monitor_rsp}(%rsp), %rsp
leave_user:
    push $2                             # Nothing of ring 3's flags stays.
    popfq
    .irp register, r15, r14, r13, r12, rbp, rbx
    pop %\register
    .endr
    ret

abandon_entry:
    mov %rsp, %rax
    and $-4096, %rax
    mov {monitor_cr3}(%rax), %rcx
    mov %rcx, %cr3
    mov {monitor_rsp}(%rax), %rsp
    mov ${hv}, %eax
    xor %edx, %edx
    jmp leave_user

monitor_trap:
    cmpq ${hv}, (%rsp)
    jne 1f
    cmpq $entry_window, FRAME_RIP(%rsp)
    jb resume
    cmpq $entry_window_end, FRAME_RIP(%rsp)
    jb abandon_entry
    jmp resume
    # Ring 3 can defer a #DB into the first instruction of a handler, with MOV SS.
1:  cmpq $1, (%rsp)
    je resume
    cmpq ${vc}, (%rsp)
    jne fatal
    cmpq ${not_validated}, 8(%rsp)
    jne fatal
    # An instruction with a fixup expects R11 to change. Anywhere else, this is the end.
    mov $fixups_start - 16, %r11
2:  add $16, %r11
    cmp $fixups_end, %r11
    jae fatal
    push %rax
    mov 8 + FRAME_RIP(%rsp), %rax
    cmp (%r11), %rax
    jb 3f
    cmp 8(%r11), %rax
    jb 4f
3:  pop %rax
    jmp 2b
4:  mov 8(%r11), %rax
    mov %rax, 8 + FRAME_RIP(%rsp)
    pop %rax
    mov $1, %r11d
resume:
    add $16, %rsp
    iretq
fatal:
    mov (%rsp), %rdi
    mov 8(%rsp), %rsi
    mov FRAME_RIP(%rsp), %rdx
    and $-16, %rsp
    cld
    call {fatal}
.text
