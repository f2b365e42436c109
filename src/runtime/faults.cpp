#include "runtime/faults.h"

#include <algorithm>
#include <new>

#include "base/error.h"

namespace foothill::runtime {
namespace {

[[noreturn]] void throw_with_culprit(const Fault& fault) {
  try {
    std::rethrow_exception(fault.cause);
  } catch (const Error& error) {
    fail(error.status(), "{}: {}", fault.culprit, error.what());
  } catch (const std::bad_alloc&) {
    fail(Status::out_of_memory, "{}: The host has no memory left.", fault.culprit);
  } catch (const std::exception& error) {
    fail(Status::internal, "{}: {}", fault.culprit, error.what());
  }
}

}  // namespace

void Faults::add_stream() {
  const std::lock_guard lock(mutex_);
  pending_.reserve(pending_.size() + streams_ + 1);
  ++streams_;
}

void Faults::remove_stream() {
  const std::lock_guard lock(mutex_);
  --streams_;
}

void Faults::add(Fault fault) {
  const std::lock_guard lock(mutex_);
  if (std::ranges::find(pending_, fault.stream, &Fault::stream) != pending_.end()) return;
  pending_.push_back(std::move(fault));
  any_ = true;
}

void Faults::report(FunctionRef<bool(const Fault&)> relevant) {
  if (!any_) return;
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find_if(pending_, relevant);
  if (found == pending_.end()) return;
  const Fault fault = std::move(*found);
  pending_.erase(found);
  any_ = !pending_.empty();
  throw_with_culprit(fault);
}

void Faults::report_any() {
  report([](const Fault&) { return true; });
}

}  // namespace foothill::runtime
