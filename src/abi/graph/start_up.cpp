// What MindSpore calls of the graph engine as it starts and ends, even if it never builds a graph. Nothing
// reads what it registers. The rest of the engine is in unbuilt.ini.
#include <cstdint>
#include <map>
#include <memory>

// The names have libstdc++'s old strings in them, so they are spelled out.
#define SYMBOL(name) __asm__(#name)

// As the client's inline code copies and destroys it.
struct Prototype {
  void* virtual_table = nullptr;
  std::shared_ptr<void> contents;
};

Prototype create_prototype() SYMBOL(_ZN2ge15OperatorFactory14CreateOperatorEPKcS2_);
Prototype create_prototype() { return {}; }

extern "C" {

void register_operator() SYMBOL(_ZN2ge23OperatorCreatorRegisterC1ERKSsRKSt8functionIFNS_8OperatorES2_EE);
void register_operator() {}

void register_operator_by_c_string()
    SYMBOL(_ZN2ge23OperatorCreatorRegisterC1EPKcRKSt8functionIFNS_8OperatorERKNS_12AscendStringEEE);
void register_operator_by_c_string() {}

void register_shape_function() SYMBOL(_ZN2ge22InferShapeFuncRegisterC1ERKSsRKSt8functionIFjRNS_8OperatorEEE);
void register_shape_function() {}

// The client's own inline code fills the map with descriptions of statuses.
void* status_descriptions() SYMBOL(_ZN2ge13StatusFactory8InstanceEv);
void* status_descriptions() {
  static auto* const descriptions = new std::map<uint32_t, void*>;
  return descriptions;
}

// For a by-name operator with attributes, MindSpore wants a prototype to ask for defaults. An empty one
// serves while all are given, and asking it fails by name. An operator that Foothill lacks is refused when it
// runs.
bool has_prototype() SYMBOL(_ZN2ge15OperatorFactory9IsExistOpEPKc);
bool has_prototype() { return true; }

uint32_t initialize_engine() SYMBOL(_ZN2ge12GEInitializeERKSt3mapISsSsSt4lessISsESaISt4pairIKSsSsEEE);
uint32_t initialize_engine() { return 0; }

uint32_t finalize_engine() SYMBOL(_ZN2ge10GEFinalizeEv);
uint32_t finalize_engine() { return 0; }
}
