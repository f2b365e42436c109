// The file that Foothill's compilers write in place of a device binary: a shared object for the host, then a
// manifest in JSON, the manifest's length in 8 bytes, and "FOOTHILL".
#pragma once

#include <memory>
#include <nlohmann/json.hpp>
#include <span>

namespace foothill::kernel {

class Binary {
 public:
  // Any other is taken to be a card's.
  static bool is_ours(std::span<const std::byte> bytes);

  // As Module's constructor.
  explicit Binary(std::span<const std::byte> bytes);

  const nlohmann::json& manifest() const { return manifest_; }
  // The address of one of its functions, which keeps the code loaded.
  std::shared_ptr<void> symbol(const char* name) const;

 private:
  nlohmann::json manifest_;
  std::shared_ptr<void> library_;
};

}  // namespace foothill::kernel
