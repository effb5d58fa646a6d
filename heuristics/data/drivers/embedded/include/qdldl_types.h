/* QDLDL's build would generate this header. It selects single precision and 32-bit indices. */
#include <limits.h>
typedef int QDLDL_int;
typedef float QDLDL_float;
typedef unsigned char QDLDL_bool;
#define QDLDL_INT_MAX INT_MAX
#define SuiteSparse_long int
#define SuiteSparse_long_max INT_MAX
#define SuiteSparse_long_id "%d"
