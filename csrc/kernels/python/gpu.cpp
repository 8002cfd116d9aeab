#include "python/gpu.h"

#include <algorithm>

#include "gpu/interface.h"

namespace kernels::python {
namespace {

Imported producer_of{"manyarch.kernels._gpu_arrays", "producer_of"},
    check_together{"manyarch.kernels._gpu_arrays", "check_together"},
    stream_of{"manyarch.kernels._gpu", "stream_of"},
    address_of{"manyarch.kernels._gpu", "address_of"},
    refused_error{"manyarch.kernels._gpu", "RefusedError"};
Name empty("empty"), capsule("capsule");

bool are_together(const char* op, std::initializer_list<Argument*> arrays) {
  const Argument& first = **arrays.begin();
  const auto is_alike = [&](const Argument* other) {
    return !*other || (Py_TYPE(other->object) == Py_TYPE(first.object) &&
                       other->device_type == first.device_type && other->device == first.device);
  };
  if (std::all_of(arrays.begin(), arrays.end(), is_alike)) return true;
  const Ref named(PyDict_New());
  for (const Argument* each : arrays) {
    if (!named || (*each && PyDict_SetItemString(named, each->name, each->object))) return false;
  }
  return check_together.call("sO", op, static_cast<PyObject*>(named)) != nullptr;
}

const char* type_of(const Argument* argument) {
  return argument && *argument ? spelling(argument->array.type).name : nullptr;
}

}  // namespace

bool Gpu::read(const char* op, std::initializer_list<Argument*> arrays) {
  const Argument& first = **arrays.begin();
  // The class is fetched now, as nothing can be imported while an error is set.
  if (!refused_error.get() || !are_together(op, arrays)) return false;
  device_ = first.device;
  producer_ = producer_of.call("(O)", first.object);
  return producer_ && find_stream(first) &&
         std::all_of(arrays.begin(), arrays.end(),
                     [this](Argument* each) { return !*each || export_on_stream(*each); });
}

bool Gpu::find_stream(const Argument& first) {
  if (first.producer.protocol == Producer::kExchange) {
    return first.producer.exchange->current_stream(first.device_type, device_, &stream_) == 0;
  }
  const Ref stream = stream_of.call("(O)", first.object);
  knows_stream_ = stream != Py_None;
  if (stream && knows_stream_) stream_ = PyLong_AsVoidPtr(stream);
  return !PyErr_Occurred();
}

bool Gpu::export_on_stream(Argument& argument) const {
  if (argument.producer.protocol == Producer::kExchange) return true;
  const Ref method = capsule.of(producer_);
  if (!method) return false;
  PyObject* stream = knows_stream_ ? PyLong_FromVoidPtr(stream_) : Py_NewRef(Py_None);
  return argument.read_capsule(Ref(PyObject_CallFunction(method, "ON", argument.object, stream)));
}

bool Gpu::find(const char* op, std::initializer_list<Argument*> arrays, PyObject* arithmetic) {
  const Argument& first = **arrays.begin();
  const Argument* second = arrays.size() > 1 ? arrays.begin()[1] : nullptr;
  const Ref name(arithmetic ? PyObject_Str(arithmetic) : PyUnicode_FromString("float32"));
  const Ref address =
      address_of.call("siiOsz", op, first.device_type, device_, static_cast<PyObject*>(name),
                      type_of(&first), type_of(second));
  if (!address) return false;
  if (!PyUnicode_CompareWithASCIIString(name, "float16")) arithmetic_ = Type::kFloat16;
  for (const Argument* each : arrays) {
    if (*each && reinterpret_cast<std::uintptr_t>(each->array.data) % size_of(each->array.type)) {
      return fail(PyExc_ValueError,
                  "%s is not aligned to its element size, which a GPU needs; copy it", each->name);
    }
  }
  function_ = PyLong_AsVoidPtr(address);
  return function_;
}

bool Gpu::has_refused() { return PyErr_ExceptionMatches(refused_error.get()); }

Ref Gpu::new_result(const Argument& like, Array& layout) const {
  Ref result(empty.get() ? PyObject_CallMethodObjArgs(producer_, empty.get(), like.object, nullptr)
                         : nullptr);
  Argument made("the result", result);
  if (!result || !made.read() || !export_on_stream(made)) return Ref();
  layout.data = made.array.data;
  std::copy_n(made.array.strides, layout.ndim, layout.strides);
  return result;
}

bool Gpu::softmax(const Array& x, float scale, const Array* mask, const Array& out) const {
  if (x.size() == 0) return true;
  // With no stream known, nothing but a wait orders what the caller does next.
  const gpu::SoftmaxCall call{&x, mask, &out, scale, arithmetic_, device_, stream_, !knows_stream_};
  PyThreadState* state = PyEval_SaveThread();
  const char* error = reinterpret_cast<gpu::SoftmaxFunction>(function_)(&call);
  PyEval_RestoreThread(state);
  return !error || fail(PyExc_RuntimeError, "%s", error);
}

}  // namespace kernels::python
