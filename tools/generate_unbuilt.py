"""Writes one library's share of src/abi/unbuilt.ini as C++. Usage: TABLE LIBRARY OUTPUT"""

import configparser
import json
import sys
from pathlib import Path

# No header declares them and they read no argument, so one prototype serves each way of failing.
DEFINITIONS = {
    "status": "int32_t {name}() {{ return abi::lack({quoted}, {feature}); }}",
    "hccl": "HcclResult {name}() {{ return abi::hccl_result(abi::lack({quoted}, {feature})); }}",
    "null": "void* {name}() {{ abi::lack({quoted}, {feature}); return nullptr; }}",
    "exception": "void {name}() {{ abi::throw_lack({quoted}, {feature}, {advice}); }}",
}


def main() -> None:
    table, library, output = sys.argv[1:]
    groups = configparser.ConfigParser()
    groups.read_string(Path(table).read_text())
    lines = ['#include "abi/unbuilt.h"', "using namespace foothill;", 'extern "C" {']
    for title in groups.sections():
        group = groups[title]
        if group["library"] != library:
            continue
        words = {
            "feature": json.dumps(group.get("feature", title)),
            "advice": json.dumps(group.get("advice", "")),
        }
        for way, definition in DEFINITIONS.items():
            names = group.get(way, "").split()
            lines += [definition.format(name=name, quoted=json.dumps(name), **words) for name in names]
    Path(output).write_text("\n".join([*lines, "}", ""]))


if __name__ == "__main__":
    main()
