/* H3's build fills in three version macros, which nothing here expands. */
#include "h3api.h.in"
