// How many threads a row gets, and so which kernel.
#pragma once

#include "cluster.h"
#include "numbers.h"

namespace gpu {

// What the current device, with the code that it was given, can do.
struct Card {
  int most_blocks, most_cluster;
  bool has_half_arithmetic;
};

// A kernel of tier t keeps kFewestValues << t in each thread's registers.
constexpr int kTiers = 3, kFewestValues = 8;

struct Threads {
  int tier;         // kTiers for two passes.
  unsigned blocks;  // In a cluster.
  dim3 block;
};

// `tiers` is how many of them have a kernel.
inline Threads threads_for(const Card& card, Index width, int tiers) {
  using kernels::ceil_div;
  int tier = 0;  // As long as one warp can take a row, no warp waits for another.
  while (tier + 1 < tiers && width > kWarp * (kFewestValues << tier)) ++tier;
  const Index threads = ceil_div(width, kFewestValues << tier);
  if (threads <= kWarp) {
    unsigned lanes = tier ? kWarp : 1;
    while (lanes < threads) lanes *= 2;
    return {tier, 1, dim3(lanes, 128 / lanes)};
  }
  // Two blocks of half the limit share a multiprocessor, and one loads while the other computes.
  const Index wanted = threads <= kMostThreads ? 1 : ceil_div(threads, kMostThreads / 2);
  const auto blocks = unsigned(std::min<Index>(wanted, card.most_cluster));
  if (threads > blocks * kMostThreads) return {kTiers, blocks, dim3(kMostThreads)};
  return {tier, blocks, dim3(unsigned(kernels::round_up(ceil_div(threads, blocks), kWarp)))};
}

}  // namespace gpu
