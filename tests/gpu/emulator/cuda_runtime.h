// Stands in for CUDA's runtime, so that a C++ compiler builds the kernels' own source for the CPU.
#pragma once

#include <math.h>

#include <cstddef>
#include <cstring>

#define CUDART_VERSION 13000
#define __device__
#define __global__
#define __launch_bounds__(threads)
#define __shared__ inline  // block.cpp puts the running block's values there.
#define __expf expf

struct dim3 {
  dim3(unsigned x = 1, unsigned y = 1) : x(x), y(y) {}
  unsigned x, y;
};
struct alignas(16) uint4 {
  unsigned x, y, z, w;
};
extern dim3 threadIdx, blockIdx, blockDim;

void __syncthreads();
float __shfl_xor_sync(unsigned lanes, float value, int bits, int width);
dim3 __clusterIdx();
unsigned __clusterSizeInBlocks();
unsigned __clusterRelativeBlockRank();
void* __cluster_map_shared_rank(const void* address, unsigned rank);
void __cluster_barrier_arrive();
void __cluster_barrier_wait();
inline void __stwb(uint4* to, uint4 value) { *to = value; }
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }

using cudaError_t = const char*;
using cudaStream_t = struct Stream*;
constexpr cudaError_t cudaSuccess = nullptr;
enum cudaDeviceAttr { cudaDevAttrMaxGridDimX };
struct cudaFuncAttributes {
  int ptxVersion;
};
enum cudaLaunchAttributeID { cudaLaunchAttributeClusterDimension };
struct cudaLaunchAttribute {
  cudaLaunchAttributeID id;
  struct {
    struct {
      unsigned x, y, z;
    } clusterDim;
  } val;
};
struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  std::size_t dynamicSmemBytes;
  cudaStream_t stream;
  cudaLaunchAttribute* attrs;
  unsigned numAttrs;
};

inline const char* cudaGetErrorString(cudaError_t error) { return error; }
inline cudaError_t cudaGetLastError() { return cudaSuccess; }
cudaError_t cudaGetDevice(int* device);
cudaError_t cudaSetDevice(int device);
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr, int device);
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* kernel);
cudaError_t cudaStreamSynchronize(cudaStream_t);
cudaError_t cudaOccupancyMaxPotentialClusterSize(int* blocks, const void* kernel,
                                                 const cudaLaunchConfig_t*);
cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t*, const void* kernel, void** arguments);
