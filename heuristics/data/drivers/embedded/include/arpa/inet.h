/* What the BCH library needs from this header, which newlib lacks. The library's fls would clash with newlib's. */
#include <strings.h>
#define htobe32(value) __builtin_bswap32(value)
#define fls bch_fls
