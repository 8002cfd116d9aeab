// How a kernel is told of its arrays, and how it reads and writes one row of them.
#pragma once

#include <type_traits>

#include "numbers.h"

namespace gpu {

constexpr int kMostAxes = 4;    // Before the last one, in one launch.
constexpr int kPackBytes = 16;  // The widest load.

// Strides are in elements.
struct View {
  char* data;
  Index step;                // Along a row.
  Index strides[kMostAxes];  // Between rows, innermost axis first.
};

struct Softmax {
  View x, mask, out;
  Index shape[kMostAxes];
  Index first_row, rows, width;
  int axes;
  Type mask_type;  // kOther for no mask.
  float scale;
};

// kSize values, as they are loaded. In words, or nvcc would split and rejoin 16-bit values.
template <class T, int kSize, int kBytes = sizeof(T) * kSize>
struct alignas(kBytes < kPackBytes ? kBytes : kPackBytes) Pack {
  using Word = std::conditional_t<kSize == 1, T, std::uint32_t>;
  Word words[kBytes / sizeof(Word)];
};

// How a kernel reads and writes, fastest first.
enum Access {
  kInPacks,  // Each row of each array is whole, aligned packs.
  kSingly,   // Each is contiguous.
  kStrided,
};

// One thread's places in a row of the three arrays: kValues of them, in packs that are `spacing`
// columns apart. What lies outside the row is neither read nor written.
template <class T, int kValues, Access kAccess>
class Places {
 public:
  static constexpr int kPack = kAccess == kInPacks ? kPackBytes / sizeof(T) : 1;
  static constexpr int kPacks = kValues / kPack;

  // A row past the last is empty, so that its threads can keep their warp company.
  __device__ Places(const Softmax& job, Index row, int spacing)
      : job_(job), spacing_(spacing), left_(row < job.rows ? job.width : 0) {
#pragma unroll
    for (int axis = 0; axis < kMostAxes; ++axis) {
      Index index = row;
      const bool is_outermost = axis + 1 == kMostAxes || axis + 1 >= job.axes;
      if (!is_outermost) {
        row /= job.shape[axis];
        index -= row * job.shape[axis];
      }
      x_ += index * job.x.strides[axis];
      mask_ += index * job.mask.strides[axis];
      out_ += index * job.out.strides[axis];
      if (is_outermost) break;
    }
  }

  __device__ void advance(Index columns) {
    x_ += columns * step(job_.x);
    mask_ += columns * step(job_.mask);
    out_ += columns * step(job_.out);
    left_ -= columns;
  }

  // Outside the row a logit is -inf, which adds nothing to the sum.
  __device__ void load(float (&logits)[kValues]) const {
    read<T, false>(job_.x, x_, [&](int i, float x) { logits[i] = x; });
#pragma unroll
    for (int i = 0; i < kValues; ++i) {
      logits[i] = logits[i] * job_.scale + (has(i / kPack) ? 0.f : -INFINITY);
    }
    if (job_.mask_type == Type::kOther || !has(0)) return;
    if (job_.mask_type == Type::kFloat32) return add_mask<float>(logits);
    if (job_.mask_type == Type::kFloat16) return add_mask<Half>(logits);
    if (job_.mask_type == Type::kBFloat16) return add_mask<BFloat>(logits);
    add_mask<double>(logits);
  }

  __device__ void store(const float (&results)[kValues]) const {
    T values[kValues];
#pragma unroll
    for (int i = 0; i < kValues; i += 2) assign_two(&values[i], results[i], results[i + 1]);
    T* to = reinterpret_cast<T*>(job_.out.data) + out_;
#pragma unroll
    for (int p = 0; p < kPacks; ++p, to += spacing_ * step(job_.out)) {
      if (!has(p)) continue;
      if (kPack == 1) *to = values[p];
      if (kPack > 1) store_16_bytes(to, &values[p * kPack]);
    }
  }

 private:
  __device__ static Index step(const View& view) { return kAccess == kStrided ? view.step : 1; }

  __device__ bool has(int pack) const {
    const int left = left_ < 0 ? 0 : left_ > INT32_MAX ? INT32_MAX : int(left_);
    return pack * spacing_ < left;
  }

  template <class M, bool kAlways, class Use>
  __device__ void read(const View& view, Index offset, Use use) const {
    const M* from = reinterpret_cast<const M*>(view.data) + offset;
    Pack<M, kPack> packs[kPacks] = {};
#pragma unroll
    for (int p = 0; p < kPacks; ++p) {
      const M* place = from + (has(p) || !kAlways ? p * spacing_ * step(view) : 0);
      if (has(p) || kAlways) packs[p] = *reinterpret_cast<const Pack<M, kPack>*>(place);
    }
    M values[kValues];
    memcpy(values, packs, sizeof values);
#pragma unroll
    for (int i = 0; i < kValues; ++i) use(i, to_float(values[i]));
  }

  // nvcc would make each conditional load of a mask wait for the one before. So in place of a pack
  // past the row's end, the first is read again. Added to -inf, only NaN and +inf would count, and
  // they spoil the row anyway.
  template <class M>
  __device__ void add_mask(float (&logits)[kValues]) const {
    read<M, kAccess == kInPacks>(job_.mask, mask_, [&](int i, float mask) { logits[i] += mask; });
  }

  const Softmax& job_;
  const int spacing_;
  Index left_;  // Columns, from the first pack to the row's end.
  Index x_ = 0, mask_ = 0, out_ = 0;
};

}  // namespace gpu
