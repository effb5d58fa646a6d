void one(volatile unsigned *), two(volatile unsigned *);
void note(unsigned x) {}
static unsigned p[16];
void _start(void) { one(p); two(p);
#ifdef __arm__
 __asm__ volatile("movs r0, #0; movs r7, #1; svc 0");
#else
 __asm__ volatile("mov x0, #0; mov x8, #93; svc 0");
#endif
}
