// Chooses the back end and the observers.
#include "cpu/backend.h"
#include "device/observer.h"
#include "observe/census.h"
#include "observe/checker.h"
#include "observe/porting.h"
#include "observe/python_frames.h"
#include "observe/tracer.h"
#include "runtime/interrupts.h"

namespace foothill {
namespace {

// Never destroyed: clients call from their static destructors.
std::span<Observer* const> choose_observers() {
  std::vector<Observer*> chosen = {observe::census(),      observe::checker(),     observe::nan_checker(),
                                   observe::chip_critic(), observe::port_survey(), observe::tracer()};
  std::erase(chosen, nullptr);
  static const auto& kept = *new std::vector(chosen);
  return kept;
}

// torch_npu waits for the device in an exit handler, which is then the outermost frame.
bool client_is_exiting() {
  std::string outermost;
  observe::visit_python_frames(observe::python_thread(), [&](const observe::PythonFrame& frame) {
    outermost = frame.file();
    return true;
  });
  return outermost.find("/torch_npu/") != std::string::npos;
}

// As the library loads, so that a handler which the program sets after its imports replaces ours.
[[gnu::constructor]] void arrange_interrupts() { runtime::listen_for_interrupts(client_is_exiting); }

}  // namespace

Backend& backend() {
  static Backend& chosen = observe::guarded(cpu::backend());
  return chosen;
}

std::span<Observer* const> observers() {
  static const std::span<Observer* const> chosen = choose_observers();
  return chosen;
}

}  // namespace foothill
