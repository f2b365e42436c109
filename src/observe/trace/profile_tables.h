// The files of a profile (pytorch:torch_npu/profiler/analysis/prof_parse/_cann_file_parser.py).
#pragma once

#include <span>
#include <string>

#include "device/observer.h"

namespace foothill::observe {

// Times are nanoseconds of CLOCK_MONOTONIC_RAW, as the client's own are.
struct ProfiledTask {
  struct Launch {
    int64_t time = 0;  // 0 if it is not known
    int thread = 0;
  };

  std::string name;
  StreamId stream;
  bool is_kernel;                    // and not a copy or a memset
  std::shared_ptr<const Call> call;  // may be null
  Launch launch;
  int64_t start;
  int64_t end;
};

int64_t profile_time();

void write_profile(const std::string& folder, std::span<const ProfiledTask> tasks);

}  // namespace foothill::observe
