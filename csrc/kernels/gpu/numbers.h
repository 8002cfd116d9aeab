// The types that arrays hold, and the two kinds of arithmetic, which work on pairs of values.
#pragma once

#include <cmath>
#include <cstdint>

#include "runtime.h"
#include "types.h"

namespace gpu {

using kernels::Index;
using kernels::Type;

struct Half {
  std::uint16_t bits;
};
struct BFloat {
  std::uint16_t bits;
};

__device__ inline float to_float(float x) { return x; }
__device__ inline float to_float(double x) { return static_cast<float>(x); }
__device__ inline float to_float(Half x) { return __half2float(__ushort_as_half(x.bits)); }
__device__ inline float to_float(BFloat x) { return __uint_as_float(std::uint32_t{x.bits} << 16); }

// These round to nearest, ties to even. A card converts two values faster than one.
__device__ inline void assign_two(float* to, float a, float b) { to[0] = a, to[1] = b; }

__device__ inline void assign_two(Half* to, float a, float b) {
  const __half2 both = __floats2half2_rn(a, b);
  memcpy(static_cast<void*>(to), &both, sizeof both);
}

__device__ inline void assign_two(BFloat* to, float a, float b) {
#if __CUDA_ARCH__ >= 800
  std::uint32_t both;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(both) : "f"(b), "f"(a));
  memcpy(to, &both, sizeof both);
#else
  for (int i = 0; i < 2; ++i) {
    const std::uint32_t bits = __float_as_uint(i ? b : a);
    const bool is_nan = (bits & 0x7FFFFFFFu) > 0x7F800000u;
    to[i].bits = std::uint16_t(is_nan ? 0x7FC0u : (bits + 0x7FFFu + (bits >> 16 & 1u)) >> 16);
  }
#endif
}

struct FloatPair {
  float a, b;

  __device__ static FloatPair of(float low, float high) { return {low, high}; }
  __device__ float low() const { return a; }
  __device__ float high() const { return b; }
  __device__ FloatPair max(FloatPair other) const { return {fmaxf(a, other.a), fmaxf(b, other.b)}; }
  __device__ FloatPair exp_minus(float top) const { return {exp_of(a - top), exp_of(b - top)}; }
};

#ifdef GPU_HAS_HALF_ARITHMETIC
struct HalfPair {
  __half2 both;

  __device__ static HalfPair of(float low, float high) { return {__floats2half2_rn(low, high)}; }
  __device__ float low() const { return __low2float(both); }
  __device__ float high() const { return __high2float(both); }
  __device__ HalfPair max(HalfPair other) const { return {__hmax2(both, other.both)}; }
  __device__ HalfPair exp_minus(float top) const {
    return {h2exp(__hsub2(both, of(top, top).both))};
  }
};
#else
// Never launched: the library refuses float16 arithmetic on such a target.
struct HalfPair : FloatPair {
  __device__ HalfPair() {}
  __device__ HalfPair(FloatPair pair) : FloatPair(pair) {}
};
#endif

}  // namespace gpu
