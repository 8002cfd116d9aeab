// Runs a cluster of thread blocks on one CPU thread, as coroutines. Each warp and each block runs
// as far ahead of the others as the barriers let it, and clusters take them forwards and backwards
// by turns, so a missing barrier gives a wrong answer every time.
#include <ucontext.h>

#include "softmax.h"

// What the tests set and read.
extern "C" {
struct {
  int archs[4] = {90, 52, 0, -1};  // Each device's. 0: it has no code. -1: there is no such device.
  int current_device = 0;
  int launches = 0, waits = 0, launched_on = -1;
  cudaStream_t stream = nullptr;
} emulator;
}

dim3 threadIdx, blockIdx, blockDim;

namespace {

using gpu::kMostThreads, gpu::kWarp, gpu::of_warp;
constexpr unsigned kMostCluster = 8, kStackBytes = 32 << 10;
constexpr unsigned kMostBlocks = 9;  // So that few rows need several launches.

enum State { kAtShuffle, kAtBarrier, kAtClusterBarrier, kDone };
struct Thread {
  ucontext_t context;
  State state;
  float offered, received;
  int lane_bits, arrivals, waits;
  char stack[kStackBytes];
};

struct Block {
  Thread threads[kMostThreads];
  char shared[sizeof of_warp];  // While another block runs.
};

Block blocks[kMostCluster];
unsigned cluster_size, cluster_index, rank, warps;
Thread* running;
ucontext_t scheduler;
void (*kernel)(gpu::Softmax);
const gpu::Softmax* argument;

void pause_at(State state) {
  running->state = state;
  swapcontext(&running->context, &scheduler);
}

unsigned in_turn(unsigned index, unsigned count) {
  return cluster_index % 2 ? count - 1 - index : index;
}

// Until the warp ends or comes to a barrier.
State run_warp(unsigned warp) {
  Thread* lanes = &blocks[rank].threads[warp * kWarp];
  for (;;) {
    for (unsigned lane = 0; lane < kWarp; ++lane) {
      const unsigned index = warp * kWarp + lane;
      threadIdx = dim3(index % blockDim.x, index / blockDim.x);
      running = &lanes[lane];
      swapcontext(&scheduler, &running->context);
      if (running->state != lanes[0].state)
        throw "a warp's lanes diverged at a shuffle or a barrier";
    }
    if (lanes[0].state != kAtShuffle) return lanes[0].state;
    for (int lane = 0; lane < kWarp; ++lane) {
      lanes[lane].received = lanes[lane ^ lanes[lane].lane_bits].offered;
    }
  }
}

// Runs each part until all stop at the same place, and again while that is their own `barrier`.
template <class Run>
State run_together(unsigned count, State barrier, Run run) {
  for (;;) {
    const State state = run(in_turn(0, count));
    for (unsigned i = 1; i < count; ++i) {
      if (run(in_turn(i, count)) != state) throw "threads ended while others were at a barrier";
    }
    if (state != barrier) return state;
  }
}

void start(Thread& thread) {
  thread.arrivals = thread.waits = 0;
  getcontext(&thread.context);
  thread.context.uc_stack.ss_sp = thread.stack;
  thread.context.uc_stack.ss_size = kStackBytes;
  makecontext(&thread.context, [] { kernel(*argument), pause_at(kDone); }, 0);
}

void run_cluster() {
  bool has_started[kMostCluster] = {};
  run_together(cluster_size, kAtClusterBarrier, [&](unsigned index) {
    Block& block = blocks[rank = index];
    if (!has_started[rank]) {
      has_started[rank] = true;
      memset(block.shared, 0xFF, sizeof of_warp);  // NaN, over whatever came too early.
      for (unsigned i = 0; i < warps * kWarp; ++i) start(block.threads[i]);
    }
    blockIdx = dim3(cluster_index * cluster_size + rank, 0);
    memcpy(of_warp, block.shared, sizeof of_warp);
    const State state = run_together(warps, kAtBarrier, run_warp);
    memcpy(block.shared, of_warp, sizeof of_warp);
    return state;
  });
}

unsigned most_cluster() { return emulator.archs[emulator.current_device] < 90 ? 1 : kMostCluster; }

}  // namespace

void __syncthreads() { pause_at(kAtBarrier); }

float __shfl_xor_sync(unsigned, float value, int bits, int) {
  running->offered = value;
  running->lane_bits = bits;
  pause_at(kAtShuffle);
  return running->received;
}

dim3 __clusterIdx() { return cluster_index; }
unsigned __clusterSizeInBlocks() { return cluster_size; }
unsigned __clusterRelativeBlockRank() { return rank; }
void __cluster_barrier_arrive() { ++running->arrivals; }

void __cluster_barrier_wait() {
  if (++running->waits != running->arrivals) __builtin_trap();  // A card would hang.
  pause_at(kAtClusterBarrier);
}

void* __cluster_map_shared_rank(const void* address, unsigned other) {
  char* own = reinterpret_cast<char*>(of_warp);
  return (other == rank ? own : blocks[other].shared) + (static_cast<const char*>(address) - own);
}

cudaError_t cudaGetDevice(int* device) { return *device = emulator.current_device, cudaSuccess; }

cudaError_t cudaSetDevice(int device) {
  if (device < 0 || device > 3 || emulator.archs[device] < 0) return "invalid device ordinal";
  return emulator.current_device = device, cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr, int) {
  return *value = kMostBlocks, cudaSuccess;
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void*) {
  attributes->ptxVersion = emulator.archs[emulator.current_device];
  return attributes->ptxVersion ? cudaSuccess : "no kernel image is available";
}

cudaError_t cudaOccupancyMaxPotentialClusterSize(int* size, const void*,
                                                 const cudaLaunchConfig_t*) {
  return *size = most_cluster(), cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t) { return ++emulator.waits, cudaSuccess; }

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* function,
                                void** arguments) {
  blockDim = config->blockDim;
  cluster_size = config->numAttrs ? config->attrs->val.clusterDim.x : 1;
  const unsigned grid = config->gridDim.x, count = blockDim.x * blockDim.y;
  if (!grid || grid > kMostBlocks || !count || count > kMostThreads || count % kWarp ||
      cluster_size > most_cluster() || grid % cluster_size) {
    return "invalid configuration argument";
  }
  ++emulator.launches;
  emulator.launched_on = emulator.current_device;
  emulator.stream = config->stream;
  kernel = reinterpret_cast<decltype(kernel)>(const_cast<void*>(function));
  argument = static_cast<const gpu::Softmax*>(arguments[0]);
  warps = count / kWarp;
  try {
    for (cluster_index = 0; cluster_index < grid / cluster_size; ++cluster_index) run_cluster();
  } catch (cudaError_t error) {
    return error;
  }
  return cudaSuccess;
}
