// The bundled UCC, which is loaded when a communicator first needs it.
#pragma once

#include <ucc/api/ucc.h>

#include <string>
#include <string_view>

#include "base/error.h"

#define FOOTHILL_UCC_FUNCTIONS(X) \
  X(status_string)                \
  X(lib_config_read)              \
  X(lib_config_release)           \
  X(init_version)                 \
  X(context_config_read)          \
  X(context_config_modify)        \
  X(context_config_release)       \
  X(context_create)               \
  X(context_destroy)              \
  X(context_progress)             \
  X(team_create_post)             \
  X(team_create_test)             \
  X(team_destroy)                 \
  X(collective_init) X(collective_post) X(collective_finalize) X(dt_create_generic) X(dt_destroy)

namespace foothill::comm {

struct Ucc {
#define FOOTHILL_MEMBER(name) decltype(&ucc_##name) name;
  FOOTHILL_UCC_FUNCTIONS(FOOTHILL_MEMBER)
#undef FOOTHILL_MEMBER
};

const Ucc& ucc();

class UccFailure : public Error {
 public:
  using Error::Error;
};

// Throws UccFailure if the status is an error. False if it says that the work goes on.
bool ended(ucc_status_t status, std::string_view doing);

// A context for one communicator at a time. With no interface it has only shared memory, and opens no port.
class Context {
 public:
  explicit Context(const std::string& interface);
  Context(const Context&) = delete;
  // UCC cannot cancel anything, so unless it was released, its state is left as it is and never runs again.
  // Either way its port closes.
  ~Context();

  ucc_context_h handle() const { return handle_; }

  // For when its team is gone, and no call is under way.
  void release() noexcept;

 private:
  ucc_context_h handle_ = nullptr;
  bool networked_;
  int listener_ = -1;
};

}  // namespace foothill::comm
