// State that lasts as long as the process, and that a forked child does not inherit. All fork handling is
// here.
#pragma once

#include <pthread.h>

#include <new>

namespace foothill {

// A T that holds something which the child must give up. It is locked across the fork, so the child sees it
// whole.
template <class T>
concept ReleasedInChild = requires(T& state) {
  state.lock();
  state.unlock();
  state.release_in_child();
};

// The one T. It is never destroyed, since clients call from their static destructors. A forked child gets a
// new one, built over the old: that one's locks may be held by threads that the child does not have.
template <class T>
T& per_process() {
  static T* const instance = [] {
    if constexpr (ReleasedInChild<T>) {
      pthread_atfork([] { per_process<T>().lock(); }, [] { per_process<T>().unlock(); },
                     [] { per_process<T>().release_in_child(); });
    }
    pthread_atfork(nullptr, nullptr, [] { new (&per_process<T>()) T; });
    return new T;
  }();
  return *instance;
}

}  // namespace foothill
