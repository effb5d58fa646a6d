// Runs a function one instruction at a time, and unwinds from each. It must be compiled without LTO.
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <unwind.h>

__thread long external_counter;

#ifdef __x86_64__
extern "C" char after_call[];
extern "C" void call_with_trap_flag(long (*function)(long));
static const int saved_registers[] = {3, 6, 12, 13, 14, 15};  // By DWARF number, which is also the value in each.
static long checked_count;

asm(".text\ncall_with_trap_flag: .cfi_startproc\n"
    ".irp name, rbx, rbp, r12, r13, r14, r15, rax\npush %\\name\n.cfi_adjust_cfa_offset 8\n.endr\n"
    "mov $3, %ebx; mov $6, %ebp; mov $12, %r12d; mov $13, %r13d; mov $14, %r14d; mov $15, %r15d\n"
    "mov %rdi, %rax; mov $7, %edi\n"
    "pushf; orl $256, (%rsp); popf\n"
    "call *%rax\nafter_call: nop\n"
    ".irp name, rax, r15, r14, r13, r12, rbp, rbx\npop %\\name\n.endr\nret\n.cfi_endproc");

static _Unwind_Reason_Code check_frame(_Unwind_Context *context, void *is_correct) {
    if (_Unwind_GetIP(context) != (_Unwind_Ptr)after_call) return _URC_NO_REASON;
    for (int number : saved_registers)
        if (_Unwind_GetGR(context, number) != (_Unwind_Word)number) return _URC_END_OF_STACK;
    *(bool *)is_correct = true;
    return _URC_END_OF_STACK;
}

static void handle_trap(int, siginfo_t *, void *state) {
    greg_t *registers = ((ucontext_t *)state)->uc_mcontext.gregs;
    if (registers[REG_RIP] == (greg_t)after_call) {
        registers[REG_EFL] &= ~256;
        return;
    }
    bool is_correct = false;
    _Unwind_Backtrace(check_frame, &is_correct);
    if (!is_correct) std::abort();
    checked_count++;
}

void trace(long (*function)(long)) {
    struct sigaction action = {};
    action.sa_sigaction = handle_trap;
    action.sa_flags = SA_SIGINFO;
    sigaction(SIGTRAP, &action, nullptr);
    call_with_trap_flag(function);
    if (checked_count < 1000) std::abort();
}
#else
void trace(long (*)(long)) {}
#endif
