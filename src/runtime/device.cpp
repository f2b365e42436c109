#include "runtime/device.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <deque>

#include <numeric>
#include "base/error.h"
#include "base/host/per_process.h"
#include "base/settings.h"
#include "device/observer.h"
#include "runtime/usage_board.h"

namespace foothill::runtime {
namespace {

constexpr const char* kVisibleDevices = "ASCEND_RT_VISIBLE_DEVICES";

struct Devices {
  std::once_flag once;
  std::atomic<bool> settled = false;
  std::deque<Device> all;
};

std::vector<int> visible_by_environment() {
  if (const char* list = std::getenv(kVisibleDevices)) return visible_devices(list, settings().devices);
  std::vector<int> all(settings().devices);
  std::iota(all.begin(), all.end(), 0);
  return all;
}

std::deque<Device>& settled_devices() {
  auto& devices = per_process<Devices>();
  if (devices.settled) return devices.all;
  observers();  // may fail, which it must not do once there is work or memory to undo
  const std::vector<int> visible = visible_by_environment();
  std::call_once(devices.once, [&] {
    for (int id = 0; id < visible.size(); ++id) devices.all.emplace_back(id, visible[id]);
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
  for (size_t peak = device.peak_bytes_;
       peak < used + bytes && !device.peak_bytes_.compare_exchange_weak(peak, used + bytes);) {
  }
  post_usage(device.physical_id(), static_cast<int64_t>(bytes));
  notify(&Observer::usage_changed, device.id(), used + bytes);
}

Charge::~Charge() {
  post_usage(device_.physical_id(), -static_cast<int64_t>(bytes_));
  notify(&Observer::usage_changed, device_.id(), device_.used_bytes_ -= bytes_);
}

// torch_npu counts by the same rule in Python (pytorch:torch_npu/npu/__init__.py), and the two must agree.
std::vector<int> visible_devices(std::string_view list, int installed) {
  const char* next = list.data();
  const char* const end = next + list.size();
  for (std::vector<int> visible;;) {
    unsigned id = 0;
    const auto [stop, error] = std::from_chars(next, end, id);
    if (error != std::errc()) return visible;
    if (!visible.empty() && id <= visible.back()) return {};
    if (id >= installed) return visible;
    visible.push_back(static_cast<int>(id));
    if (stop == end || *stop != ',') return visible;
    next = stop + 1;
  }
}

int device_count() {
  const auto& devices = per_process<Devices>();
  return devices.settled ? devices.all.size() : visible_by_environment().size();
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
