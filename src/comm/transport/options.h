// What the HCCL_ variables ask for. They are read whenever a communicator or its root info is made.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace foothill::comm {

struct Options {
  // From HCCL_IF_IP or HCCL_SOCKET_IFNAME. Without either, the name is empty and the host is the loopback.
  std::string interface;
  uint32_t host;
  std::chrono::seconds connect_timeout;  // HCCL_CONNECT_TIMEOUT
  std::chrono::seconds exec_timeout;     // HCCL_EXEC_TIMEOUT; 0 means none
};

// Fails, naming the variable, if one is malformed or matches no interface.
Options read_options();

}  // namespace foothill::comm
