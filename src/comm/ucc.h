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
ucc_context_h borrow_context(const std::string& interface);

// Contexts are kept for the next communicator, since closing one waits for peers that may be busy or gone.
void return_context(const std::string& interface, ucc_context_h context);

}  // namespace foothill::comm
