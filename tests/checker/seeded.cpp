// Bugs, each with its repair. usage: seeded NAME [repaired]
// A finding must cite the line marked `here`, and its other side the line marked `there`.
#include <acl/acl.h>
#include <aclnnop/aclnn_sort.h>
#include <aclnnop/aclnn_sqrt.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>

// Macros, so that a call's line is its user's.
#define ALLOCATE(bytes)                                     \
  ({                                                        \
    void* memory;                                           \
    aclrtMalloc(&memory, bytes, ACL_MEM_MALLOC_HUGE_FIRST); \
    memory;                                                 \
  })
#define ZEROS(bytes)                     \
  ({                                     \
    void* zeros = ALLOCATE(bytes);       \
    aclrtMemset(zeros, bytes, 0, bytes); \
    zeros;                               \
  })
#define SQRT(in, out, on) \
  (aclnnSqrtGetWorkspaceSize(in, out, &size, &executor) || aclnnSqrt(nullptr, 0, executor, on))

namespace {

constexpr size_t kBytes = 8 * sizeof(float);

bool repaired;
aclrtStream first, second;
void *a, *b;  // kBytes of zeros each
float host[8];
uint64_t size;
aclOpExecutor* executor;

aclTensor* floats(void* memory, int64_t count = 8, int64_t stride = 1, int64_t offset = 0) {
  return aclCreateTensor(&count, 1, ACL_FLOAT, &stride, offset, ACL_FORMAT_ND, &count, 1, memory);
}

aclrtEvent recorded_on(aclrtStream stream) {
  aclrtEvent event;
  aclrtCreateEvent(&event);
  aclrtRecordEvent(event, stream);
  return event;
}

void finish_and_free(void* memory) {
  aclrtSynchronizeStream(first);
  aclrtFree(memory);
}

}  // namespace

void overrun() {
  void* small = ALLOCATE(repaired ? kBytes : kBytes / 2);  // there
  SQRT(floats(a), floats(small), first);                   // here
  finish_and_free(small);
}

void copy_overrun() {
  void* small = ZEROS(kBytes / 2);                                                              // there
  aclrtMemcpy(host, kBytes, small, repaired ? kBytes / 2 : kBytes, ACL_MEMCPY_DEVICE_TO_HOST);  // here
  aclrtFree(small);
}

void use_after_free() {
  void* gone = ZEROS(kBytes);
  if (!repaired) aclrtFree(gone);  // there
  void* next = ZEROS(kBytes);
  SQRT(floats(gone), floats(next), first);  // here
  finish_and_free(next);
  if (repaired) aclrtFree(gone);
}

void workspace_freed_early() {
  const int64_t count = 4, stride = 1;
  aclTensor* indices = aclCreateTensor(&count, 1, ACL_INT64, &stride, 0, ACL_FORMAT_ND, &count, 1, b);
  aclnnSortGetWorkspaceSize(floats(a, 4), true, 0, false, floats(a, 4), indices, &size, &executor);  // here
  void* workspace = ALLOCATE(size);
  aclnnSort(workspace, size, executor, first);
  usleep(10000);  // the work has long ended, but nothing says so
  if (repaired) aclrtSynchronizeStream(first);
  aclrtFree(workspace);  // there
}

void replay_after_free() {
  void* input = ZEROS(kBytes);
  aclmdlRI graph;
  aclmdlRICaptureBegin(first, ACL_MODEL_RI_CAPTURE_MODE_GLOBAL);
  SQRT(floats(input), floats(b), first);  // here
  aclmdlRICaptureEnd(first, &graph);
  if (!repaired) aclrtFree(input);  // there
  aclmdlRIExecuteAsync(graph, first);
  if (repaired) finish_and_free(input);
}

void half_written() {
  void* fresh = ALLOCATE(kBytes);  // there
  aclrtMemset(fresh, kBytes, 0, repaired ? kBytes : kBytes / 2);
  aclrtMemcpy(a, kBytes, fresh, kBytes, ACL_MEMCPY_DEVICE_TO_DEVICE);
  SQRT(floats(a, 4), floats(b, 4), first);
  for (int repeat = 0; repeat < 3; ++repeat) SQRT(floats(a), floats(b), first);  // here
  finish_and_free(fresh);
}

void unordered_streams() {
  SQRT(floats(a), floats(b), first);  // there
  if (repaired) aclrtStreamWaitEvent(second, recorded_on(first));
  SQRT(floats(b), floats(b), second);  // here
}

void event_recorded_too_soon() {
  aclrtEvent event = recorded_on(first);
  aclrtMemsetAsync(a, kBytes, 0, kBytes, first);  // there
  if (repaired) aclrtRecordEvent(event, first);
  aclrtStreamWaitEvent(second, event);
  SQRT(floats(a), floats(b), second);  // here
}

void chain_of_streams() {
  aclrtStream third;
  aclrtCreateStream(&third);
  SQRT(floats(a), floats(b), first);  // there
  if (repaired) aclrtStreamWaitEvent(third, recorded_on(first));
  aclrtSynchronizeEvent(recorded_on(third));
  aclrtMemsetAsync(a, kBytes, 0, kBytes, second);  // here
}

void interleaved_writes() {
  SQRT(floats(a, 4), floats(b, 4, 2), first);                     // there
  SQRT(floats(a, 3), floats(b, 3, 2, repaired ? 1 : 2), second);  // here
}

void blocking_copy() {
  SQRT(floats(a), floats(b), first);  // there
  for (aclrtStreamStatus status = ACL_STREAM_STATUS_NOT_READY;
       repaired && status != ACL_STREAM_STATUS_COMPLETE;) {
    aclrtStreamQuery(first, &status);
  }
  aclrtMemcpy(host, kBytes, b, kBytes, ACL_MEMCPY_DEVICE_TO_HOST);  // here
}

void pinned_source_freed() {
  void* pinned;
  aclrtMallocHost(&pinned, kBytes);
  aclrtMemcpyAsync(a, kBytes, pinned, kBytes, ACL_MEMCPY_HOST_TO_DEVICE, first);  // here
  if (repaired) aclrtSynchronizeEvent(recorded_on(first));
  aclrtFreeHost(pinned);  // there
}

void other_device() {
  aclrtSetDevice(repaired ? 0 : 1);
  void* far = ZEROS(kBytes);  // there
  aclrtSetDevice(0);
  aclrtMemcpyAsync(a, kBytes, far, kBytes, ACL_MEMCPY_DEVICE_TO_DEVICE, first);
  SQRT(floats(far), floats(b), first);  // here
  finish_and_free(far);
}

void host_reads_device() {
  void* memory = ZEROS(kBytes);  // there
  aclrtMemcpy(host, kBytes, memory, kBytes, ACL_MEMCPY_DEVICE_TO_HOST);
  host[1] = *static_cast<volatile float*>(repaired ? host : memory);  // here
  aclrtFree(memory);
}

void never_freed() {
  static void* kept[2];
  for (void*& each : kept) each = ALLOCATE(kBytes);  // here
  if (repaired) std::atexit([] { aclrtFree(kept[0]), aclrtFree(kept[1]); });
}

void root_of_a_negative() {
  host[5] = repaired ? 1 : -1;
  aclrtMemcpy(a, kBytes, host, kBytes, ACL_MEMCPY_HOST_TO_DEVICE);
  SQRT(floats(a), floats(b), first);  // here
  SQRT(floats(b), floats(a), first);
}

void null_pointer() { *static_cast<volatile float*>(nullptr) = 1; }

void forks_and_crashes() {
  SQRT(floats(a), floats(b), first);
  if (fork() == 0) {
    aclrtCreateStream(&first);
    void* fresh = ALLOCATE(kBytes);
    SQRT(floats(fresh), floats(fresh), first);
    _exit(0);
  }
  wait(nullptr);
  for (int repeat = 0; repeat < 11; ++repeat) SQRT(floats(a), floats(b), first);
  std::abort();
}

int main(int count, char** words) {
#define NAMED(function) \
  {                     \
    #function, function \
  }
  const std::map<std::string, void (*)()> functions = {
      NAMED(overrun),           NAMED(copy_overrun),
      NAMED(use_after_free),    NAMED(workspace_freed_early),
      NAMED(replay_after_free), NAMED(half_written),
      NAMED(unordered_streams), NAMED(event_recorded_too_soon),
      NAMED(chain_of_streams),  NAMED(interleaved_writes),
      NAMED(blocking_copy),     NAMED(pinned_source_freed),
      NAMED(other_device),      NAMED(host_reads_device),
      NAMED(never_freed),       NAMED(root_of_a_negative),
      NAMED(null_pointer),      NAMED(forks_and_crashes)};
  repaired = count > 2;
  if (aclInit(nullptr) != ACL_SUCCESS) return std::fputs(aclGetRecentErrMsg(), stderr), 1;
  aclrtSetDevice(0);
  aclrtCreateStream(&first);
  aclrtCreateStream(&second);
  a = ZEROS(kBytes);
  b = ZEROS(kBytes);
  functions.at(words[1])();
  aclrtSynchronizeDevice();
  aclrtFree(a);
  aclrtFree(b);
  return aclFinalize();
}
