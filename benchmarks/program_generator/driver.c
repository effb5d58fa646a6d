/* The fixed second file of every generated program: startup code, output, external callees and library functions.
   Compile it with -O2 -fno-pic -ffreestanding, and with -DHOSTED if the program links the C library. */
typedef unsigned u32;
typedef __UINTPTR_TYPE__ word;
typedef __SIZE_TYPE__ size_t;

void run_families(void), run_tail_loop(void);
extern u32 (*const states[4])(u32 *, u32);

static word call_kernel(word number, word first, word second, word third) {
#if defined __x86_64__
    __asm__ volatile("syscall" : "+a"(number) : "D"(first), "S"(second), "d"(third) : "rcx", "r11", "memory");
    return number;
#define WRITE 1
#define EXIT 60
#elif defined __aarch64__
    register word x0 __asm__("x0") = first, x1 __asm__("x1") = second, x2 __asm__("x2") = third;
    register word x8 __asm__("x8") = number;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x1), "r"(x2), "r"(x8) : "memory");
    return x0;
#define WRITE 64
#define EXIT 93
#else
    register word r0 __asm__("r0") = first, r1 __asm__("r1") = second, r2 __asm__("r2") = third;
    register word r3 __asm__("r3") = number;
    __asm__ volatile("mov ip, r7; mov r7, r3; svc 0; mov r7, ip" : "+r"(r0) : "r"(r1), "r"(r2), "r"(r3) : "ip", "memory");
    return r0;
#define WRITE 4
#define EXIT 1
#endif
}

static u32 checksum;

void record(u32 value) { checksum = (checksum ^ value ^ checksum >> 15) * 16777619u + 1; }

void record_text(const char *text) {
    while (*text) record(*text++);
}

/* Records the misalignment and the first element of `buffer`, and modifies that element. */
void record_buffer(u32 *buffer, u32 alignment) {
    record((word)buffer & (alignment - 1));
    record(buffer[0]++);
}

/* Prints `label` and the checksum on one line, and resets the checksum. */
void print_checksum(const char *label) {
    char line[64], *end = line;
    while (*label) *end++ = *label++;
    *end++ = ' ';
    for (int shift = 28; shift >= 0; shift -= 4) *end++ = "0123456789abcdef"[checksum >> shift & 15];
    *end++ = '\n';
    call_kernel(WRITE, 1, (word)line, end - line);
    checksum = 0;
}

u32 external_0(u32 a, u32 b) { return record(a), a * 3 + b; }
u32 external_1(u32 a, u32 b) { return record(b), a ^ b >> 1; }

/* Like a routine in assembly, these have no landing pad, so under BTI only a direct call reaches them. */
#ifdef __aarch64__
#pragma clang attribute push(__attribute__((target("branch-protection=none"))), apply_to = function)
#endif
u32 external_2(u32 a, u32 b) { return a - b * 5; }
u32 external_3(u32 a, u32 b) { return (a | 9) * b; }
#ifdef __aarch64__
#pragma clang attribute pop
#endif

/* The strong definitions of functions that the generated file declares or defines as weak. */
u32 overridden(u32 a, u32 b) { return record(77), a + b; }
void defined_hook(void) { record(78); }

u32 dispatch(u32 *p, u32 count) { return count ? states[count & 3](p, count) : p[0]; }

int main(void) {
    run_families();
    print_checksum("end_of_families");
    run_tail_loop();
    return 0;
}

#ifndef HOSTED
#define WEAK __attribute__((weak))

static void *fill_bytes(void *target, int value, size_t size) {
    for (size_t i = 0; i < size; i++) ((char *)target)[i] = value;
    return target;
}

static void *move_bytes(void *target, const void *source, size_t size) {
    for (size_t i = 0; i < size; i++) {
        size_t index = (word)target < (word)source ? i : size - 1 - i;
        ((char *)target)[index] = ((const char *)source)[index];
    }
    return target;
}

/* The memory is not zeroed, so that a `calloc` which omits its `memset` changes the output. */
void *malloc(size_t size) {
    static _Alignas(16) char heap[4096];
    static size_t offset;
    return fill_bytes(heap + (offset += 128) % sizeof heap, 0x5a, size);
}

WEAK void *memset(void *target, int value, size_t size) { return fill_bytes(target, value, size); }
WEAK void *memcpy(void *target, const void *source, size_t size) { return move_bytes(target, source, size); }
WEAK void *memmove(void *target, const void *source, size_t size) { return move_bytes(target, source, size); }
WEAK void *calloc(size_t count, size_t size) { return fill_bytes(malloc(count * size), 0, count * size); }

WEAK size_t strlen(const char *text) {
    size_t length = 0;
    while (text[length]) length++;
    return length;
}

word __stack_chk_guard = 0x5eed;
void __stack_chk_fail(void) { call_kernel(EXIT, 99, 0, 0); }

_Alignas(256) char thread_area[2048];
static char *thread_block;

#ifdef __arm__
#define DEFINE_AEABI(suffix) \
    void __aeabi_memcpy##suffix(void *target, const void *source, size_t size) { memcpy(target, source, size); } \
    void __aeabi_memmove##suffix(void *target, const void *source, size_t size) { memmove(target, source, size); } \
    void __aeabi_memset##suffix(void *target, size_t size, int value) { memset(target, value, size); } \
    void __aeabi_memclr##suffix(void *target, size_t size) { memset(target, 0, size); }
DEFINE_AEABI() DEFINE_AEABI(4) DEFINE_AEABI(8)

__attribute__((naked)) void __aeabi_read_tp(void) { __asm__("ldr r0, =thread_area + 1024; bx lr; .ltorg"); }
void *__tls_get_addr(word *module_and_offset) { return thread_block + module_and_offset[1]; }

/* Cortex-M0 has no atomic instructions. */
void store_atomically(u32 *target, u32 value) __asm__("__atomic_store_4");
void store_atomically(u32 *target, u32 value) { *target = value; }
#endif

/* The fields of ELF's file header and program header that locate the image of thread-local storage. */
extern const struct {
    char identification[24];
    word entry, segments_offset, sections_offset;
    u32 flags;
    unsigned short size, segment_size, segment_count;
} __ehdr_start;

struct segment {
    word type, offset, address, physical_address, file_size, memory_size;
#ifdef __arm__
    u32 flags;
#endif
    word alignment;
};

static void initialise_thread_storage(void) {
    enum { PT_TLS = 7 };
    char *pointer = thread_area + 1024;
    const struct segment *segment = (const void *)((word)&__ehdr_start + __ehdr_start.segments_offset);
    for (int i = 0; i < __ehdr_start.segment_count; i++, segment++) {
        if ((u32)segment->type != PT_TLS) continue;
#ifdef __x86_64__
        thread_block = pointer - __builtin_align_up(segment->memory_size, segment->alignment);
#else
        thread_block = pointer + __builtin_align_up(2 * sizeof(word), segment->alignment);
#endif
        move_bytes(thread_block, (void *)segment->address, segment->file_size);
    }
#if defined __x86_64__
    *(char **)pointer = pointer;
    call_kernel(158, 0x1002, (word)pointer, 0); /* arch_prctl(ARCH_SET_FS) */
#elif defined __aarch64__
    __asm__ volatile("msr tpidr_el0, %0" : : "r"(pointer));
#else
    call_kernel(0xf0005, (word)pointer, 0, 0); /* set_tls */
#endif
}

#ifdef __x86_64__
__attribute__((force_align_arg_pointer))
#endif
void _start(void) {
    initialise_thread_storage();
    call_kernel(EXIT, main(), 0, 0);
}
#endif
