// What differs between CUDA and HIP.
#pragma once

#include <manyarch/half.h>

#include <algorithm>
#include <cstring>

#ifdef __HIP__
#include <hip/hip_runtime.h>
#define GPU(name) hip##name
#define GPU_MOST_BLOCKS hipDeviceAttributeMaxGridDimX
#else
#include <cuda_runtime.h>
#define GPU(name) cuda##name
#define GPU_MOST_BLOCKS cudaDevAttrMaxGridDimX
#endif

// NVIDIA's half-precision instructions begin with sm_53.
#define GPU_FIRST_HALF_ARCH 53
#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= GPU_FIRST_HALF_ARCH * 10
#define GPU_HAS_HALF_ARITHMETIC
#endif

namespace gpu {

// AMD's wavefronts of 64 are treated as two warps.
constexpr int kWarp = 32;
constexpr int kMostThreads = 1024;

// A result under 1.2e-38 becomes 0, which saves three instructions of five.
__device__ inline float exp_of(float x) {
#ifdef __CUDA_ARCH__
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(x * 1.44269504f));
  return x;
#else
  return __expf(x);
#endif
}

__device__ inline float from_lane_xor(float value, int bits) {
#ifdef __HIP__
  return __shfl_xor(value, bits, kWarp);
#else
  return __shfl_xor_sync(0xFFFFFFFFu, value, bits, kWarp);
#endif
}

// nvcc splits an assignment into single values where a branch beside it stores them singly.
__device__ inline void store_16_bytes(void* to, const void* from) {
  uint4 bytes;
  memcpy(&bytes, from, sizeof bytes);
#ifdef __HIP__
  *static_cast<uint4*>(to) = bytes;
#else
  __stwb(static_cast<uint4*>(to), bytes);
#endif
}

// Whether the code that this device was given has half-precision instructions.
inline bool has_half_arithmetic([[maybe_unused]] const GPU(FuncAttributes) & code) {
#ifdef __HIP__
  return true;
#else
  return code.ptxVersion >= GPU_FIRST_HALF_ARCH;
#endif
}

}  // namespace gpu
