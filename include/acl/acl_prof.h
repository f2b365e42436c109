/* Profiling sessions. A stop writes the tables of every device's tasks, in the host's times. */
#ifndef FOOTHILL_ACL_ACL_PROF_H_
#define FOOTHILL_ACL_ACL_PROF_H_

#include "acl_base.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
  ACL_AICORE_ARITHMETIC_UTILIZATION = 0,
  ACL_AICORE_PIPE_UTILIZATION = 1,
  ACL_AICORE_MEMORY_BANDWIDTH = 2,
  ACL_AICORE_L0B_AND_WIDTH = 3,
  ACL_AICORE_RESOURCE_CONFLICT_RATIO = 4,
  ACL_AICORE_MEMORY_UB = 5,
  ACL_AICORE_L2_CACHE = 6,
  ACL_AICORE_MEMORY_ACCESS = 8,
  ACL_AICORE_NONE = 0xFF
} aclprofAicoreMetrics;

typedef struct aclprofConfig aclprofConfig;
typedef struct aclprofAicoreEvents aclprofAicoreEvents;

/* torch_npu's headers name these two. */
typedef struct aclprofStepInfo aclprofStepInfo;
typedef enum { ACL_STEP_START, ACL_STEP_END } aclprofStepTag;

aclError aclprofInit(const char* resultPath, size_t length);
aclError aclprofFinalize(void);
aclprofConfig* aclprofCreateConfig(uint32_t* deviceIds, uint32_t deviceCount, aclprofAicoreMetrics metrics,
                                   const aclprofAicoreEvents* events, uint64_t dataTypes);
aclError aclprofDestroyConfig(const aclprofConfig* config);
aclError aclprofStart(const aclprofConfig* config);
aclError aclprofStop(const aclprofConfig* config);

#ifdef __cplusplus
}
#endif

#endif
