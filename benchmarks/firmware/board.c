/* Start-up, the timer, and output through semihosting. */
#include "board.h"

#include <stdint.h>

enum { WRITE_TEXT = 0x04, EXIT = 0x18, FINISHED = 0x20026, FAILED = 0x20023 };
enum { CONTROL, RELOAD, TICK_ON_CPU_CLOCK = 7 };
#define SYSTICK ((volatile uint32_t *)0xE000E010)

extern char data_image[], data_start[], data_end[], bss_start[], end[], stack_top[];
int main(void);

static void ask_host(int operation, uintptr_t argument) {
    register int r0 __asm__("r0") = operation;
    register uintptr_t r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
}

void print(const char *text) { ask_host(WRITE_TEXT, (uintptr_t)text); }

void start_timer(void) {
    SYSTICK[RELOAD] = 2000;
    SYSTICK[CONTROL] = TICK_ON_CPU_CLOCK;
}

__attribute__((interrupt)) static void tick(void) {
    if (!on_tick()) SYSTICK[CONTROL] = 0;
}

static void fault(void) { ask_host(EXIT, FAILED); }

void reset(void) {
    __builtin_memcpy(data_start, data_image, (uintptr_t)data_end - (uintptr_t)data_start);
    __builtin_memset(bss_start, 0, (uintptr_t)end - (uintptr_t)bss_start);
    ask_host(EXIT, main() ? FAILED : FINISHED);
}

__attribute__((section(".vectors"), used)) static const void *const vectors[16] = {
    stack_top, reset, fault, fault, [15] = tick,
};
