// The devices that this process sees.
#pragma once

#include <atomic>
#include <cstddef>
#include <optional>
#include <string_view>
#include <vector>

#include "runtime/core_limits.h"
#include "runtime/load_meter.h"

namespace foothill::runtime {

// What an fp16 result becomes when it overflows. Numbered as aclrtFloatOverflowMode.
enum class OverflowMode : uint8_t { saturate, inf_nan };

class Device {
 public:
  Device(int id, int physical_id) : id_(id), physical_id_(physical_id) {}

  int id() const { return id_; }
  // Its number among all devices, visible or not.
  int physical_id() const { return physical_id_; }

  OverflowMode overflow_mode() const;
  // Fails if the chip lacks the mode.
  void set_overflow_mode(OverflowMode mode);

  // Between aclrtSetDevice and aclrtResetDevice.
  bool active() const { return active_; }
  void set_active(bool active) { active_ = active; }

  size_t free_bytes() const;
  size_t used_bytes() const { return used_bytes_; }
  size_t peak_bytes() const { return peak_bytes_; }
  LoadMeter& meter() { return meter_; }

  CoreLimits core_limits;
  std::atomic<uint64_t> aborts = 0;  // how often its work has been aborted

 private:
  friend class Charge;

  int id_;
  int physical_id_;
  std::atomic<std::optional<OverflowMode>> chosen_mode_;
  std::atomic<bool> active_ = false;
  std::atomic<size_t> used_bytes_ = 0;
  std::atomic<size_t> peak_bytes_ = 0;
  LoadMeter meter_;
};

// A share of a device's memory capacity, held for this object's lifetime.
class Charge {
 public:
  // Fails with Status::out_of_memory if the device has less than that free.
  Charge(Device& device, size_t bytes);
  Charge(const Charge&) = delete;
  ~Charge();

  const Device& device() const { return device_; }

 private:
  Device& device_;
  size_t bytes_;
};

// Those of `installed` devices that a value of ASCEND_RT_VISIBLE_DEVICES leaves.
std::vector<int> visible_devices(std::string_view list, int installed);

// Follows the environment until a device is first used, as scripts set the variable after asking.
int device_count();

// Fails with Status::invalid_device unless `id` is below device_count().
Device& device(int64_t id);

}  // namespace foothill::runtime
