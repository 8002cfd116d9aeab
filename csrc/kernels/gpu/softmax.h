// out = softmax(x * scale + mask) along the last axis: the code that runs on the device.
//
// A row has blockDim.x threads in each block of a cluster. Where that is a warp or less, it is a
// power of two, the cluster is one block, and the block takes blockDim.y rows.
#pragma once

#include "cluster.h"
#include "geometry.h"
#include "row.h"

namespace gpu {

// Of some logits: the largest, and the sum of exp(logit - top).
struct alignas(8) Weight {
  float top, sum;

  // What may be taken from each logit: -inf less -inf would be NaN.
  __device__ float base() const { return top == -INFINITY ? 0 : top; }
};

// Each of a row's lanes in a warp gets the result.
template <class Join>
__device__ float across_lanes(float value, Join join) {
#pragma unroll
  for (unsigned bits = kWarp / 2; bits > 0; bits /= 2) {
    if (bits < blockDim.x) value = join(value, from_lane_xor(value, int(bits)));
  }
  return value;
}

__device__ inline float max_across_lanes(float value) {
  return across_lanes(value, [](float a, float b) { return fmaxf(a, b); });
}

__device__ inline float sum_across_lanes(float value) {
  return across_lanes(value, [](float a, float b) { return a + b; });
}

// Written once in a kernel, so no warp can overwrite what a slower one has yet to read.
__shared__ Weight of_warp[cluster::kMostBlocks * kMostThreads / kWarp];

__device__ inline void start_block() {
  if (cluster::blocks() > 1) cluster::arrive_empty_handed();
}

// From each warp's weight to the row's. The kernel must have called start_block.
__device__ inline Weight across_warps(Weight own) {
  if (blockDim.x <= kWarp) return own;
  const unsigned lane = threadIdx.x % kWarp, warps = blockDim.x / kWarp, blocks = cluster::blocks();
  Weight& slot = of_warp[cluster::rank() * warps + threadIdx.x / kWarp];
  if (blocks == 1) {
    if (lane == 0) slot = own;
    __syncthreads();
  } else {
    cluster::wait();  // A block has no shared memory until it starts.
    if (lane < blocks) cluster::in_block(lane, slot) = own;
    cluster::arrive();
    cluster::wait();
  }
  float top = -INFINITY, sum = 0;
#pragma unroll 1
  for (unsigned i = lane; i < blocks * warps; i += kWarp) top = fmaxf(top, of_warp[i].top);
  top = max_across_lanes(top);
#pragma unroll 1
  for (unsigned i = lane; i < blocks * warps; i += kWarp) {
    sum += of_warp[i].sum * exp_of(of_warp[i].top - top);
  }
  return {top, sum_across_lanes(sum)};
}

// This thread's places at the start of a row. Each warp takes one stretch of it.
template <class T, int kValues, Access kAccess>
__device__ Places<T, kValues, kAccess> first_places(const Softmax& job) {
  // Only the narrowest kernel shares a warp between rows. A constant makes the others' loads
  // cheaper.
  const unsigned lanes = kValues == kFewestValues && blockDim.x < kWarp ? blockDim.x : kWarp;
  const unsigned thread = cluster::rank() * blockDim.x + threadIdx.x, lane = thread % kWarp;
  const Index row = job.first_row + Index{cluster::index()} * blockDim.y + threadIdx.y;
  constexpr int kPack = Places<T, kValues, kAccess>::kPack;
  Places<T, kValues, kAccess> places(job, row, int(lanes) * kPack);
  places.advance((thread - lane) * kValues + lane * kPack);
  return places;
}

// The values that one thread holds in its registers.
template <class Pair, int kValues>
class Share {
 public:
  template <class Places>
  __device__ explicit Share(const Places& places) {
    float logits[kValues];
    places.load(logits);
#pragma unroll
    for (int i = 0; i < kValues; i += 2) pairs_[i / 2] = Pair::of(logits[i], logits[i + 1]);
  }

  __device__ float top() const {
    Pair tops = pairs_[0];
#pragma unroll
    for (int i = 1; i < kValues / 2; ++i) tops = tops.max(pairs_[i]);
    return fmaxf(tops.low(), tops.high());
  }

  // Gives the sum, which is always float32: in float16, ones would stop counting at 2,048.
  __device__ float exponentiate(float base) {
    float sum = 0;
#pragma unroll
    for (Pair& pair : pairs_) {
      pair = pair.exp_minus(base);
      sum += pair.low() + pair.high();
    }
    return sum;
  }

  template <class Places>
  __device__ void store(const Places& places, float factor) const {
    float results[kValues];
#pragma unroll
    for (int i = 0; i < kValues; i += 2) {
      results[i] = pairs_[i / 2].low() * factor;
      results[i + 1] = pairs_[i / 2].high() * factor;
    }
    places.store(results);
  }

 private:
  Pair pairs_[kValues / 2];
};

// Reads each row once. Each warp works from its own maximum, so the warps meet only once.
template <class T, class Pair, int kValues, Access kAccess>
__global__ void __launch_bounds__(kMostThreads) softmax_in_registers(const Softmax job) {
  start_block();
  const auto places = first_places<T, kValues, kAccess>(job);
  Share<Pair, kValues> share(places);
  Weight own{max_across_lanes(share.top()), 0};
  own.sum = sum_across_lanes(share.exponentiate(own.base()));
  const Weight all = across_warps(own);
  share.store(places, exp_of(own.top - all.top) / all.sum);
}

// For rows of any length: reads once for the maximum and the sum together, and again to write.
template <class T, int kValues, Access kAccess>
__global__ void __launch_bounds__(kMostThreads) softmax_in_two_passes(const Softmax job) {
  start_block();
  auto places = first_places<T, kValues, kAccess>(job);
  const int stretch = int(cluster::blocks() * blockDim.x) * kValues;

  Weight own{-INFINITY, 0};
  Index done = 0;
  for (; done < job.width; done += stretch, places.advance(stretch)) {
    Share<FloatPair, kValues> share(places);
    const float before = own.top;
    own.top = fmaxf(before, share.top());
    own.sum = own.sum * exp_of(before - own.base()) + share.exponentiate(own.base());
  }
  Weight warp{max_across_lanes(own.top), 0};
  warp.sum = sum_across_lanes(own.sum * exp_of(own.top - warp.base()));
  const Weight all = across_warps(warp);

  for (; done > 0; done -= stretch) {  // Backwards, as the row's end is likeliest to be cached.
    places.advance(-stretch);
    Share<FloatPair, kValues> share(places);
    share.exponentiate(all.top);
    share.store(places, 1 / all.sum);
  }
}

}  // namespace gpu
