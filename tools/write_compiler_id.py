"""Names the kernel compiler by a hash of its sources, so that no cache serves what another one compiled."""

import hashlib
import sys
from pathlib import Path


def main(id_file: Path, version_file: Path, *sources: Path) -> None:
    compiler = hashlib.sha256(b"".join(source.read_bytes() for source in sorted(sources))).hexdigest()[:16]
    versions = (Path(__file__).parents[1] / "toolkit/ascend_toolkit_install.info").read_text()
    for path, text in ((id_file, compiler), (version_file, f"{versions}kernel_compiler={compiler}\n")):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
