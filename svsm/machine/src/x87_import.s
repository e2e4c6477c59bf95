# The x87 state and MXCSR, from a VMSA's layout at RSI to XSAVE's at RDI. `snp::vectors` has both.
movq xmm0, [rsi + 12]                   # FTW, FSW, FCW and FOP
pshuflw xmm0, xmm0, 0xC6                # FCW, FSW, FTW and FOP
movq [rdi], xmm0
mov rax, [rsi + 24]                     # FIP
mov [rdi + 8], rax
mov rax, [rsi]                          # FDP
mov [rdi + 16], rax
movzx eax, word ptr [rsi + 8]           # MXCSR
mov [rdi + 24], eax
.irp n, 0, 2, 4, 6                      # The significands, two at a time
    movups xmm0, [rsi + 32 + 8 * \n]
    movlps [rdi + 32 + 16 * \n], xmm0
    movhps [rdi + 48 + 16 * \n], xmm0
.endr
movups xmm0, [rsi + 96]                 # The exponents
.irp n, 0, 1, 2, 3, 4, 5, 6, 7
    pextrw [rdi + 40 + 16 * \n], xmm0, \n
.endr
