#include "comm/transport/ucc.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <cstdlib>
#include <mutex>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/host/random_bits.h"
#include "base/host/threads.h"
#include "base/host/toolkit.h"
#include "base/log.h"

namespace foothill::comm {
namespace {

void* found(void* address) {
  if (address == nullptr) fail(Status::internal, "The bundled UCC cannot be loaded: {}", dlerror());
  return address;
}

void* open_bundle() {
  // By its whole path: under a sanitizer, dlopen does not use its caller's search path.
  return found(dlopen(toolkit_path("lib64/libfoothill_ucc.so").c_str(), RTLD_NOW | RTLD_LOCAL));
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

// Those of cmake/bundled_system.cpp.
template <class Signature>
Signature* system_hook(const char* name) {
  return reinterpret_cast<Signature*>(found(dlsym(open_bundle(), name)));
}

int take_listener() { return system_hook<int()>("foothill_take_listener")(); }

// UCX still owns the number, so something that stays silent takes the socket's place.
void stop_listening(int socket) {
  if (socket < 0) return;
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
  std::mutex closing;               // held by a thread that is closing one, except while it pauses
};

Contexts& contexts() {
  static auto& instance = *new Contexts;
  return instance;
}

void pause_closing() {
  contexts().closing.unlock();
  std::this_thread::sleep_for(std::chrono::milliseconds(10));
  contexts().closing.lock();
}

// Closing waits until each peer has answered or gone, and a peer may be busy for hours, or waiting for us.
void close_in_background(ucc_context_h context) {
  // UCX must not run while exit() takes it apart.
  [[maybe_unused]] static const int registered = std::atexit([] {
    if (contexts().owner == getpid()) contexts().closing.lock();
  });
  start_thread([context, hook = system_hook<void(void (*)())>("foothill_call_before_polls")] {
    const std::lock_guard lock(contexts().closing);
    hook(pause_closing);
    ucc().context_destroy(context);
  }).detach();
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
    refuse_runtime_call(
        "This process was forked from one that had made a communicator, so it cannot. Spawn it instead.");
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
  if (handle_ != nullptr) stop_listening(listener_);
}

void Context::release() noexcept try {
  ucc_context_h context = std::exchange(handle_, nullptr);
  if (networked_) {
    stop_listening(listener_);
    return close_in_background(context);
  }
  const std::lock_guard lock(contexts().mutex);
  contexts().idle.push_back(context);
} catch (const std::exception& error) {
  log_line(LogLevel::warning, "A communicator's context is left open: {}", error.what());
}

}  // namespace foothill::comm
