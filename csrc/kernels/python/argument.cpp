#include "python/argument.h"

#include <cstring>

namespace kernels::python {
namespace {

// What a NumPy array's __array_struct__ points to. Unlike its buffer, this covers bfloat16.
struct NumPyInterface {
  static constexpr int kNativeOrder = 0x200, kWritable = 0x400;
  int two, ndim;
  char kind;
  int item_size, flags;
  std::intptr_t *shape, *strides;
  void* data;
};

Name array_struct("__array_struct__"), dtype("dtype"), requires_grad("requires_grad"),
    is_neg("is_neg");

// Looks in sys.modules only: an array of a library that nobody imported cannot exist.
Ref loaded_attribute(const char* module, const char* name) {
  PyObject* found = PyDict_GetItemString(PyImport_GetModuleDict(), module);
  Ref value(found ? PyObject_GetAttrString(found, name) : nullptr);
  PyErr_Clear();
  return value;
}

bool derives_from(PyTypeObject* type, const char* module, const char* name) {
  const Ref base = loaded_attribute(module, name);
  PyObject* object = base;
  return object && PyType_Check(object) &&
         PyType_IsSubtype(type, reinterpret_cast<PyTypeObject*>(object));
}

const dlpack::ExchangeApi* exchange_api(PyObject* type) {
  const Ref capsule(PyObject_GetAttrString(type, "__dlpack_c_exchange_api__"));
  const void* table =
      capsule ? PyCapsule_GetPointer(capsule, dlpack::ExchangeApi::kCapsule) : nullptr;
  PyErr_Clear();
  auto* api = static_cast<const dlpack::ExchangeApi*>(table);
  while (api && api->version.major_number != 1) api = api->older;
  return api && api->tensor_from_object ? api : nullptr;
}

Producer producer_of(PyObject* object) {
  constexpr unsigned kKnown = 8;
  static PyObject* types[kKnown];
  static Producer producers[kKnown];
  static unsigned next = 0;
  auto* type = reinterpret_cast<PyObject*>(Py_TYPE(object));
  for (unsigned i = 0; i < kKnown; ++i) {
    if (types[i] == type) return producers[i];
  }
  Producer found{Producer::kBuffer, exchange_api(type),
                 derives_from(Py_TYPE(object), "torch", "Tensor")};
  if (derives_from(Py_TYPE(object), "numpy", "ndarray")) {
    found.protocol = Producer::kNumPy;
  } else if (found.exchange) {
    found.protocol = Producer::kExchange;
  } else if (PyObject_HasAttrString(type, "__dlpack__")) {
    found.protocol = Producer::kDLPack;
  }
  const unsigned slot = next++ % kKnown;
  producers[slot] = found;
  const Ref evicted(std::exchange(types[slot], Py_NewRef(type)));
  return found;
}

bool is_numpy_bfloat16(PyObject* array) {
  static PyObject* known = nullptr;
  Ref type = dtype.of(array);
  if (type && type == known) return true;
  const Ref name(type ? PyObject_GetAttrString(type, "name") : nullptr);
  PyErr_Clear();
  if (!name || PyUnicode_CompareWithASCIIString(name, "bfloat16") != 0) return false;
  const Ref replaced(std::exchange(known, type.release()));
  return true;
}

// Puts the argument's name on the error that its own library raised.
bool unreadable(const char* name) {
  if (!PyErr_ExceptionMatches(PyExc_Exception) || PyErr_ExceptionMatches(PyExc_MemoryError)) {
    return false;
  }
  // PyTorch appends a C++ stack trace.
  const Ref lines(PyUnicode_FromFormat("%S\n", static_cast<PyObject*>(take_error())));
  const Ref first(
      lines ? PyUnicode_Substring(lines, 0, PyUnicode_FindChar(lines, '\n', 0, PY_SSIZE_T_MAX, 1))
            : nullptr);
  return first && fail(PyExc_TypeError, "%s cannot be read as a dense array: %U", name,
                       static_cast<PyObject*>(first));
}

}  // namespace

Argument::~Argument() {
  if (holds_buffer_) PyBuffer_Release(&buffer_);
}

bool Argument::is_elsewhere() const {
  return device_type != dlpack::kCpu && device_type != dlpack::kCudaHost &&
         device_type != dlpack::kRocmHost;
}

bool Argument::read() {
  producer = producer_of(object);
  switch (producer.protocol) {
    case Producer::kNumPy:
      return read_numpy();
    case Producer::kExchange:
      return read_exchange();
    case Producer::kDLPack:
      return read_dlpack();
    default:
      return read_buffer();
  }
}

template <class Length>
bool Argument::set_layout(void* data, int ndim, const Length* shape, const Length* strides,
                          Index unit) {
  if (ndim > kMaxDims) {
    return fail(PyExc_ValueError, "%s has %d axes; the limit is %d", name, ndim, kMaxDims);
  }
  array.data = static_cast<char*>(data);
  array.ndim = ndim;
  for (int d = 0; d < ndim; ++d) {
    array.shape[d] = shape[d];
    if (strides) array.strides[d] = shape[d] > 1 ? strides[d] * unit : 0;
  }
  if (!strides) array.set_contiguous_strides();
  return data || array.size() == 0 || fail(PyExc_TypeError, "%s holds no data", name);
}

bool Argument::read_numpy() {
  capsule_ = array_struct.of(object);
  const void* pointer = capsule_ ? PyCapsule_GetPointer(capsule_, nullptr) : nullptr;
  if (!pointer) return unreadable(name);
  const auto& view = *static_cast<const NumPyInterface*>(pointer);
  array.type = find_type([&](const Spelling& type, Index size) {
    return type.numpy_kind == view.kind && size == view.item_size;
  });
  if (!(view.flags & NumPyInterface::kNativeOrder) ||
      (array.type == Type::kBFloat16 && !is_numpy_bfloat16(object))) {
    array.type = Type::kOther;
  }
  writable = view.flags & NumPyInterface::kWritable;
  return set_layout(view.data, view.ndim, view.shape, view.strides, 1);
}

bool Argument::read_tensor(const dlpack::Tensor& tensor) {
  device_type = tensor.device_type;
  device = tensor.device_id;
  array.type = find_type([&](const Spelling& type, Index size) {
    return type.dlpack_code == tensor.code && size * 8 == tensor.bits && tensor.lanes == 1;
  });
  char* data = tensor.data ? static_cast<char*>(tensor.data) + tensor.byte_offset : nullptr;
  if (!set_layout(data, tensor.ndim, tensor.shape, tensor.strides, size_of(array.type)))
    return false;
  // DLPack drops PyTorch's lazy negation, which only strided views such as conj().imag carry.
  if (!producer.is_torch || (array.size() > 1 && array.is_contiguous())) return true;
  const Ref negated(is_neg.get() ? PyObject_CallMethodObjArgs(object, is_neg.get(), nullptr)
                                 : nullptr);
  if (negated != Py_True) return negated != nullptr;
  return fail(PyExc_ValueError, "%s is a lazily negated view; pass %s.resolve_neg()", name, name);
}

bool Argument::read_exchange() {
  dlpack::Tensor tensor;
  if (producer.exchange->tensor_from_object(object, &tensor) != 0) return unreadable(name);
  writable = true;
  return read_tensor(tensor);
}

bool Argument::read_dlpack() {
  const Ref place(PyObject_CallMethod(object, "__dlpack_device__", nullptr));
  if (!place || !PyArg_Parse(place, "(ii)", &device_type, &device)) return unreadable(name);
  static Imported exporter("manyarch.kernels._interchange", "export");
  return is_elsewhere() || read_capsule(exporter.call("(O)", object));
}

bool Argument::read_capsule(Ref capsule) {
  capsule_ = std::move(capsule);
  if (!capsule_) return unreadable(name);
  // The capsule is left unclaimed, so it releases the tensor when this argument goes.
  if (PyCapsule_IsValid(capsule_, dlpack::Managed::kCapsule)) {
    writable = true;
    const void* pointer = PyCapsule_GetPointer(capsule_, dlpack::Managed::kCapsule);
    return read_tensor(static_cast<const dlpack::Managed*>(pointer)->tensor);
  }
  const void* pointer = PyCapsule_GetPointer(capsule_, dlpack::ManagedVersioned::kCapsule);
  if (!pointer) return unreadable(name);
  const auto& managed = *static_cast<const dlpack::ManagedVersioned*>(pointer);
  if (managed.version.major_number != 1) {
    return fail(PyExc_TypeError, "%s uses DLPack %u; only version 1 is supported", name,
                managed.version.major_number);
  }
  writable = !(managed.flags & (dlpack::kReadOnly | dlpack::kCopied));
  return read_tensor(managed.tensor);
}

bool Argument::read_buffer() {
  if (!PyObject_CheckBuffer(object)) {
    return fail(PyExc_TypeError,
                "%s must be an array (NumPy, PyTorch, or any with DLPack or the buffer protocol), "
                "not %S",
                name, Py_TYPE(object));
  }
  if (PyObject_GetBuffer(object, &buffer_, PyBUF_RECORDS_RO) < 0) return unreadable(name);
  holds_buffer_ = true;
  const char* format = buffer_.format ? buffer_.format : "B";
  if (*format == '@' || *format == '=' || *format == (PY_BIG_ENDIAN ? '>' : '<')) ++format;
  array.type = find_type([&](const Spelling& type, Index size) {
    return *format && std::strcmp(type.buffer_format, format) == 0 && size == buffer_.itemsize;
  });
  writable = !buffer_.readonly;
  return set_layout(buffer_.buf, buffer_.ndim, buffer_.shape, buffer_.strides, 1);
}

bool Argument::check_no_gradient() const {
  if (!producer.is_torch) return true;
  const Ref required = requires_grad.of(object);
  if (required != Py_True) return required != nullptr;
  static PyObject* const is_grad_enabled = loaded_attribute("torch", "is_grad_enabled").release();
  const Ref enabled(is_grad_enabled ? PyObject_CallNoArgs(is_grad_enabled) : Py_NewRef(Py_True));
  if (enabled != Py_True) return enabled != nullptr;
  return fail(PyExc_ValueError,
              "%s requires grad, and these kernels have no backward pass; "
              "pass %s.detach(), or call under torch.no_grad()",
              name, name);
}

bool Argument::mark_written() const {
  if (!producer.is_torch) return true;
  static PyObject* const increment =
      loaded_attribute("torch.autograd.graph", "increment_version").release();
  return !increment || Ref(PyObject_CallFunctionObjArgs(increment, object, nullptr)) != nullptr;
}

Ref Argument::type_name() const {
  if (array.type != Type::kOther) return Ref(PyUnicode_FromString(spelling(array.type).name));
  if (holds_buffer_) return Ref(PyUnicode_FromFormat("buffer format '%s'", buffer_.format));
  const Ref type = dtype.of(object);
  PyErr_Clear();
  return Ref(type ? PyObject_Str(type) : PyUnicode_FromString("another type"));
}

}  // namespace kernels::python
