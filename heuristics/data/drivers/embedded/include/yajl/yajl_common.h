/* YAJL's build would copy its public headers to this directory. */
#include "api/yajl_common.h"
