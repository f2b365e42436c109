// The host's side of SiLU: its definition, and the tiling that deals the elements out to the cores.
#include "register/op_def_registry.h"
#include "register/tilingdata_base.h"
#include "tiling/platform/platform_ascendc.h"

namespace optiling {

BEGIN_TILING_DATA_DEF(SiluTiling)
TILING_DATA_FIELD_DEF(uint64_t, count);
TILING_DATA_FIELD_DEF(uint32_t, tile);
END_TILING_DATA_DEF;
REGISTER_TILING_DATA_CLASS(Silu, SiluTiling)

static ge::graphStatus Tile(gert::TilingContext* context) {
  constexpr uint32_t kTile = 4096;
  const uint64_t count = context->GetInputShape(0)->GetStorageShape().GetShapeSize();
  const uint64_t cores = platform_ascendc::PlatformAscendC(context->GetPlatformInfo()).GetCoreNumAiv();
  SiluTiling tiling;
  tiling.set_count(count);
  tiling.set_tile(kTile);
  tiling.SaveToBuffer(context->GetRawTilingData()->GetData(), context->GetRawTilingData()->GetCapacity());
  context->GetRawTilingData()->SetDataSize(tiling.GetDataSize());
  return context->SetBlockDim(std::min(cores, (count + kTile - 1) / kTile));
}

}  // namespace optiling

namespace ops {

class Silu : public OpDef {
 public:
  explicit Silu(const char* name) : OpDef(name) {
    Input("x").ParamType(REQUIRED).DataType({ge::DT_FLOAT, ge::DT_FLOAT16});
    Output("y").ParamType(REQUIRED).DataType({ge::DT_FLOAT, ge::DT_FLOAT16});
    AICore().SetTiling(optiling::Tile).AddConfig("ascend910b").AddConfig("ascend910_93");
  }
};

OP_ADD(Silu);

}  // namespace ops
