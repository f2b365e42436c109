// The operators need no setting up of their own. MindSpore calls these around them.
#include "abi/guard.h"
#include "aclnn/aclnn_base.h"
#include "base/settings.h"

using namespace foothill;

aclnnStatus aclnnInit(const char* /*configPath*/) {
  return abi::guard(__func__, [] { settings(); });
}

aclnnStatus aclnnFinalize() { return 0; }

// Clients bracket each call with these, so that the vendor's descriptors come from an arena. Ours are freed
// one by one.
extern "C" int InitHugeMemThreadLocal(void* /*argument*/, bool /*synchronizes*/) { return 0; }
extern "C" void UnInitHugeMemThreadLocal(void* /*argument*/, bool /*synchronizes*/) {}
extern "C" void ReleaseHugeMem(void* /*argument*/, bool /*synchronizes*/) {}
