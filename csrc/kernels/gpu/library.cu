// The GPU library: its table of kernels, and launching them. interface.h says how it is called.
#include <cstdio>
#include <map>

#include "geometry.h"
#include "layout.h"
#include "softmax.h"

namespace gpu {
namespace {

using Kernel = void (*)(Softmax);

struct Entry {
  Type type, arithmetic;
  Kernel kernels[kStrided + 1][kTiers + 1];  // By access and tier. More would not fit registers.

  int tiers(Access access) const {
    return int(std::find(kernels[access], kernels[access] + kTiers, nullptr) - kernels[access]);
  }
};

template <class T, class Pair>
Entry make_entry(Type type, Type arithmetic) {
  return {type,
          arithmetic,
          {{softmax_in_registers<T, Pair, 8, kInPacks>, softmax_in_registers<T, Pair, 16, kInPacks>,
            softmax_in_registers<T, Pair, 32, kInPacks>, softmax_in_two_passes<T, 16, kInPacks>},
           {softmax_in_registers<T, Pair, 8, kSingly>, softmax_in_registers<T, Pair, 16, kSingly>,
            nullptr, softmax_in_two_passes<T, 16, kSingly>},
           {softmax_in_registers<T, Pair, 8, kStrided>, nullptr, nullptr,
            softmax_in_two_passes<T, 8, kStrided>}}};
}

// The one table: both gpu_refusal and gpu_softmax go by it.
const Entry kSoftmax[] = {
    make_entry<float, FloatPair>(Type::kFloat32, Type::kFloat32),
    make_entry<Half, FloatPair>(Type::kFloat16, Type::kFloat32),
    make_entry<BFloat, FloatPair>(Type::kBFloat16, Type::kFloat32),
    make_entry<Half, HalfPair>(Type::kFloat16, Type::kFloat16),
};

Type type_named(const char* name) {
  const char* const names[] = {"float32", "float16", "bfloat16", "float64"};
  for (int type = 0; type < int(std::size(names)); ++type) {
    if (std::strcmp(name, names[type]) == 0) return static_cast<Type>(type);
  }
  return Type::kOther;
}

const Entry* find_entry(Type type, Type arithmetic) {
  for (const Entry& entry : kSoftmax) {
    if (entry.type == type && entry.arithmetic == arithmetic) return &entry;
  }
  return nullptr;
}

template <class... Values>
const char* sentence(const char* format, Values... values) {
  thread_local char text[256];
  std::snprintf(text, sizeof text, format, values...);
  return text;
}

const char* failure(const char* doing, GPU(Error_t) error) {
  if (error == GPU(Success)) return nullptr;
  static_cast<void>(GPU(GetLastError)());  // Or the caller's next check would report it too.
  return sentence("%s failed: %s", doing, GPU(GetErrorString)(error));
}

// Of the current device.
const char* describe(int device, Card& card) {
  const auto* kernel = reinterpret_cast<const void*>(kSoftmax[0].kernels[0][0]);
  GPU(FuncAttributes) code;
  auto error = GPU(FuncGetAttributes)(&code, kernel);
  if (!error) error = GPU(DeviceGetAttribute)(&card.most_blocks, GPU_MOST_BLOCKS, device);
  if (error) return failure("finding this device's code", error);
  // HIP also needs a launch's threads to be counted in 32 bits.
  card.most_blocks = std::min(card.most_blocks, 1 << 21);
  card.most_cluster = cluster::most_blocks(kernel, code);
  card.has_half_arithmetic = has_half_arithmetic(code);
  return nullptr;
}

// Runs work(card) with a device current, and leaves the caller's own as it was.
template <class Work>
const char* on_device(int device, Work work) {
  int previous = 0;
  const char* error = failure("starting the GPU runtime", GPU(GetDevice)(&previous));
  if (!error && previous != device) error = failure("choosing the device", GPU(SetDevice)(device));
  if (error) return error;
  thread_local std::map<int, Card> cards;
  Card& card = cards[device];
  if (!card.most_cluster) error = describe(device, card);
  if (!error) error = work(card);
  if (previous != device) static_cast<void>(GPU(SetDevice)(previous));
  return error;
}

GPU(Error_t) launch(const Entry& entry, Softmax job, const Card& card, GPU(Stream_t) stream) {
  const Access access = access_for(job, entry.type);
  const Threads threads = threads_for(card, job.width, entry.tiers(access));
  const Kernel kernel = entry.kernels[access][threads.tier];

  const Index at_once = Index{card.most_blocks} / threads.blocks * threads.block.y;
  for (job.first_row = 0; job.first_row < job.rows; job.first_row += at_once) {
    const Index rows = std::min(job.rows - job.first_row, at_once);
    void* arguments[] = {&job};
    const auto error = cluster::launch(reinterpret_cast<const void*>(kernel),
                                       unsigned(kernels::ceil_div(rows, threads.block.y)),
                                       threads.blocks, threads.block, arguments, stream);
    if (error) return error;
  }
  return GPU(Success);
}

}  // namespace
}  // namespace gpu

#define EXPORT extern "C" __attribute__((visibility("default")))

// Why a device cannot run `op` on these types. `mask` may be null.
EXPORT const char* gpu_refusal(const char* op, const char* x, const char* mask,
                               const char* arithmetic, int device) {
  using namespace gpu;
  if (std::strcmp(op, "softmax") != 0) return sentence("there is no GPU kernel for %s", op);
  const Entry* entry = find_entry(type_named(x), type_named(arithmetic));
  if (!entry) return sentence("there is no GPU softmax of %s in %s arithmetic", x, arithmetic);
  if (mask && type_named(mask) == Type::kOther)
    return sentence("GPU softmax takes no %s mask", mask);
  return on_device(device, [&](const Card& card) -> const char* {
    if (entry->arithmetic != Type::kFloat16 || card.has_half_arithmetic) return nullptr;
    return sentence("float16 arithmetic needs a card and a build for sm_%d or later",
                    GPU_FIRST_HALF_ARCH);
  });
}

EXPORT const char* gpu_softmax(const gpu::SoftmaxCall* call) {
  using namespace gpu;
  const Entry& entry = *find_entry(call->x->type, call->arithmetic);
  const Layout layout(*call);
  const auto stream = static_cast<GPU(Stream_t)>(call->stream);
  return on_device(call->device, [&](const Card& card) -> const char* {
    for (Index job = 0; job < layout.jobs(); ++job) {
      const auto error = launch(entry, layout.job(job), card, stream);
      if (error) return failure("launching softmax", error);
    }
    return call->wait ? failure("running softmax", GPU(StreamSynchronize)(stream)) : nullptr;
  });
}
