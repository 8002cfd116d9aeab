// Reads an array argument in place: from NumPy, through DLPack, or through the buffer protocol.
#pragma once

#include "python/common.h"
#include "python/dlpack.h"

namespace kernels::python {

// How the arrays of one Python type are read. Found once for each type.
struct Producer {
  enum Protocol { kNumPy, kExchange, kDLPack, kBuffer } protocol;
  const dlpack::ExchangeApi* exchange;
  bool is_torch;
};

class Argument {
 public:
  Argument(const char* name, PyObject* object) : name(name), object(object) {}
  ~Argument();

  // Whether the caller gave anything but None.
  explicit operator bool() const { return object && object != Py_None; }

  // Fills in the fields below. Of a kDLPack array that is elsewhere it finds only the device: the
  // layout comes from a capsule that is made for a stream.
  bool read();
  bool read_capsule(Ref capsule);
  // Whether it is outside the CPU's memory.
  bool is_elsewhere() const;
  // Fails for a tensor whose autograd graph the result would lack.
  bool check_no_gradient() const;
  // Tells autograd that the array changed.
  bool mark_written() const;
  Ref type_name() const;

  const char* const name;
  PyObject* const object;
  Array array;
  Producer producer{};
  int device_type = dlpack::kCpu, device = 0;
  bool writable = false;

 private:
  bool read_numpy();
  bool read_exchange();
  bool read_dlpack();
  bool read_buffer();
  bool read_tensor(const dlpack::Tensor& tensor);
  template <class Length>
  bool set_layout(void* data, int ndim, const Length* shape, const Length* strides, Index unit);

  Ref capsule_;
  Py_buffer buffer_;
  bool holds_buffer_ = false;
};

}  // namespace kernels::python
