#include "comm/transport/options.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>

#include <algorithm>
#include <array>
#include <limits>
#include <memory>
#include <vector>

#include "base/variables.h"

namespace foothill::comm {
namespace {

constexpr int kConnectSeconds = 120;
constexpr int kExecSeconds = 1836;  // what torch_npu's watchdog assumes
constexpr int kMaxSeconds = std::numeric_limits<int>::max();

struct Interface {
  std::string name;
  std::string address;
  uint32_t host;
  bool loopback;
};

// Those that are up and have an IPv4 address, with the loopback last.
std::vector<Interface> interfaces() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return {};
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);
  std::vector<Interface> found;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    const auto* place = reinterpret_cast<const sockaddr_in*>(entry->ifa_addr);
    if (place == nullptr || place->sin_family != AF_INET || (entry->ifa_flags & IFF_UP) == 0) continue;
    std::array<char, INET_ADDRSTRLEN> address{};
    found.push_back({.name = entry->ifa_name,
                     .address = inet_ntop(AF_INET, &place->sin_addr, address.data(), address.size()),
                     .host = place->sin_addr.s_addr,
                     .loopback = (entry->ifa_flags & IFF_LOOPBACK) != 0});
  }
  std::ranges::stable_partition(found, [](const Interface& interface) { return !interface.loopback; });
  return found;
}

// Prefixes with commas between them. A leading ^ inverts the list, and then = asks for whole names.
bool selects(std::string_view list, std::string_view name) {
  const auto strip = [&](char mark) {
    const bool marked = list.starts_with(mark);
    list.remove_prefix(marked ? 1 : 0);
    return marked;
  };
  const bool inverted = strip('^');
  const bool whole = strip('=');
  do {
    const std::string_view item = list.substr(0, list.find(','));
    if (!item.empty() && (whole ? name == item : name.starts_with(item))) return !inverted;
    list.remove_prefix(item.size());
  } while (strip(','));
  return inverted;
}

Interface chosen_interface() {
  const std::string address = variable("HCCL_IF_IP", "");
  const std::string names = variable("HCCL_SOCKET_IFNAME", "");
  if (address.empty() && names.empty()) return {.host = htonl(INADDR_LOOPBACK), .loopback = true};
  std::string choices;
  for (const Interface& interface : interfaces()) {
    if (address.empty() ? selects(names, folded(interface.name)) : address == interface.address) {
      return interface;
    }
    choices += text("{}{} ({})", choices.empty() ? "" : ", ", interface.name, interface.address);
  }
  if (address.empty()) malformed("HCCL_SOCKET_IFNAME", text("a match for an interface: {}", choices));
  malformed("HCCL_IF_IP", text("the IPv4 address of an interface: {}", choices));
}

}  // namespace

Options read_options() {
  const Interface interface = chosen_interface();
  return {
      .interface = interface.name,
      .host = interface.host,
      .connect_timeout =
          std::chrono::seconds(whole_number("HCCL_CONNECT_TIMEOUT", kConnectSeconds, 1, kMaxSeconds)),
      .exec_timeout = std::chrono::seconds(whole_number("HCCL_EXEC_TIMEOUT", kExecSeconds, 0, kMaxSeconds)),
  };
}

}  // namespace foothill::comm
