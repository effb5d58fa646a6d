/* Start-up code and newlib's system interface, on Linux system calls, so that a Cortex-M image runs under qemu-arm.
 * libnosys supplies the other system calls, which fail. All symbols are weak, so a program may define its own. */
#include <errno.h>
#include <fcntl.h>
#include <stddef.h>
#include <stdlib.h>

#define WEAK __attribute__((weak))

enum { SYS_EXIT = 1, SYS_READ = 3, SYS_WRITE = 4, SYS_OPEN = 5, SYS_CLOSE = 6, SYS_LSEEK = 19 };
enum { LINUX_O_CREAT = 0x40, LINUX_O_EXCL = 0x80, LINUX_O_TRUNC = 0x200, LINUX_O_APPEND = 0x400 };
enum { HEAP_BYTES = 256 << 20 };

int main(int argc, char **argv);
void __libc_init_array(void);
void __libc_fini_array(void);

/* Thumb-1 cannot bind r7, the system call number, to a variable. */
__attribute__((naked, noipa)) static long trap(long first, long second, long third, long number) {
    __asm__("push {r7, lr}; mov r7, r3; svc 0; pop {r7, pc}");
}

static long call_linux(long number, long first, long second, long third) {
    long result = trap(first, second, third, number);
    if (result >= 0) return result;
    errno = -result; /* Linux and newlib agree on the numbers up to ERANGE. */
    return -1;
}

WEAK int _read(int file, void *data, size_t size) { return call_linux(SYS_READ, file, (long)data, size); }
WEAK int _write(int file, const void *data, size_t size) { return call_linux(SYS_WRITE, file, (long)data, size); }
WEAK int _lseek(int file, int offset, int whence) { return call_linux(SYS_LSEEK, file, offset, whence); }
WEAK int _close(int file) { return call_linux(SYS_CLOSE, file, 0, 0); }

WEAK int _open(const char *path, int flags, int mode) {
    int linux_flags = (flags & O_ACCMODE) | (flags & O_CREAT ? LINUX_O_CREAT : 0) |
                      (flags & O_EXCL ? LINUX_O_EXCL : 0) | (flags & O_TRUNC ? LINUX_O_TRUNC : 0) |
                      (flags & O_APPEND ? LINUX_O_APPEND : 0);
    return call_linux(SYS_OPEN, (long)path, linux_flags, mode);
}

WEAK void _exit(int status) {
    for (;;) trap(status, 0, 0, SYS_EXIT);
}

/* The heap is page-aligned, so that malloc takes the same paths whatever the size of the code. */
WEAK void *_sbrk(ptrdiff_t increment) {
    static _Alignas(4096) char heap[HEAP_BYTES];
    static ptrdiff_t used_bytes;
    if (increment > HEAP_BYTES - used_bytes) {
        errno = ENOMEM;
        return (void *)-1;
    }
    used_bytes += increment;
    return heap + used_bytes - increment;
}

WEAK void _init(void) {}
WEAK void _fini(void) {}

/* `arguments` is the stack that Linux provides: argc, and then argv. */
__attribute__((used)) static void run_main(long *arguments) {
    atexit(__libc_fini_array);
    __libc_init_array();
    exit(main(arguments[0], (char **)(arguments + 1)));
}

/* Aligns the stack to a page, so that the size of the environment does not change the alignment of any variable. */
WEAK __attribute__((naked)) void _start(void) {
    __asm__(".syntax unified; mov r0, sp; lsrs r1, r0, #12; lsls r1, r1, #12; mov sp, r1; bl run_main");
}

/* What C++ needs without its standard library, exceptions or RTTI. */
WEAK void *__dso_handle;
WEAK void __cxa_pure_virtual(void) { abort(); }
WEAK int __cxa_guard_acquire(int *guard) { return !(*guard & 1); }
WEAK void __cxa_guard_release(int *guard) { *guard = 1; }

static void *allocate(size_t size) { return malloc(size) ?: (abort(), NULL); }
static void deallocate(void *pointer) { free(pointer); }

/* operator new and operator delete: for an object and for an array, and delete also with a size. */
WEAK __typeof__(allocate) _Znwj __attribute__((alias("allocate"))), _Znaj __attribute__((alias("allocate")));
WEAK __typeof__(deallocate) _ZdlPv __attribute__((alias("deallocate"))), _ZdaPv __attribute__((alias("deallocate"))),
    _ZdlPvj __attribute__((alias("deallocate"))), _ZdaPvj __attribute__((alias("deallocate")));
