// The steps that every operation's call goes through.
#pragma once

#include <initializer_list>

#include "python/argument.h"
#include "python/gpu.h"
#include "python/operations.h"

namespace kernels::python {

class Call {
 public:
  Call(Operation& operation, PyObject* const* args, Py_ssize_t count, PyObject* keywords)
      : operation_(operation), args_(args), count_(count), keywords_(keywords) {}

  // Matches positional and keyword arguments to the operation's parameters.
  bool bind();
  // Null if the caller left it out.
  PyObject* value(int parameter) const { return values_[parameter]; }
  Argument array(int parameter) const {
    return {operation_.parameters[parameter].name.text(), values_[parameter]};
  }

  // Reads the arrays and checks their types against the table. False means that the call is over
  // and outcome() is its value: it failed, or their GPU does not run it and they went to the CPU.
  bool read(std::initializer_list<Argument*> arrays, PyObject* arithmetic = nullptr);
  // True if the call is to run on one.
  const Gpu& gpu() const { return gpu_; }
  PyObject* outcome() { return result_.release(); }

  // Makes the result, like the first input, or checks `out` if that was given. `layout` brings the
  // type and shape, and gets the data and strides.
  bool prepare_result(Array& layout, std::initializer_list<const Argument*> inputs,
                      const Argument* out = nullptr);

  // Returns kernel(), without the GIL if there are enough `elements` to be worth it.
  template <class Kernel>
  static auto run(Index elements, const Kernel& kernel) {
    PyThreadState* state = elements >= kElementsWithoutGil ? PyEval_SaveThread() : nullptr;
    const auto status = kernel();
    if (state) PyEval_RestoreThread(state);
    return status;
  }

 private:
  static constexpr Index kElementsWithoutGil = 16 << 10;

  bool check_type(const Argument& argument) const;
  Ref fall_back() const;

  Operation& operation_;
  PyObject* const* args_;
  Py_ssize_t count_;
  PyObject* keywords_;
  PyObject* values_[kMostParameters] = {};
  Gpu gpu_;
  Ref result_;
};

// Raises ValueError("<name> has shape <its shape>, <complaint>") and returns false.
bool bad_shape(const Argument& argument, const Ref& complaint);

template <class... Values>
bool bad_shape(const Argument& argument, const char* format, const Values&... values) {
  return bad_shape(argument, Ref(PyUnicode_FromFormat(format, values...)));
}

// The same, with the shape of `other` in place of the format's %S.
bool shapes_differ(const Argument& argument, const char* format, const Array& other);

}  // namespace kernels::python
