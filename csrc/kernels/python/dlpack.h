// The parts of the DLPack 1.3 ABI that this module uses. https://dmlc.github.io/dlpack/
#pragma once

#include <cstdint>

namespace dlpack {

constexpr std::int32_t kCpu = 1, kCudaHost = 3, kRocmHost = 11;
constexpr std::uint64_t kReadOnly = 1, kCopied = 2;

struct Version {
  std::uint32_t major_number, minor_number;
};

struct Tensor {
  void* data;
  std::int32_t device_type, device_id;
  std::int32_t ndim;
  std::uint8_t code, bits;
  std::uint16_t lanes;
  std::int64_t* shape;
  std::int64_t* strides;  // In elements. Null means contiguous.
  std::uint64_t byte_offset;
};

struct Managed {
  static constexpr const char* kCapsule = "dltensor";
  Tensor tensor;
  void* context;
  void (*deleter)(Managed*);
};

struct ManagedVersioned {
  static constexpr const char* kCapsule = "dltensor_versioned";
  Version version;
  void* context;
  void (*deleter)(ManagedVersioned*);
  std::uint64_t flags;
  Tensor tensor;
};

// What a type's __dlpack_c_exchange_api__ points to. The functions return 0 on success.
struct ExchangeApi {
  static constexpr const char* kCapsule = "dlpack_exchange_api";
  Version version;
  const ExchangeApi* older;
  void* allocate;
  void* managed_from_object;
  int (*managed_to_object)(ManagedVersioned*, void** object);
  int (*tensor_from_object)(void* object, Tensor*);  // May be null.
  int (*current_stream)(std::int32_t device_type, std::int32_t device_id, void** stream);
};

}  // namespace dlpack
