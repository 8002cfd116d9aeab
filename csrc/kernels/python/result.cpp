#include "python/result.h"

#include <algorithm>
#include <atomic>
#include <new>

#include "block.h"

namespace kernels::python {
namespace {

// A result's memory. DLPack consumers may let go of it on any thread, without the GIL.
struct Storage {
  Storage(const Array& layout, Index bytes)
      : block(round_up(bytes, 8) + 2 * layout.ndim * Index{sizeof(std::int64_t)}), bytes(bytes) {
    if (!block.data()) return;
    const Type type = layout.type;
    auto* shape = reinterpret_cast<std::int64_t*>(block.data() + round_up(bytes, 8));
    auto* strides = shape + layout.ndim;
    for (int d = 0; d < layout.ndim; ++d) {
      shape[d] = layout.shape[d];
      strides[d] = layout.strides[d] / size_of(type);
    }
    const auto bits = static_cast<std::uint8_t>(8 * size_of(type));
    const dlpack::Tensor tensor{
        block.data(), dlpack::kCpu, 0, layout.ndim, spelling(type).dlpack_code, bits, 1,
        shape,        strides,      0};
    const auto deleter = [](auto* managed) { static_cast<Storage*>(managed->context)->release(); };
    versioned = {{1, 0}, this, deleter, 0, tensor};
    legacy = {tensor, this, deleter};
  }

  void release() {
    if (--owners == 0) delete this;
  }

  Block block;  // The values, then their shape and strides.
  Index bytes;
  std::atomic<int> owners{1};
  dlpack::ManagedVersioned versioned;
  dlpack::Managed legacy;
};

// The Python object that lends a Storage out, as flat bytes or through DLPack.
struct Memory {
  PyObject_HEAD Storage* storage;
};

PyTypeObject* memory_type = nullptr;

Storage& storage_of(PyObject* self) { return *reinterpret_cast<Memory*>(self)->storage; }

void memory_dealloc(PyObject* self) {
  storage_of(self).release();
  PyObject_Free(self);
  Py_DECREF(reinterpret_cast<PyObject*>(memory_type));
}

int memory_buffer(PyObject* self, Py_buffer* view, int flags) {
  const Storage& storage = storage_of(self);
  return PyBuffer_FillInfo(view, self, storage.block.data(), storage.bytes, 0, flags);
}

template <class Managed>
PyObject* capsule_for(Storage& storage, Managed& managed) {
  PyObject* capsule = PyCapsule_New(&managed, Managed::kCapsule, [](PyObject* self) {
    if (!PyCapsule_IsValid(self, Managed::kCapsule)) return;  // A consumer claimed it.
    auto* unclaimed = static_cast<Managed*>(PyCapsule_GetPointer(self, Managed::kCapsule));
    unclaimed->deleter(unclaimed);
  });
  if (capsule) ++storage.owners;
  return capsule;
}

PyObject* memory_dlpack(PyObject* self, PyObject*, PyObject* keywords) {
  const auto option = [&](const char* name) {
    PyObject* value = keywords ? PyDict_GetItemString(keywords, name) : nullptr;
    return value ? value : Py_None;
  };
  if (option("copy") == Py_True) return PyErr_Format(PyExc_BufferError, "copy=True is not offered");
  Storage& storage = storage_of(self);
  return option("max_version") == Py_None ? capsule_for(storage, storage.legacy)
                                          : capsule_for(storage, storage.versioned);
}

PyObject* memory_device(PyObject*, PyObject*) { return Py_BuildValue("(ii)", dlpack::kCpu, 0); }

Ref as_numpy(const Argument& like, const Array& layout, PyObject* memory) {
  static Imported ndarray("numpy", "ndarray");
  static PyObject* dtypes[kTypeCount];
  if (!ndarray.get()) return Ref();
  PyObject*& dtype = dtypes[static_cast<int>(layout.type)];
  if (!dtype && layout.type == like.array.type)
    dtype = PyObject_GetAttrString(like.object, "dtype");
  if (!dtype && !PyErr_Occurred()) dtype = PyUnicode_FromString(spelling(layout.type).name);
  const Ref shape = dtype ? shape_tuple(layout) : Ref();
  if (!shape) return Ref();
  return Ref(PyObject_CallFunctionObjArgs(ndarray.get(), static_cast<PyObject*>(shape), dtype,
                                          memory, nullptr));
}

Ref as_other(const Argument& like, const Array& layout, PyObject* memory) {
  static Imported wrap("manyarch.kernels._interchange", "wrap");
  const Ref shape = shape_tuple(layout);
  if (!shape) return Ref();
  return wrap.call("OOOs", like.object, memory, static_cast<PyObject*>(shape),
                   spelling(layout.type).buffer_format);
}

}  // namespace

bool prepare_results() {
  static PyMethodDef methods[] = {
      {"__dlpack__", reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(memory_dlpack)),
       METH_VARARGS | METH_KEYWORDS, nullptr},
      {"__dlpack_device__", memory_device, METH_NOARGS, nullptr},
      {}};
  static PyType_Slot slots[] = {{Py_tp_dealloc, reinterpret_cast<void*>(memory_dealloc)},
                                {Py_bf_getbuffer, reinterpret_cast<void*>(memory_buffer)},
                                {Py_tp_methods, methods},
                                {}};
  static PyType_Spec spec = {"manyarch.kernels._native.Memory", sizeof(Memory), 0,
                             Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
  if (!memory_type) memory_type = reinterpret_cast<PyTypeObject*>(PyType_FromSpec(&spec));
  return memory_type;
}

Ref new_result(const Argument& like, Array& layout) {
  // In floating point, since the result of broadcast or empty arguments can overflow an integer.
  double bytes = static_cast<double>(size_of(layout.type));
  for (int d = 0; d < layout.ndim; ++d)
    bytes *= static_cast<double>(std::max<Index>(layout.shape[d], 1));
  if (bytes > 0x1p62) return Ref(PyErr_NoMemory());
  layout.set_contiguous_strides();
  auto* storage = new (std::nothrow) Storage(layout, layout.size() * size_of(layout.type));
  if (!storage || !storage->block.data()) {
    delete storage;
    return Ref(PyErr_NoMemory());
  }
  layout.data = storage->block.data();

  if (like.producer.protocol == Producer::kExchange) {
    void* object = nullptr;
    const bool made = like.producer.exchange->managed_to_object(&storage->versioned, &object) == 0;
    return Ref(made ? static_cast<PyObject*>(object) : nullptr);
  }
  Memory* memory = PyObject_New(Memory, memory_type);
  if (!memory) {
    delete storage;
    return Ref();
  }
  memory->storage = storage;
  const Ref owner(reinterpret_cast<PyObject*>(memory));
  return like.producer.protocol == Producer::kNumPy ? as_numpy(like, layout, owner)
                                                    : as_other(like, layout, owner);
}

}  // namespace kernels::python
