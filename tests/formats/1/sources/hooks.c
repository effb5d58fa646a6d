/* Optional hooks: AAELF32/64 turn a BL to an undefined weak symbol into a no-op. */
extern void uart_hook(void) __attribute__((weak));
extern void spi_hook(void) __attribute__((weak));
extern void i2c_hook(void) __attribute__((weak));
struct dev { volatile unsigned cr, sr, dr, brr; unsigned count, sum; };
void note(unsigned);
#define INIT(name) void name##_init(struct dev *d, unsigned baud) { \
  d->cr = 0; d->brr = baud * 17 + 3; note(d->sr); name##_hook(); d->cr |= 0x2001; note(d->dr); \
  for (unsigned i = 0; i < baud; i++) { d->sum += d->dr ^ i; note(d->sum); } d->count++; note(d->count); }
INIT(uart) INIT(spi) INIT(i2c)
static int mix(const int *p) { note(p[0]); note(p[1]); return p[0] + p[1]; }
int mix_twice(int a, int b) { int x[2] = {a, b}, y[2] = {b, a}; return mix(x) ^ mix(y); }
