/* After inlining, the machine outliner ends a function with `b hook`. Linkers make that a no-op, so it falls through. */
void hook(void) __attribute__((weak));
void note(unsigned);
static void step(volatile unsigned *p, int which) {
    p[0] = 11; p[1] = 222; p[2] = 3333; hook();
    if (which) { note(p[3]); note(p[4]); note(p[5]); } else { p[6] = p[7] * p[8]; note(1); note(p[9]); }
}
void one(volatile unsigned *p) { step(p, 0); p[10] = 1; }
void two(volatile unsigned *p) { step(p, 1); p[11] = 2; }
