/* A little of everything that a flag can affect. It is also valid C++. */
enum mode { OFF, ON };
struct record { char tag; long double wide; enum mode mode; int low : 3; short high : 9; };
struct pair { int first, second; };
int common, zero = 0;
__thread int counter;
static const char text[] = __FILE__;
void use(const void *);
int (*callback)(int);

static int twice(int x) { return callback(x) + x * 2; }
struct pair split(long long x) { struct pair p = {(int)(x / 7), __builtin_popcountll(x)}; return p; }
float blend(float a, float b, double c) { return a != a ? 0 : a * b + c / 3.0 + __builtin_sqrtf(b) * 0.1; }
int increment(int *p) { return __atomic_add_fetch(p, 1, __ATOMIC_SEQ_CST) + counter++; }
void add(int *__restrict out, const int *in, int n) { for (int i = 0; i < n; i++) out[i] += in[i]; }

int dispatch(struct record *r, int x) {
    char buffer[40];
    struct record copy = *r;
    int i = 0;
again:
    buffer[i] = text[x];
    if (++i < 2) goto again;
    use(buffer), use(&copy);
    switch (x) {
    case 0: return twice(r->low);
    case 1: return r->tag + sizeof(L'x');
    case 2: return x + 1 > r->high;
    case 3: __builtin_trap();
    case 4: return twice(common + zero);
    }
    return callback(x);
}

#ifdef __cplusplus
struct Base { virtual int get(); virtual ~Base() { use(this); } };
template <class T> struct Box : Base { T value; int get() { return value; } };
int create() {
    static Base *base = new Box<int>;
    Box<int> local{};
    use(&local);
    return base->get();
}
#endif
