// Calls that a card has and Foothill lacks. A kernel that uses one does not compile.
#pragma once

#define FOOTHILL_UNBUILT(Name)                                                                           \
  template <class... Types, class... Arguments>                                                          \
  void Name(Arguments&&...) {                                                                            \
    static_assert(sizeof...(Arguments) < 0, #Name " is not built in Foothill. A real card may run it."); \
  }

namespace AscendC {

FOOTHILL_UNBUILT(LoadData)
FOOTHILL_UNBUILT(LoadDataWithTranspose)
FOOTHILL_UNBUILT(Mmad)
FOOTHILL_UNBUILT(Fixpipe)
FOOTHILL_UNBUILT(InitConstValue)
FOOTHILL_UNBUILT(Gatherb)
FOOTHILL_UNBUILT(AscendQuant)
FOOTHILL_UNBUILT(AscendDequant)
FOOTHILL_UNBUILT(AscendAntiQuant)
FOOTHILL_UNBUILT(SelectWithBytesMask)
FOOTHILL_UNBUILT(SoftmaxFlash)

}  // namespace AscendC

FOOTHILL_UNBUILT(copy_gm_to_ubuf)
FOOTHILL_UNBUILT(copy_ubuf_to_gm)
FOOTHILL_UNBUILT(copy_gm_to_cbuf)
FOOTHILL_UNBUILT(load_cbuf_to_ca)
FOOTHILL_UNBUILT(load_cbuf_to_cb)
FOOTHILL_UNBUILT(mad)

#undef FOOTHILL_UNBUILT

#define __simt_vf__ _Pragma("GCC error \"The 950's SIMT is not built in Foothill. A real card may run it.\"")
#define __VEC_SCOPE__ \
  _Pragma("GCC error \"The 950's register API is not built in Foothill. A real card may run it.\"")
