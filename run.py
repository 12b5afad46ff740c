"""Set up a private environment in `.venv`, then run `hcrf` or the tests in it.

python run.py review            open napari on the built-in sample
python run.py classify SLIDE    or any other hcrf command
python run.py test              run the tests; further words go to pytest
"""

import hashlib
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")


def install(extras: str) -> None:
    """Once, and again when the requirements change."""
    requirements = b"".join((ROOT / name).read_bytes() for name in ("setup.cfg", "training/setup.cfg"))
    stamp = ENVIRONMENT / f"installed-{extras}-{hashlib.sha256(requirements).hexdigest()[:12]}"
    if stamp.exists():
        return
    print(f"Installing into {ENVIRONMENT}. PyTorch is large, so this takes some minutes.", file=sys.stderr)
    if not PROGRAMS.exists():
        venv.create(ENVIRONMENT, with_pip=True)
    pip = [PROGRAMS / "python", "-m", "pip", "install", "--quiet", "-e", f".[{extras}]", "-e", "./training"]
    if subprocess.call(pip, cwd=ROOT, stdout=sys.stderr):
        sys.exit("The installation failed; pip's reason is above.")
    stamp.touch()


def main(words: list[str]) -> int:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("napari-hcrf needs Python 3.11 or later.")
    if words[:1] != ["test"]:
        install("all")
        return subprocess.call([PROGRAMS / "hcrf", *(words or ["review"])])
    install("all,test")
    needs_screen = not os.environ.get("DISPLAY") and shutil.which("xvfb-run")
    screen = ["xvfb-run", "--auto-servernum", "--server-args=-screen 0 1600x1000x24"] if needs_screen else []
    return subprocess.call([*screen, PROGRAMS / "python", "-m", "pytest", *words[1:]], cwd=ROOT)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
