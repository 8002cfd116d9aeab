// The GPU library's C interface. Each function returns null, or a sentence that says what is wrong.
#pragma once

#include "array.h"

namespace gpu {

// The arrays have one shape, are not empty, and are aligned to their element sizes.
struct SoftmaxCall {
  const kernels::Array *x, *mask, *out;  // `mask` may be null.
  float scale;
  kernels::Type arithmetic;
  int device;
  void* stream;
  bool wait;  // For the result.
};

// gpu_softmax. It is only for what gpu_refusal accepts.
using SoftmaxFunction = const char* (*)(const SoftmaxCall*);

}  // namespace gpu
