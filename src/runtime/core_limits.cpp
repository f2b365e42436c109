#include "runtime/core_limits.h"

#include "base/chip.h"
#include "runtime/context.h"

namespace foothill::runtime {
namespace {

thread_local std::weak_ptr<Stream> threads_stream;

uint32_t cores_of_chip(CoreKind kind) {
  return kind == CoreKind::cube ? chip().cube_cores : chip().vector_cores;
}

}  // namespace

void CoreLimits::set(CoreKind kind, uint32_t cores) {
  if (cores == 0 || cores > cores_of_chip(kind))
    refuse_runtime_call("value is {}, but {} has from 1 to {} such cores.", cores, chip().name,
                        cores_of_chip(kind));
  limits_[static_cast<size_t>(kind)] = cores;
}

void CoreLimits::reset() {
  for (auto& limit : limits_) limit = 0;
}

uint32_t cores_of(const Device& device, CoreKind kind) {
  const uint32_t own = device.core_limits.of(kind);
  return own != 0 ? own : cores_of_chip(kind);
}

uint32_t cores_of(const Stream& stream, CoreKind kind) {
  const uint32_t own = stream.core_limits.of(kind);
  return own != 0 ? own : cores_of(stream.device(), kind);
}

uint32_t cores_of_this_thread(CoreKind kind) {
  if (const std::shared_ptr<Stream> stream = threads_stream.lock()) return cores_of(*stream, kind);
  const Device* device = find_current_device();
  return device != nullptr ? cores_of(*device, kind) : cores_of_chip(kind);
}

void use_limits_of(Stream& stream) { threads_stream = stream.weak_from_this(); }

void stop_using_limits_of(const Stream& stream) {
  if (threads_stream.lock().get() == &stream) threads_stream.reset();
}

}  // namespace foothill::runtime
