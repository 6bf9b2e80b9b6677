# Unwind information that MinGW and Wine's DLLs seldom have. None of this code is run.

# A caller whose frame is found through one register, and so shows what that was restored to.
.irp register, rbx, rbp, rsi, rdi, r12, r13, r14, r15
.seh_proc caller_\register
caller_\register:
    mov \register, rsp
    .seh_setframe \register, 0
    .seh_endprologue
    call rax
.globl after_call_\register
after_call_\register:
    nop
    ud2
.seh_endproc
.endr

.globl shapes_begin, shapes_end
shapes_begin:

# Registers saved by moves, near and far, in a frame too large for a 16-bit size.
.seh_proc far_saves
far_saves:
    push r15
    .seh_pushreg r15
    sub rsp, 0x90020
    .seh_stackalloc 0x90020
    mov [rsp + 0x90000], rbx
    .seh_savereg rbx, 0x90000
    mov [rsp + 0x30], rsi
    .seh_savereg rsi, 0x30
    movaps [rsp + 0x40], xmm6
    .seh_savexmm xmm6, 0x40
    .seh_endprologue
    call rax
    mov rsi, [rsp + 0x30]
    mov rbx, [rsp + 0x90000]
    add rsp, 0x90020
    pop r15
    rep ret
.seh_endproc

# A biased frame pointer, a save that is relative to it, and two epilogues.
.seh_proc biased_frame
biased_frame:
    push r13
    .seh_pushreg r13
    push rbp
    .seh_pushreg rbp
    sub rsp, 0x208
    .seh_stackalloc 0x208
    lea r13, [rsp + 0x80]
    .seh_setframe r13, 0x80
    mov [r13 + 0x10], rdi
    .seh_savereg rdi, 0x90
    .seh_endprologue
    sub rsp, rcx
    call rax
    test eax, eax
    jz 1f
    lea rsp, [r13 + 0x188]
    pop rbp
    pop r13
    ret
1:  mov rdi, [r13 + 0x10]
    lea rsp, [r13 + 0x188]
    pop rbp
    pop r13
    ret
.seh_endproc

# Two levels of chained entries, with an odd and an even count of slots. Assemblers cannot give
# such entries the ranges that compilers do, so the tables are spelled out.
chained_root:
    push rbx
    sub rsp, 0x40
    call rax
    nop
chained_middle:
    push r12
    nop
chained_inner:
    mov [rsp + 0x28], r14
    call rax
    mov r14, [rsp + 0x28]
    add rsp, 0x48
    pop rbx
    ret
shapes_end:

.section .xdata, "dr"
.balign 4
root_info:
    .byte 1, 5, 2, 0
    .byte 5, 0x72, 1, 0x30
middle_info:
    .byte 0x21, 2, 1, 0
    .byte 2, 0xc0, 0, 0
    .rva chained_root, chained_middle, root_info
inner_info:
    .byte 0x21, 5, 2, 0
    .byte 5, 0xe4, 5, 0
    .rva chained_middle, chained_inner, middle_info

.section .pdata, "dr"
    .rva chained_root, chained_middle, root_info
    .rva chained_middle, chained_inner, middle_info
    .rva chained_inner, shapes_end, inner_info
.text
