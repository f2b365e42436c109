// Callbacks that a stream hands to a thread of the client's, which takes them with aclrtProcessReport.
#pragma once

#include "runtime/stream.h"

namespace foothill::runtime {

// `thread` is a pthread_t. A stream has one such thread, and a thread may serve many streams.
void subscribe(uint64_t thread, const Stream& stream);
void unsubscribe(uint64_t thread, const Stream& stream);

// If it blocks, the stream's later work waits until the callback has returned.
void launch_callback(Stream& stream, std::function<void()> callback, bool blocks);

// Runs one callback on this thread. Gives thread_not_subscribed or report_timed_out rather than failing, as
// clients poll and expect both.
Status process_report(Deadline deadline);

}  // namespace foothill::runtime
