// manyarch.kernels._native: each function checks its arguments and calls a kernel.
#include <algorithm>
#include <cfloat>
#include <cmath>

#include "matmul.h"
#include "python/call.h"
#include "python/result.h"
#include "quantize.h"
#include "softmax.h"
#include "threads.h"

namespace kernels::python {
namespace {

bool check_has_axis(const Argument& argument) {
  return argument.array.ndim > 0 || bad_shape(argument, "but needs at least one axis");
}

// Starts a result's layout from an argument's shape.
void shape_like(Array& layout, const Array& model, Type type) {
  layout.type = type;
  layout.ndim = model.ndim;
  std::copy_n(model.shape, model.ndim, layout.shape);
}

bool broadcast(const Argument& mask, const Array& x, Array& to) {
  shape_like(to, x, mask.array.type);
  to.data = mask.array.data;
  const int missing = x.ndim - mask.array.ndim;
  bool fits = missing >= 0;
  for (int d = 0; fits && d < x.ndim; ++d) {
    const Index length = d < missing ? 1 : mask.array.shape[d - missing];
    to.strides[d] = length == 1 ? 0 : mask.array.strides[d - missing];
    fits = length == 1 || length == x.shape[d];
  }
  return fits || shapes_differ(mask, "which does not broadcast to the shape of x, %S", x);
}

bool read_scale(PyObject* object, float& scale) {
  const double value = object ? PyFloat_AsDouble(object) : 1.0;
  if (value == -1.0 && PyErr_Occurred()) {
    PyErr_Clear();
    return fail(PyExc_TypeError, "scale must be a number, not %S", Py_TYPE(object));
  }
  if (!(std::abs(value) <= FLT_MAX)) {
    return fail(PyExc_ValueError, "scale must be finite in float32, not %R", object);
  }
  scale = static_cast<float>(value);
  return true;
}

bool check_arithmetic(PyObject* name) {
  return !name || (PyUnicode_Check(name) && !PyUnicode_CompareWithASCIIString(name, "float32")) ||
         fail(PyExc_ValueError, "arithmetic must be \"float32\" on the CPU, not %R", name);
}

PyObject* call_softmax(PyObject*, PyObject* const* args, Py_ssize_t count, PyObject* keywords) {
  Call call(softmax_operation, args, count, keywords);
  float scale = 1;
  if (!call.bind() || !read_scale(call.value(1), scale)) return nullptr;
  Argument x = call.array(0), mask = call.array(2), out = call.array(3);
  if (!call.read({&x, &mask, &out}, call.value(4))) return call.outcome();
  if (!call.gpu() && !check_arithmetic(call.value(4))) return nullptr;
  Array full_mask, result;
  if (!check_has_axis(x) || (mask && !broadcast(mask, x.array, full_mask))) return nullptr;
  shape_like(result, x.array, x.array.type);
  if (!call.prepare_result(result, {&x, &mask}, &out)) return nullptr;
  const Array* added = mask ? &full_mask : nullptr;
  if (call.gpu())
    return call.gpu().softmax(x.array, scale, added, result) ? call.outcome() : nullptr;
  const auto kernel = [&] { return softmax(x.array, scale, added, result); };
  return Call::run(result.size(), kernel) ? call.outcome() : PyErr_NoMemory();
}

bool check_product_shapes(const Argument& a, const Argument& w, const Argument& scales) {
  if (!check_has_axis(a)) return false;
  if (w.array.ndim != 2 || w.array.width() != a.array.width()) {
    return shapes_differ(w, "but must be (N, K), where K is the last axis of a, %S", a.array);
  }
  if (scales.array.ndim != 1 || scales.array.width() != w.array.shape[0]) {
    return shapes_differ(scales, "but must be (N,): one scale for each row of w, %S", w.array);
  }
  return true;
}

PyObject* call_int8_matmul(PyObject*, PyObject* const* args, Py_ssize_t count, PyObject* keywords) {
  Call call(int8_matmul_operation, args, count, keywords);
  if (!call.bind()) return nullptr;
  Argument a = call.array(0), w = call.array(1), scales = call.array(2);
  if (!call.read({&a, &w, &scales})) return call.outcome();
  if (!check_product_shapes(a, w, scales)) return nullptr;
  Array result;
  shape_like(result, a.array, a.array.type);
  result.shape[result.ndim - 1] = w.array.shape[0];
  if (!call.prepare_result(result, {&a})) return nullptr;
  const auto kernel = [&] { return int8_matmul(a.array, w.array, scales.array, result); };
  const Index work = matmul_work(a.array, w.array);
  return Call::run(work, kernel) ? call.outcome() : PyErr_NoMemory();
}

// Takes a name, or a member of gguf's enumeration.
const Format* read_format(PyObject* qtype) {
  const Ref name(PyUnicode_Check(qtype) ? Py_NewRef(qtype) : PyObject_GetAttrString(qtype, "name"));
  PyErr_Clear();
  if (const Format* format = name ? find_format(name) : nullptr) return format;
  const Ref message = format_refusal(qtype);
  if (message) PyErr_SetObject(name ? PyExc_ValueError : PyExc_TypeError, message);
  return nullptr;
}

// Makes a result with `to` elements of `type` for each block of `from` in the input's rows.
bool prepare_blocks(Call& call, const Argument& input, const Format& format, int from, int to,
                    Type type, Array& result) {
  if (!check_has_axis(input)) return false;
  if (input.array.width() % from != 0) {
    return bad_shape(input, "but its rows must be whole %s blocks, a multiple of %d long",
                     format.name, from);
  }
  shape_like(result, input.array, type);
  result.shape[result.ndim - 1] = std::min(input.array.width() / from, INT64_MAX / to) * to;
  return call.prepare_result(result, {&input});
}

PyObject* call_quantize(PyObject*, PyObject* const* args, Py_ssize_t count, PyObject* keywords) {
  Call call(quantize_operation, args, count, keywords);
  const Format* format = call.bind() ? read_format(call.value(1)) : nullptr;
  if (!format) return nullptr;
  Argument x = call.array(0);
  if (!call.read({&x})) return call.outcome();
  Array result;
  if (!prepare_blocks(call, x, *format, format->weights, format->bytes, Type::kUInt8, result))
    return nullptr;
  switch (Call::run(4 * x.array.size(), [&] { return quantize(x.array, *format, result); })) {
    case Quantized::kDone:
      return call.outcome();
    case Quantized::kNotFinite:
      return PyErr_Format(PyExc_ValueError, "x holds NaN or infinity, which cannot be quantized");
    case Quantized::kTooLarge:
      return PyErr_Format(PyExc_ValueError, "x holds values beyond %ld, the most that %s can store",
                          static_cast<long>(format->largest()), format->name);
    default:
      return PyErr_NoMemory();
  }
}

PyObject* call_dequantize(PyObject*, PyObject* const* args, Py_ssize_t count, PyObject* keywords) {
  Call call(dequantize_operation, args, count, keywords);
  const Format* format = call.bind() ? read_format(call.value(1)) : nullptr;
  if (!format) return nullptr;
  Argument q = call.array(0);
  if (!call.read({&q})) return call.outcome();
  Array result;
  if (!prepare_blocks(call, q, *format, format->bytes, format->weights, Type::kFloat32, result))
    return nullptr;
  const auto kernel = [&] { return dequantize(q.array, *format, result); };
  return Call::run(result.size(), kernel) ? call.outcome() : PyErr_NoMemory();
}

PyObject* call_set_threads(PyObject*, PyObject* count) {
  if (count != Py_None && !PyIndex_Check(count)) {
    return PyErr_Format(PyExc_TypeError, "count must be an integer or None, not %R", count);
  }
  const Py_ssize_t value = count == Py_None ? 0 : PyNumber_AsSsize_t(count, nullptr);
  if (PyErr_Occurred()) return nullptr;
  if (count != Py_None && (value < 1 || value > kMaxThreads)) {
    return PyErr_Format(PyExc_ValueError,
                        "count must be from 1 to %d, or None for the default, not %R", kMaxThreads,
                        count);
  }
  set_threads(static_cast<int>(value));
  return Py_NewRef(Py_None);
}

PyObject* call_get_threads(PyObject*, PyObject*) { return PyLong_FromLong(get_threads()); }

template <class Function>
PyCFunction method(Function function) {
  return reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(function));
}

constexpr int kKeywords = METH_FASTCALL | METH_KEYWORDS;

PyMethodDef methods[] = {
    {"softmax", method(call_softmax), kKeywords,
     "softmax(x, scale=1.0, mask=None, out=None, arithmetic='float32')\n--\n\n"
     "The softmax of x * scale + mask over the last axis.\n\n"
     "x is float32, float16 or bfloat16, and the result has its type and shape.\n"
     "mask is added, so -inf hides a position; it broadcasts to the shape of x.\n"
     "On a GPU, arithmetic may be 'float16' for a float16 x."},
    {"int8_matmul", method(call_int8_matmul), kKeywords,
     "int8_matmul(a, w, scales)\n--\n\n"
     "a[..., K] @ w[N, K].T * scales[N], for int8 weights w.\n\n"
     "a is float32, float16 or bfloat16, and the result has its type.\n"
     "It is never quantized, and sums are kept in float32."},
    {"quantize", method(call_quantize), kKeywords,
     "quantize(x, qtype)\n--\n\n"
     "The rows of x as uint8 rows of GGUF blocks.\n\n"
     "qtype is Q8_0, Q4_0, Q2_K, Q3_K, Q4_K, Q5_K or Q6_K."},
    {"dequantize", method(call_dequantize), kKeywords,
     "dequantize(q, qtype)\n--\n\nThe float32 values of uint8 rows of GGUF blocks."},
    {"set_threads", call_set_threads, METH_O,
     "set_threads(count, /)\n--\n\n"
     "Use at most this many threads. None restores the default: one per usable CPU."},
    {"get_threads", call_get_threads, METH_NOARGS,
     "get_threads()\n--\n\nThe most threads that a call would use now."},
    {"refusal", method(refusal), METH_FASTCALL,
     "refusal(op, /, *dtypes)\n--\n\nWhy the CPU cannot run op on these types, or None if it can."},
    {"operations", operations, METH_NOARGS, "operations()\n--\n\nThe names of the operations."},
    {}};

PyModuleDef definition = {PyModuleDef_HEAD_INIT,
                          "manyarch.kernels._native",
                          nullptr,
                          -1,
                          methods,
                          nullptr,
                          nullptr,
                          nullptr,
                          nullptr};

}  // namespace
}  // namespace kernels::python

PyMODINIT_FUNC PyInit__native() {
  return kernels::python::prepare_results() ? PyModule_Create(&kernels::python::definition)
                                            : nullptr;
}
