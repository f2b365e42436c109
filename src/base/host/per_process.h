// State that lasts as long as the process, and that a forked child does not inherit.
#pragma once

#include <pthread.h>

#include <new>

namespace foothill {

// The one T. It is never destroyed, since clients call from their static destructors. A forked child gets a
// new one, built over the old: that one's locks may be held by threads that the child does not have.
template <class T>
T& per_process() {
  static T* const instance = [] {
    pthread_atfork(nullptr, nullptr, [] { new (&per_process<T>()) T; });
    return new T;
  }();
  return *instance;
}

}  // namespace foothill
