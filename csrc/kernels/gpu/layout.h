// From the caller's arrays to what a kernel is given.
#pragma once

#include "interface.h"
#include "row.h"

namespace gpu {

// A call's rows, along axes that are merged wherever all three arrays allow it.
class Layout {
 public:
  explicit Layout(const SoftmaxCall& call) : call_(call), arrays_{call.x, call.mask, call.out} {
    for (int d = last_ - 1; d >= 0; --d) {
      const Index length = call.x->shape[d];
      if (length == 1) continue;
      bool continues = count_ > 0;
      for (int a = 0; continues && a < kArrays; ++a) {
        continues = stride(a, d) == stride(a, axes_[count_ - 1].first) * axes_[count_ - 1].length;
      }
      if (!continues) axes_[count_++] = {d, 1};
      axes_[count_ - 1].length *= length;
    }
  }

  // Each position on the axes that a kernel has no room for is a job of its own.
  Index jobs() const {
    Index count = 1;
    for (int axis = kMostAxes; axis < count_; ++axis) count *= axes_[axis].length;
    return count;
  }

  Softmax job(Index index) const {
    Softmax job{};
    job.rows = 1;
    job.width = call_.x->shape[last_];
    job.axes = std::min(count_, kMostAxes);
    job.mask_type = call_.mask ? call_.mask->type : Type::kOther;
    job.scale = call_.scale;
    for (int axis = 0; axis < job.axes; ++axis) job.rows *= job.shape[axis] = axes_[axis].length;
    View* const views[kArrays] = {&job.x, &job.mask, &job.out};
    for (int a = 0; a < kArrays; ++a) {
      if (arrays_[a]) *views[a] = view(a, index);
    }
    return job;
  }

 private:
  static constexpr int kArrays = 3;

  struct Axis {
    int first;  // The innermost of the caller's axes that it stands for.
    Index length;
  };

  Index stride(int array, int d) const { return arrays_[array] ? arrays_[array]->strides[d] : 0; }

  View view(int array, Index job) const {
    const Index size = size_of(arrays_[array]->type);
    View view{arrays_[array]->data, stride(array, last_) / size, {}};
    for (int axis = 0; axis < count_; ++axis) {
      const Index bytes = stride(array, axes_[axis].first);
      if (axis < kMostAxes) {
        view.strides[axis] = bytes / size;
      } else {
        view.data += job % axes_[axis].length * bytes;
        job /= axes_[axis].length;
      }
    }
    return view;
  }

  const SoftmaxCall& call_;
  const kernels::Array* const arrays_[kArrays];
  const int last_ = call_.x->ndim - 1;
  Axis axes_[kernels::kMaxDims];  // Innermost first.
  int count_ = 0;
};

// `type` is that of x.
inline Access access_for(const Softmax& job, Type type) {
  const bool has_mask = job.mask_type != Type::kOther;
  if (job.x.step != 1 || job.out.step != 1 || (has_mask && job.mask.step != 1)) return kStrided;
  const Index pack = kPackBytes / size_of(type);
  const auto is_aligned = [pack](const View& view, Index size) {
    auto offsets = reinterpret_cast<std::uintptr_t>(view.data);
    for (const Index stride : view.strides) offsets |= stride * size;
    return offsets % std::min<Index>(pack * size, kPackBytes) == 0;
  };
  const bool is_in_packs = job.width % pack == 0 && is_aligned(job.x, size_of(type)) &&
                           is_aligned(job.out, size_of(type)) &&
                           (!has_mask || is_aligned(job.mask, size_of(job.mask_type)));
  return is_in_packs ? kInPacks : kSingly;
}

}  // namespace gpu
