// Enough of CUDA C++ to run the kernels on the host.
//
// Each thread of a block is a coroutine. A warp runs on alone until it meets a barrier, and the
// warps take turns in alternating order, so that a missing barrier gives a wrong result.

#pragma once
#include <math.h>
#include <string.h>

#include <functional>

#define __global__
#define __device__
#define __forceinline__ inline
#define __shared__ static

struct Index {
    unsigned x;
};
extern Index threadIdx, blockIdx, gridDim;

void __syncthreads();
double __shfl_xor_sync(unsigned mask, double value, int distance);

inline float __uint_as_float(unsigned bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

// A kernel with its arguments.
typedef std::function<void()> Thread;

// Runs `kernel(argument)` in every thread of `blocks` blocks of 256.
void run_grid(void (*kernel)(const void*), const void* argument, unsigned blocks);
