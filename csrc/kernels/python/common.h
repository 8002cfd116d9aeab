// What every file of the extension module needs.
#pragma once

#include <Python.h>

#include <utility>

#include "array.h"

namespace kernels::python {

// Owns one reference.
class Ref {
 public:
  explicit Ref(PyObject* object = nullptr) : object_(object) {}
  Ref(Ref&& other) noexcept : object_(other.release()) {}
  Ref& operator=(Ref&& other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Ref() { Py_XDECREF(object_); }

  operator PyObject*() const { return object_; }
  PyObject* release() { return std::exchange(object_, nullptr); }

 private:
  PyObject* object_;
};

// A string that is interned on first use.
class Name {
 public:
  constexpr Name(const char* text) : text_(text) {}
  const char* text() const { return text_; }
  PyObject* get() { return object_ ? object_ : object_ = PyUnicode_InternFromString(text_); }
  Ref of(PyObject* owner) { return Ref(get() ? PyObject_GetAttr(owner, get()) : nullptr); }

 private:
  const char* text_;
  PyObject* object_ = nullptr;
};

// Sets an exception and returns false.
template <class... Values>
bool fail(PyObject* type, const char* format, Values... values) {
  PyErr_Format(type, format, values...);
  return false;
}

// The exception that is set, which then is set no more.
inline Ref take_error() {
  PyObject *type, *value, *traceback;
  PyErr_Fetch(&type, &value, &traceback);
  PyErr_NormalizeException(&type, &value, &traceback);
  const Ref dropped[] = {Ref(type), Ref(traceback)};
  return Ref(value);
}

// An attribute of a module that is imported on first use.
class Imported {
 public:
  constexpr Imported(const char* module, const char* name) : module_(module), name_(name) {}

  PyObject* get() {
    if (object_) return object_;
    const Ref module(PyImport_ImportModule(module_));
    return object_ = module ? PyObject_GetAttrString(module, name_) : nullptr;
  }

  // `format` is Py_BuildValue's.
  template <class... Values>
  Ref call(const char* format, Values... values) {
    return Ref(get() ? PyObject_CallFunction(get(), format, values...) : nullptr);
  }

 private:
  const char *module_, *name_;
  PyObject* object_ = nullptr;
};

inline Ref shape_tuple(const Array& array) {
  Ref shape(PyTuple_New(array.ndim));
  for (int d = 0; shape && d < array.ndim; ++d) {
    PyObject* length = PyLong_FromLongLong(array.shape[d]);
    if (!length || PyTuple_SetItem(shape, d, length) < 0) return Ref();
  }
  return shape;
}

// How each protocol spells a Type, in the order of that enum.
struct Spelling {
  const char* name;
  const char* buffer_format;
  char numpy_kind;
  std::uint8_t dlpack_code;
};

constexpr int kTypeCount = static_cast<int>(Type::kOther);
inline constexpr Spelling kSpellings[kTypeCount] = {
    {"float32", "f", 'f', 2}, {"float16", "e", 'f', 2}, {"bfloat16", "", 'V', 4},
    {"float64", "d", 'f', 2}, {"int8", "b", 'i', 0},    {"uint8", "B", 'u', 1},
};

inline const Spelling& spelling(Type type) { return kSpellings[static_cast<int>(type)]; }

template <class Matches>
Type find_type(Matches matches) {
  int i = 0;
  while (i < kTypeCount && !matches(kSpellings[i], size_of(static_cast<Type>(i)))) ++i;
  return static_cast<Type>(i);
}

}  // namespace kernels::python
