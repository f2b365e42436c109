#include "comm/ucc.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <mutex>
#include <utility>
#include <vector>

#include "base/error.h"
#include "comm/random_bits.h"

namespace foothill::comm {
namespace {

void* found(void* address) {
  if (address == nullptr) fail(Status::internal, "The bundled UCC cannot be loaded: {}", dlerror());
  return address;
}

void* open_bundle() {
  // By its whole path: under a sanitizer, dlopen does not use its caller's search path.
  Dl_info self{};
  dladdr(reinterpret_cast<void*>(&open_bundle), &self);
  const std::string path = self.dli_fname;
  const std::string folder = path.substr(0, path.rfind('/') + 1);
  return found(dlopen((folder + "libfoothill_ucc.so").c_str(), RTLD_NOW | RTLD_LOCAL));
}

Ucc load() {
  void* const library = open_bundle();
  Ucc functions{};
#define FOOTHILL_BIND(name) \
  functions.name = reinterpret_cast<decltype(functions.name)>(found(dlsym(library, "foothill_ucc_" #name)));
  FOOTHILL_UCC_FUNCTIONS(FOOTHILL_BIND)
#undef FOOTHILL_BIND
  return functions;
}

// UCC tells processes apart by their kernel's boot id and their pid, and two containers may share both. No
// call of its interface changes the first, so this overwrites it: the first field of its ucc_proc_info_t.
void make_identity_unique() {
  *static_cast<uint64_t*>(found(dlsym(open_bundle(), "foothill_ucc_local_proc"))) = random_bits<uint64_t>();
}

// `prefix` picks the settings in the toolkit's etc/ucx/ucx.conf.
ucc_lib_h open_library(const char* prefix) {
  ucc_lib_config_h config = nullptr;
  ended(ucc().lib_config_read(prefix, nullptr, &config), "read its settings");
  const ucc_lib_params_t parameters{.mask = UCC_LIB_PARAM_FIELD_THREAD_MODE,
                                    .thread_mode = UCC_THREAD_MULTIPLE};
  ucc_lib_h library = nullptr;
  const ucc_status_t status = ucc().init_version(UCC_API_MAJOR, UCC_API_MINOR, &parameters, config, &library);
  ucc().lib_config_release(config);
  ended(status, "start");
  make_identity_unique();
  return library;
}

// Given no way to reach the other ranks, UCC has UCX report a dead peer rather than abort the process.
ucc_context_h open_context(ucc_lib_h library, const std::string& interface) {
  ucc_context_config_h config = nullptr;
  ended(ucc().context_config_read(library, nullptr, &config), "read its settings");
  ucc_status_t status = ucc().context_config_modify(config, nullptr, "NET_DEVICES",
                                                    interface.empty() ? "all" : interface.c_str());
  const ucc_context_params_t parameters{.mask = UCC_CONTEXT_PARAM_FIELD_TYPE, .type = UCC_CONTEXT_EXCLUSIVE};
  ucc_context_h context = nullptr;
  if (status == UCC_OK) status = ucc().context_create(library, &parameters, config, &context);
  ucc().context_config_release(config);
  ended(status, "open its transports");
  return context;
}

int take_listener() {
  return reinterpret_cast<int (*)()>(found(dlsym(open_bundle(), "foothill_take_listener")))();
}

// UCX still owns the number, so something that stays silent takes the socket's place.
void stop_listening(int socket) {
  const int silent = eventfd(0, EFD_CLOEXEC);
  if (silent < 0) return;
  dup3(silent, socket, O_CLOEXEC);
  close(silent);
}

struct Contexts {
  const pid_t owner = getpid();
  std::mutex mutex;
  ucc_lib_h local = nullptr;
  ucc_lib_h networked = nullptr;
  std::vector<ucc_context_h> idle;  // local ones, which are slow to make
};

Contexts& contexts() {
  static auto& instance = *new Contexts;
  return instance;
}

}  // namespace

const Ucc& ucc() {
  static const Ucc functions = load();
  return functions;
}

bool ended(ucc_status_t status, std::string_view doing) {
  if (status < 0)
    throw UccFailure(Status::rank_lost, text("UCC could not {}: {}.", doing, ucc().status_string(status)));
  return status == UCC_OK;
}

Context::Context(const std::string& interface) : networked_(!interface.empty()) {
  Contexts& all = contexts();
  if (all.owner != getpid()) {
    reject("This process was forked from one that had made a communicator, so it cannot. Spawn it instead.");
  }
  const std::lock_guard lock(all.mutex);
  if (!networked_ && !all.idle.empty()) {
    handle_ = all.idle.back();
    all.idle.pop_back();
    return;
  }
  ucc_lib_h& library = networked_ ? all.networked : all.local;
  if (library == nullptr) library = open_library(networked_ ? "FOOTHILL_NETWORK" : "FOOTHILL_LOCAL");
  take_listener();  // that of an attempt which failed
  handle_ = open_context(library, interface);
  listener_ = take_listener();
}

Context::~Context() {
  if (handle_ != nullptr && listener_ >= 0) stop_listening(listener_);
}

void Context::release() {
  const ucc_context_h context = std::exchange(handle_, nullptr);
  if (networked_) {
    ucc().context_destroy(context);
    return;
  }
  const std::lock_guard lock(contexts().mutex);
  contexts().idle.push_back(context);
}

}  // namespace foothill::comm
