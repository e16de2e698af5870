"""How long opening a cube takes, beside eyepy and OCT-Converter: `python benchmarks/readers.py`.

Each reader is timed until it has the pixels that it would display, and the lines and photograph if it reads them.
The files are written here, from a real macular cube where `OCT_STUDIO_DATA` names the public data, and else from noise.
Imports are not timed. eyepy is not a dependency: `pip install eyepy` to include it.
"""

import contextlib
import io
import logging
import os
import struct
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import imagecodecs
import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import clinic_files
from makers import vol_bytes
from oct_studio import api

REPEATS = 5
Reader = Callable[[Path], object]


def source_cube() -> np.ndarray:
    if "OCT_STUDIO_DATA" in os.environ:
        return api.load(Path(os.environ["OCT_STUDIO_DATA"]) / "cube_spectralis").scans[0].pixels
    return np.random.default_rng(0).integers(0, 255, (145, 496, 512), np.uint8)


def write_files(folder: Path) -> dict[str, Path]:
    cube = source_cube()
    spectralis, topcon = cube[:97], np.pad(cube[:128], ((0, 0), (0, 389), (0, 0)), "reflect")
    lines = np.broadcast_to(np.array([150.0, 250, 170])[:, None], (97, 3, 512))
    ends = [(1.5, 7.5 - i / 16, 7.5, 7.5 - i / 16) for i in range(97)]
    vol = bytearray(vol_bytes(pixels=(spectralis / np.float32(255)) ** 4, ends_mm=ends, pattern=3, lines=lines))
    width, height = struct.unpack_from("<2i", vol, 48)
    vol[2048 : 2048 + width * height] = bytes(768 * 768)
    struct.pack_into("<2i2d", vol, 48, 768, 768, 9 / 768, 9 / 768)
    contours = [clinic_files.topcon_line(b"RETINA_%d" % n, np.full((128, 512), 700 - 30 * n)) for n in range(1, 5)]
    # Topcon's own frames are lossy, at about a tenth of their size.
    clinic_files.jpeg_2000 = lambda frame: imagecodecs.jpeg2k_encode(frame, 33, codecformat="j2k", reversible=False)
    photograph = np.stack([np.pad(cube[0], ((0, 1040), (0, 1536)), "reflect")] * 3, axis=-1)
    contours += clinic_files.topcon_photograph(photograph, (686, 438, 1379, 1132))
    cirrus = np.pad(cube[:128], ((0, 0), (0, 528), (0, 0)), "reflect")
    contents = {
        "a.vol": vol,
        "a.e2e": clinic_files.vol_as_e2e(bytes(vol)),
        "a.fda": clinic_files.topcon_bytes("FDA", topcon, 0, more=contours),
        "a.fds": clinic_files.topcon_bytes("FDS", topcon, 0),
        "P1_Macular Cube 512x128_3-25-2019_9-5-2_OD_sn1_cube_z.img": cirrus.tobytes(),
        "a.OCT": np.resize(cube, (304, 304, 640)).astype("<f4").tobytes(),
        "a.txt": b"OCT Window Height = 640\nXY Scan Length = 304\nXY Scan Usage = 304\n",
    }
    for name, content in contents.items():
        (folder / name).write_bytes(content)
    clinic_files.write_dicom(
        folder / "a.dcm", cirrus, [clinic_files.at_height(-0.05 * i) for i in range(128)], Manufacturer="Any"
    )
    return {path.suffix: path for path in sorted(folder.iterdir()) if path.suffix != ".txt"}


def peers() -> dict[str, dict[str, Reader]]:
    from oct_converter import readers

    np.fromstring = np.frombuffer  # OCT-Converter 0.7 needs this function, which NumPy 2 dropped.

    def converter(kind: type) -> Reader:
        def read(path: Path) -> object:
            volumes = kind(path).read_oct_volume()
            if path.suffix == ".fda":
                kind(path).read_fundus_image()
            return np.ascontiguousarray((volumes[0] if isinstance(volumes, list) else volumes).volume)

        return read

    kinds = {".e2e": "E2E", ".fda": "FDA", ".fds": "FDS", ".img": "IMG", ".OCT": "POCT", ".dcm": "Dicom"}
    table = {"OCT-Converter": {suffix: converter(getattr(readers, name)) for suffix, name in kinds.items()}}
    with contextlib.suppress(ImportError):
        import eyepy

        table["eyepy"] = {
            ".vol": lambda path: eyepy.import_heyex_vol(path).data,
            ".e2e": lambda path: eyepy.import_heyex_e2e(path).data,
            ".fda": lambda path: eyepy.import_topcon_fda(path).data,
        }
    return table


def seconds(read: Reader, path: Path) -> tuple[float, float]:
    """The least wall time and the least CPU time of several runs."""
    runs = []
    for _ in range(REPEATS):
        start = time.perf_counter(), time.process_time()
        with contextlib.redirect_stdout(io.StringIO()):
            read(path)
        runs.append((time.perf_counter() - start[0], time.process_time() - start[1]))
        if runs[-1][1] > 2:
            break
    return min(wall for wall, _ in runs), min(cpu for _, cpu in runs)


def main() -> None:
    warnings.simplefilter("ignore")
    logging.disable()
    others = peers()
    print("Format, reader: wall s, CPU s (how many times as long as OCT Studio)")
    with tempfile.TemporaryDirectory() as parent:
        (folder := Path(parent) / "cubes").mkdir()
        for suffix, path in write_files(folder).items():
            if sys.argv[1:] and suffix not in sys.argv[1:]:
                continue
            wall, cpu = seconds(api.load, path)
            print(f"{suffix} {api.load(path).scans[0].shape}, OCT Studio: {wall:.3f}, {cpu:.3f}")
            for name, table in others.items():
                try:
                    if suffix in table:
                        their_wall, their_cpu = seconds(table[suffix], path)
                        ratios = f"{their_wall / wall:.1f}, {their_cpu / cpu:.1f}"
                        print(f"    {name}: {their_wall:.3f}, {their_cpu:.3f} ({ratios})")
                except Exception as error:
                    print(f"    {name} fails: {error!r:.100}")


if __name__ == "__main__":
    main()
