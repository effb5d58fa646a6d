/* Two functions to merge, and a region that three others repeat. */
void note(unsigned);
void stop(void);
#define SCAN(name, factor) unsigned name(const unsigned *values, unsigned count) { \
  unsigned total = 0; \
  for (unsigned i = 0; i < count; i++) { note(values[i]); total = total * factor + (values[i] ^ i); note(total); } \
  note(total >> 3); note(count); return total; }
SCAN(scan_31, 31) SCAN(scan_37, 37)
#define MIX(p) p[0] = p[1] * 77 + p[2]; p[3] ^= p[0] >> 5; p[4] += p[3] * p[5]; p[6] = (p[4] | 0x1234) - p[7]; p[8] *= p[6];
void first(volatile unsigned *p) { stop(); MIX(p) }
double second(volatile unsigned *p, double x) { x = x * x / (x + 2.5); note(x); MIX(p) return x / 3; }
long third(volatile unsigned *p, long *q) { while (*q) q = (long *)*q; MIX(p) return q[1] / q[2] + q[3] % q[4]; }
