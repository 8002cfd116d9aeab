// The part of a call that is particular to arrays on a GPU.
#pragma once

#include <initializer_list>

#include "python/argument.h"

namespace kernels::python {

class Gpu {
 public:
  // Finds the caller's stream, and reads the layouts that had to wait for it.
  bool read(const char* op, std::initializer_list<Argument*> arrays);
  // Finds the GPU library's function. `arithmetic` may be null.
  bool find(const char* op, std::initializer_list<Argument*> arrays, PyObject* arithmetic);
  // Whether the error that one of those two raised says only that the GPU does not run this call.
  static bool has_refused();

  explicit operator bool() const { return function_; }

  // An array like `like`, on its device. `layout` gets its data and strides.
  Ref new_result(const Argument& like, Array& layout) const;
  bool softmax(const Array& x, float scale, const Array* mask, const Array& out) const;

 private:
  bool find_stream(const Argument& first);
  bool export_on_stream(Argument& argument) const;

  Ref producer_;  // From _gpu_arrays.py.
  void *function_ = nullptr, *stream_ = nullptr;
  bool knows_stream_ = true;
  int device_ = 0;
  Type arithmetic_ = Type::kFloat32;
};

}  // namespace kernels::python
