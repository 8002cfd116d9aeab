// Clusters: from sm_90, blocks that run together and write to each other's shared memory.
// Elsewhere each block is a cluster of one.
#pragma once

#include "runtime.h"

#define GPU_FIRST_CLUSTER_ARCH 90
#if !defined(__HIP__) && CUDART_VERSION >= 11080
#define GPU_LAUNCHES_CLUSTERS
#endif

namespace gpu::cluster {

constexpr int kMostBlocks = 8;  // More is not portable.

#if defined(GPU_LAUNCHES_CLUSTERS) && \
    (!defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= GPU_FIRST_CLUSTER_ARCH * 10)
__device__ inline unsigned index() { return __clusterIdx().x; }
__device__ inline unsigned blocks() { return __clusterSizeInBlocks(); }
__device__ inline unsigned rank() { return __clusterRelativeBlockRank(); }
__device__ inline void arrive() { __cluster_barrier_arrive(); }
__device__ inline void wait() { __cluster_barrier_wait(); }
// Arrives with nothing written for the others to see, which spares a fence.
__device__ inline void arrive_empty_handed() {
#if defined(__CUDA_ARCH__) && CUDART_VERSION >= 12000
  asm volatile("barrier.cluster.arrive.relaxed;");
#else
  arrive();
#endif
}
template <class T>
__device__ T& in_block(unsigned rank, T& shared) {
  return *static_cast<T*>(__cluster_map_shared_rank(&shared, rank));
}
#else
__device__ inline unsigned index() { return blockIdx.x; }
__device__ inline unsigned blocks() { return 1; }
__device__ inline unsigned rank() { return 0; }
__device__ inline void arrive() {}
__device__ inline void wait() {}
__device__ inline void arrive_empty_handed() {}
template <class T>
__device__ T& in_block(unsigned, T& shared) {
  return shared;
}
#endif

#ifdef GPU_LAUNCHES_CLUSTERS
// The largest cluster of this kernel that the current device runs. A slice of a card has less room.
inline int most_blocks(const void* kernel, const cudaFuncAttributes& code) {
  if (code.ptxVersion < GPU_FIRST_CLUSTER_ARCH) return 1;
  cudaLaunchConfig_t config{};
  config.gridDim = kMostBlocks;
  config.blockDim = kMostThreads;
  int blocks = 1;
  if (cudaOccupancyMaxPotentialClusterSize(&blocks, kernel, &config)) {
    static_cast<void>(cudaGetLastError());
  }
  return std::clamp(blocks, 1, kMostBlocks);
}

inline cudaError_t launch(const void* kernel, unsigned clusters, unsigned blocks, dim3 threads,
                          void** arguments, cudaStream_t stream) {
  cudaLaunchAttribute size{};
  size.id = cudaLaunchAttributeClusterDimension;
  size.val.clusterDim = {blocks, 1, 1};
  const cudaLaunchConfig_t config{clusters * blocks, threads, 0, stream, &size, blocks > 1};
  return cudaLaunchKernelExC(&config, kernel, arguments);
}
#else
inline int most_blocks(const void*, const GPU(FuncAttributes) &) { return 1; }

inline GPU(Error_t) launch(const void* kernel, unsigned clusters, unsigned, dim3 threads,
                           void** arguments, GPU(Stream_t) stream) {
  return GPU(LaunchKernel)(kernel, clusters, threads, arguments, 0, stream);
}
#endif

}  // namespace gpu::cluster
