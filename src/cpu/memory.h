// Device memory, which on this back end is anonymous host pages.
#pragma once

#include <cstddef>
#include <cstdint>

namespace foothill::cpu {

std::byte* map_pages(size_t bytes);
void unmap_pages(std::byte* address, size_t bytes) noexcept;
void remap_pages(std::byte* to, std::byte* from, size_t bytes);
void replace_pages(std::byte* address, size_t bytes);

// memmove and memset, on every thread of the pool if the range is long. See device/zero_fill.h too.
void transfer_bytes(std::byte* to, const std::byte* from, size_t bytes);
void set_bytes(std::byte* to, uint8_t value, size_t bytes);

}  // namespace foothill::cpu
