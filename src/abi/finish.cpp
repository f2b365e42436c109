// What the pytest plug-in and foothill.start need in order to hear of late faults in time.
#include "abi/guard.h"
#include "runtime/exit.h"
#include "runtime/streams.h"

namespace foothill::abi {

// Waits for the streams of every device. Clears one fault and gives its text, or else null.
extern "C" const char* foothill_finish_work() {
  const int32_t status = guard("At the test's end", [] {
    runtime::drain_all();
    runtime::faults().report_any();
  });
  return status == 0 ? nullptr : take_error_text();
}

// Lets queued work run as far as it would at exit.
extern "C" void foothill_finish_at_exit() {
  guard(__func__, [] { runtime::drain_before_exit(); });
}

}  // namespace foothill::abi
