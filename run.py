"""Set up whatever is missing, then open OCT Studio or run its tests. This needs only Python 3.11 or newer.

python run.py [ARGUMENTS]        the application, as `oct-studio [ARGUMENTS]`
python run.py test [ARGUMENTS]   the tests, as `pytest [ARGUMENTS]`
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
#: The release that the tests and the published figures use.
TORCH = "torch==2.13.0"
QT_PACKAGES = """
    fonts-dejavu-core libdbus-1-3 libegl1 libfontconfig1 libgl1 libgl1-mesa-dri libglib2.0-0 libglx-mesa0
    libxcb-cursor0 libxcb-icccm4 libxcb-image0 libxcb-keysyms1 libxcb-render-util0 libxcb-shape0
    libxcb-xinerama0 libxkbcommon-x11-0
"""
#: A screen; a DICOM validator; and an archive, which the tests start on loopback with certificates of their own.
TEST_PACKAGES = ["xvfb", "xauth", "dicom3tools", "orthanc", "openssl"]


def install_system_packages(wanted: list[str]) -> None:
    """On Debian and Ubuntu. Elsewhere Qt's wheels, or the desktop, bring what is needed."""
    if not shutil.which("apt-get"):
        return
    query = ["dpkg-query", "-W", "-f", "${db:Status-Status} ${Package} ${Provides}\n"]
    lines = subprocess.check_output(query, text=True).replace(",", " ").splitlines()
    present = {word for line in lines if line.startswith("installed") for word in line.split()}
    if missing := [name for name in wanted if name not in present]:
        print("Installing system packages:", *missing, file=sys.stderr)
        apt = [*(["sudo"] if os.geteuid() else []), "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
        subprocess.run([*apt, "update"], stdout=sys.stderr)
        subprocess.run([*apt, "install", "-y", *missing], stdout=sys.stderr, check=True)
        if "orthanc" in missing and shutil.which("systemctl"):  # Debian starts it as a service, open to the network.
            subprocess.run([*apt[:-4], "systemctl", "disable", "--now", "orthanc"], stdout=sys.stderr)


def install_project(extras: str) -> None:
    """Into `.venv`, and again only when the requirements change."""
    stamp, requirements = VENV / f"installed{extras}", (ROOT / "setup.cfg").read_bytes()
    if stamp.exists() and stamp.read_bytes() == requirements:
        return
    print(f"Installing OCT Studio into {VENV}. This takes a few minutes, once.", file=sys.stderr)
    if not PYTHON.exists():
        subprocess.run([sys.executable, "-m", "venv", VENV], check=True)
    subprocess.run([PYTHON, "-m", "pip", "install", "-q", TORCH, "-e", f".{extras}"], cwd=ROOT, check=True)
    subprocess.run([PYTHON, "-m", "compileall", "-q", "oct_studio", "plugins"], cwd=ROOT, check=True)  # As a wheel's.
    stamp.write_bytes(requirements)


def main(arguments: list[str]) -> int:
    testing = arguments[:1] == ["test"]
    packages = QT_PACKAGES.split() + (TEST_PACKAGES if testing else [])
    if sys.base_prefix == "/usr":
        packages.append("python3-venv")
    try:
        install_system_packages(packages)
        install_project("[dev]" if testing else "")
    except (OSError, subprocess.CalledProcessError) as error:
        print(f"Setting up failed: {error}", file=sys.stderr)
        return 1
    if not testing:
        return subprocess.call([PYTHON, ROOT / "main.py", *arguments])
    parallel = ["-n", str(min(os.cpu_count() or 1, 4)), "--dist", "worksteal"]
    return subprocess.call([PYTHON, "-m", "pytest", *parallel, *arguments[1:]], cwd=ROOT)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
