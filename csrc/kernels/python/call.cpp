#include "python/call.h"

#include <algorithm>
#include <cstdlib>

#include "python/result.h"

namespace kernels::python {
namespace {

// True for any array whose elements might share memory, such as an expanded tensor.
bool overlaps_itself(const Array& array) {
  for (int d = 0; d < array.ndim; ++d) {
    if (array.shape[d] == 1) continue;
    const Index stride = std::abs(array.strides[d]);
    Index inner = size_of(array.type);
    for (int e = 0; e < array.ndim; ++e) {
      const Index other = std::abs(array.strides[e]);
      if (e != d && other <= stride) inner += other * (array.shape[e] - 1);
    }
    if (stride < inner) return true;
  }
  return false;
}

bool check_out(const Argument& out, const Array& layout,
               std::initializer_list<const Argument*> inputs) {
  const Array& array = out.array;
  if (array.type != layout.type) {
    const Ref given = out.type_name();
    return given && fail(PyExc_TypeError, "out must be %s, like the result, not %U",
                         spelling(layout.type).name, static_cast<PyObject*>(given));
  }
  if (!std::equal(array.shape, array.shape + array.ndim, layout.shape,
                  layout.shape + layout.ndim)) {
    return shapes_differ(out, "but the result has shape %S", layout);
  }
  if (!out.writable) return fail(PyExc_ValueError, "%s is read-only", out.name);
  if (array.size() == 0) return true;
  if (overlaps_itself(array)) {
    return fail(PyExc_ValueError, "%s overlaps itself; pass a contiguous array", out.name);
  }
  for (const Argument* input : inputs) {
    if (!*input || input->array.size() == 0) continue;
    if (array.begin() < input->array.end() && input->array.begin() < array.end()) {
      return fail(PyExc_ValueError, "out overlaps the memory of %s; pass a separate array",
                  input->name);
    }
  }
  return true;
}

int find_parameter(Operation& operation, PyObject* keyword) {
  for (const bool interned : {true, false}) {
    for (int i = 0; i < kMostParameters && operation.parameters[i].name.text(); ++i) {
      Name& name = operation.parameters[i].name;
      if (interned ? name.get() == keyword
                   : !PyUnicode_CompareWithASCIIString(keyword, name.text())) {
        return i;
      }
    }
  }
  return -1;
}

}  // namespace

bool Call::bind() {
  const char* function = operation_.name;
  for (Py_ssize_t i = 0; i < count_; ++i) {
    if (i == kMostParameters || !operation_.parameters[i].name.text()) {
      return fail(PyExc_TypeError, "%s() takes at most %zd arguments (%zd given)", function, i,
                  count_);
    }
    values_[i] = args_[i];
  }
  for (Py_ssize_t i = 0; keywords_ && i < PyTuple_Size(keywords_); ++i) {
    PyObject* keyword = PyTuple_GetItem(keywords_, i);
    const int parameter = find_parameter(operation_, keyword);
    if (parameter < 0) {
      return fail(PyExc_TypeError, "%s() got an unexpected keyword argument %R", function, keyword);
    }
    if (values_[parameter]) {
      return fail(PyExc_TypeError, "%s() got multiple values for argument %R", function, keyword);
    }
    values_[parameter] = args_[count_ + i];
  }
  for (int i = 0; i < operation_.required; ++i) {
    if (values_[i] && values_[i] != Py_None) continue;
    return fail(PyExc_TypeError, "%s() needs the argument %s", function,
                operation_.parameters[i].name.text());
  }
  return true;
}

bool Call::read(std::initializer_list<Argument*> arrays, PyObject* arithmetic) {
  bool elsewhere = false;
  for (Argument* argument : arrays) {
    if (!*argument) continue;
    if (!argument->read() || !argument->check_no_gradient()) return false;
    elsewhere |= argument->is_elsewhere();
  }
  const auto check_types = [&] {
    return std::all_of(arrays.begin(), arrays.end(),
                       [this](const Argument* each) { return !*each || check_type(*each); });
  };
  if (!elsewhere) return check_types();
  const char* op = operation_.name;
  if (gpu_.read(op, arrays) && check_types() && gpu_.find(op, arrays, arithmetic)) return true;
  if (Gpu::has_refused()) result_ = fall_back();
  return false;
}

bool Call::check_type(const Argument& argument) const {
  for (const Parameter& parameter : operation_.parameters) {
    if (parameter.name.text() != argument.name) continue;
    if (!parameter.types || parameter.types & only(argument.array.type)) break;
    const Ref given = argument.type_name();
    const Ref message = given ? type_refusal(operation_, parameter, given) : Ref();
    if (message) PyErr_SetObject(PyExc_TypeError, message);
    return false;
  }
  return true;
}

Ref Call::fall_back() const {
  static Imported on_cpu("manyarch.kernels._device", "fall_back");
  const Ref refusal = take_error();
  const Ref args(PyTuple_New(count_));
  const Ref kwargs(args ? PyDict_New() : nullptr);
  if (!kwargs) return Ref();
  for (Py_ssize_t i = 0; i < count_; ++i) PyTuple_SetItem(args, i, Py_NewRef(args_[i]));
  for (Py_ssize_t i = 0; keywords_ && i < PyTuple_Size(keywords_); ++i) {
    if (PyDict_SetItem(kwargs, PyTuple_GetItem(keywords_, i), args_[count_ + i]) < 0) return Ref();
  }
  return on_cpu.call("sOOO", operation_.name, static_cast<PyObject*>(args),
                     static_cast<PyObject*>(kwargs), static_cast<PyObject*>(refusal));
}

bool Call::prepare_result(Array& layout, std::initializer_list<const Argument*> inputs,
                          const Argument* out) {
  if (!out || !*out) {
    const Argument& like = **inputs.begin();
    result_ = gpu_ ? gpu_.new_result(like, layout) : new_result(like, layout);
    return result_ != nullptr;
  }
  if (!check_out(*out, layout, inputs) || !out->mark_written()) return false;
  layout.data = out->array.data;
  std::copy_n(out->array.strides, layout.ndim, layout.strides);
  result_ = Ref(Py_NewRef(out->object));
  return true;
}

bool bad_shape(const Argument& argument, const Ref& complaint) {
  const Ref shape = complaint ? shape_tuple(argument.array) : Ref();
  return shape && fail(PyExc_ValueError, "%s has shape %S, %U", argument.name,
                       static_cast<PyObject*>(shape), static_cast<PyObject*>(complaint));
}

bool shapes_differ(const Argument& argument, const char* format, const Array& other) {
  const Ref shape = shape_tuple(other);
  return shape && bad_shape(argument, format, static_cast<PyObject*>(shape));
}

}  // namespace kernels::python
