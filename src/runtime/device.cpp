#include "runtime/device.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <deque>

#include "base/error.h"
#include "base/host/per_process.h"
#include "base/settings.h"
#include "device/observer.h"

namespace foothill::runtime {
namespace {

constexpr const char* kVisibleDevices = "ASCEND_RT_VISIBLE_DEVICES";

struct Devices {
  std::once_flag once;
  std::atomic<bool> settled = false;
  std::deque<Device> all;
};

int count_from_environment() {
  const char* list = std::getenv(kVisibleDevices);
  return list == nullptr ? settings().devices : count_visible(list, settings().devices);
}

std::deque<Device>& settled_devices() {
  auto& devices = per_process<Devices>();
  if (devices.settled) return devices.all;
  observers();  // may fail, which it must not do once there is work or memory to undo
  const int count = count_from_environment();
  std::call_once(devices.once, [&] {
    for (int id = 0; id < count; ++id) devices.all.emplace_back(id);
    devices.settled = true;
  });
  return devices.all;
}

}  // namespace

OverflowMode Device::overflow_mode() const {
  return chosen_mode_.load().value_or(chip().saturates_by_default() ? OverflowMode::saturate
                                                                    : OverflowMode::inf_nan);
}

void Device::set_overflow_mode(OverflowMode mode) {
  if (mode == OverflowMode::inf_nan && chip().overflow == Overflow::saturates_only) {
    refuse_runtime_call("{} can only saturate.", chip().name);
  }
  if (mode == OverflowMode::saturate && chip().overflow == Overflow::inf_only) {
    refuse_runtime_call("{} cannot saturate.", chip().name);
  }
  chosen_mode_ = mode;
}

size_t Device::free_bytes() const {
  const size_t capacity = settings().memory_bytes;
  return capacity - std::min<size_t>(used_bytes_, capacity);
}

Charge::Charge(Device& device, size_t bytes) : device_(device), bytes_(bytes) {
  const size_t capacity = settings().memory_bytes;
  size_t used = device.used_bytes_;
  do {
    if (bytes > capacity - used && std::ranges::none_of(observers(), &Observer::overcommits)) {
      fail(Status::out_of_memory,
           "Device {} has {} of its {} bytes free, and {} were asked for. --memory or FOOTHILL_MEMORY sets "
           "its capacity.",
           device.id(), capacity - used, capacity, bytes);
    }
  } while (!device.used_bytes_.compare_exchange_weak(used, used + bytes));
  notify(&Observer::usage_changed, device.id(), used + bytes);
}

Charge::~Charge() { notify(&Observer::usage_changed, device_.id(), device_.used_bytes_ -= bytes_); }

// torch_npu counts by the same rule in Python (pytorch:torch_npu/npu/__init__.py), and the two must agree.
int count_visible(std::string_view list, int installed) {
  const char* next = list.data();
  const char* const end = next + list.size();
  int count = 0;
  for (unsigned previous = 0, id = 0;; previous = id) {
    const auto [stop, error] = std::from_chars(next, end, id);
    if (error != std::errc()) return count;
    if (count > 0 && id <= previous) return 0;
    if (id >= installed) return count;
    ++count;
    if (stop == end || *stop != ',') return count;
    next = stop + 1;
  }
}

int device_count() {
  const auto& devices = per_process<Devices>();
  return devices.settled ? devices.all.size() : count_from_environment();
}

Device& device(int64_t id) {
  std::deque<Device>& devices = settled_devices();
  if (id >= 0 && id < devices.size()) return devices[id];
  const char* list = std::getenv(kVisibleDevices);
  fail(Status::invalid_device,
       "There is no device {}: this process sees {}{}. --devices or FOOTHILL_DEVICES sets how many exist.",
       id, devices.size(),
       list == nullptr ? "" : text(" of {}, under {}='{}'", settings().devices, kVisibleDevices, list));
}

}  // namespace foothill::runtime
