# The x87 state and MXCSR, from XSAVE's layout at RSI to a VMSA's at RDI. `snp::vectors` has both.
pshuflw xmm0, [rsi], 0xC6               # FTW, FSW, FCW and FOP
movq [rdi + 12], xmm0
mov dword ptr [rdi + 20], 0             # The 64-bit form of XSAVE has no selectors.
mov rax, [rsi + 8]                      # FIP
mov [rdi + 24], rax
mov rax, [rsi + 16]                     # FDP
mov [rdi], rax
mov eax, [rsi + 24]                     # MXCSR
mov [rdi + 8], eax
.irp n, 0, 2, 4, 6                      # The significands, two at a time
    movlps xmm0, [rsi + 32 + 16 * \n]
    movhps xmm0, [rsi + 48 + 16 * \n]
    movups [rdi + 32 + 8 * \n], xmm0
.endr
.irp n, 0, 1, 2, 3, 4, 5, 6, 7          # The exponents
    pinsrw xmm0, [rsi + 40 + 16 * \n], \n
.endr
movups [rdi + 96], xmm0
