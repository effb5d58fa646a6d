// Small GPU kernels with data-dependent branches, for 07-speculation.ipynb. They need no CUDA headers.

#define KERNEL __attribute__((nvptx_kernel)) void

static int thread(void) {
    return __nvvm_read_ptx_sreg_ctaid_x() * __nvvm_read_ptx_sreg_ntid_x() + __nvvm_read_ptx_sreg_tid_x();
}

// One guard around all of the work.
KERNEL saxpy(int n, float a, const float *x, float *y) {
    int i = thread();
    if (i < n) y[i] += a * x[i];
}

// A branch that holds only arithmetic.
KERNEL soft_clip(float limit, float *x) {
    int i = thread();
    float value = x[i];
    if (value > limit) {
        float excess = value - limit;
        value = limit + excess * (1 - excess * (0.5f - excess * 0.125f));
    }
    x[i] = value;
}

// Guarded loads whose addresses have much in common.
KERNEL stencil(int width, int height, const float *in, float *out) {
    int x = thread(), y = __nvvm_read_ptx_sreg_ctaid_y();
    float sum = 0;
    if (x > 0) sum += in[y * width + x - 1];
    if (x < width - 1) sum += in[y * width + x + 1];
    if (y > 0) sum += in[(y - 1) * width + x];
    if (y < height - 1) sum += in[(y + 1) * width + x];
    out[y * width + x] = sum;
}

// Guarded stores at multiples of one stride.
KERNEL scatter(long stride, const int *masks, float *out) {
    long i = thread();
    int mask = masks[i];
    if (mask & 1) out[i * stride] = 1;
    if (mask & 2) out[(i + 1) * stride] = 2;
    if (mask & 4) out[(i + 2) * stride] = 3;
    if (mask & 8) out[(i + 3) * stride] = 4;
}

// A branch inside a loop.
KERNEL scramble(int rounds, unsigned *keys) {
    int i = thread();
    unsigned key = keys[i];
#pragma nounroll
    for (int round = 0; round < rounds; round++) {
        if (key & 1) key = ((key ^ key >> 7) * 0x9e3779b1u + round) ^ key << 3;
        key >>= 1;
    }
    keys[i] = key;
}
