"""DNG files, read by their tags: LibRaw rounds their levels, misreads some patterns and lacks JPEG XL."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tifffile

from burstzoom.core.camera import Lens
from burstzoom.core.errors import FrameError
from burstzoom.core.geometry import Box
from burstzoom.core.spaces import xy_to_xyz
from burstzoom.core.tags import Tags
from burstzoom.files.opcodes import Opcode, parse_opcodes, read_lens, read_polynomials
from burstzoom.files.orientation import Orientation
from burstzoom.files.read import libraw
from burstzoom.files.read.exif import read_tags
from burstzoom.files.read.sensor import COPY_AGAIN, Sensor, check_size, shift_pattern

CFA, LINEAR_RAW = 32803, 34892
CFA_SIZE, CFA_PATTERN, CFA_COLOURS, CFA_LAYOUT = 33421, 33422, 50710, 50711
VERSION, BACKWARD_VERSION, UNIQUE_MODEL = 50706, 50707, 50708
LINEARISATION, BLACK_SIZE, BLACK, BLACK_BY_COLUMN, BLACK_BY_ROW, WHITE = range(50712, 50718)
CROP_ORIGIN, CROP_SIZE, MATRIX_1, MATRIX_2 = range(50719, 50723)
ANALOG_BALANCE, NEUTRAL, WHITE_XY, BASELINE_EXPOSURE = range(50727, 50731)
ILLUMINANT_1, ILLUMINANT_2, ACTIVE_AREA, NOISE_PROFILE = 50778, 50779, 50829, 51041
OPCODES_1, OPCODES_2, OPCODES_3 = 51008, 51009, 51022
ROW_INTERLEAVE, COLUMN_INTERLEAVE = 50975, 52547
# The model's name, matrices, calibration, lens range and embedded profile: all still true of a merged picture.
COLOUR_TAGS = (UNIQUE_MODEL, *range(50721, 50725), ANALOG_BALANCE, 50736, ILLUMINANT_1, ILLUMINANT_2, 50931, 50932)
COLOUR_TAGS += (*range(50936, 50943), 50964, 50965, 50981, 50982, 51107, 51108)

_READ = {
    *COLOUR_TAGS,
    274,
    CFA_SIZE,
    CFA_PATTERN,
    *range(50710, 50731),
    ACTIVE_AREA,
    OPCODES_1,
    OPCODES_2,
    OPCODES_3,
    NOISE_PROFILE,
    ROW_INTERLEAVE,
    COLUMN_INTERLEAVE,
}
_UNCOMPRESSED, _LOSSLESS_JPEG, _LOSSY_JPEG, _JPEG_XL = 1, 7, 34892, 52546
_DAYLIGHTS = (21, 1, 20, 9, 4, 22, 23, 10)  # Exif's light sources, the closest to D65 first
_MAX_DIRECTORIES = 32


@dataclass(frozen=True, eq=False)
class Dng:
    path: Path
    tags: Tags  # of the first directory and the raw one
    area: Box  # the active area, in stored pixels
    channels: int
    is_float: bool

    def numbers(self, code: int, *default: float) -> np.ndarray:
        return np.array(self.tags[code].numbers if code in self.tags else default, float)

    @property
    def view(self) -> Box:
        """The default crop within the active area."""
        x, y = self.numbers(CROP_ORIGIN, 0, 0).round()
        width, height = self.numbers(CROP_SIZE, self.area.width, self.area.height).round()
        width, height = min(width, self.area.width - x), min(height, self.area.height - y)
        if x >= 0 and y >= 0 and width > 0 and height > 0:
            return Box(int(x), int(y), int(width), int(height))
        return Box(0, 0, self.area.width, self.area.height)

    @property
    def pattern(self) -> np.ndarray | None:
        """A mosaic's colours from the corner of the active area."""
        if CFA_PATTERN not in self.tags:
            return None
        indices = self.numbers(CFA_PATTERN).astype(int).reshape(self.numbers(CFA_SIZE, 2, 2).astype(int))
        colours = self.numbers(CFA_COLOURS, 0, 1, 2).astype(int)
        if len(colours) != 3 or indices.max() > 2 or self.numbers(CFA_LAYOUT, 1)[0] != 1:
            raise FrameError(
                f"{self.path}: comes from a four-colour or diagonal sensor, which is not supported. "
                + libraw.DEVELOP_FIRST
            )
        return colours[indices]

    @property
    def baseline_stops(self) -> float | None:
        stops = self.numbers(BASELINE_EXPOSURE)
        return float(stops[0]) if stops.size and abs(stops[0]) <= 10 else None

    @property
    def noise_profile(self) -> tuple[float, float] | None:
        """Green's shot and read noise."""
        numbers = self.numbers(NOISE_PROFILE)
        shot, read = numbers[2:4] if len(numbers) >= 6 else numbers[:2] if len(numbers) == 2 else (0, 0)
        return (float(shot), float(read)) if 0 < shot < 1 and 0 <= read < 1 else None

    def opcodes(self, *codes: int) -> list[Opcode]:
        lists = (self.tags[code].values for code in codes if code in self.tags)
        return [opcode for data in lists if isinstance(data, bytes) for opcode in parse_opcodes(data)]

    def lens(self, orientation: Orientation) -> Lens:
        area = (self.area.height, self.area.width)
        return read_lens(self.opcodes(OPCODES_2, OPCODES_3), area, self.view, self.pattern, orientation)


def open_dng(path: Path) -> Dng:
    """Read the tags, and check that the file is as long as they say."""
    with tifffile.TiffFile(path) as file:
        page = _raw_page(path, file)
        check_size(path, page.imagelength, page.imagewidth)
        if page.samplesperpixel not in (1, 3) or page.imagedepth != 1:
            raise FrameError(f"{path}: has {page.samplesperpixel} colour planes, not 1 or 3. {libraw.DEVELOP_FIRST}")
        if page.is_tiled:
            check_size(path, max(page.tilelength, 256), max(page.tilewidth, 256))
        if max(map(sum, zip(page.dataoffsets, page.databytecounts))) > file.filehandle.size:
            raise FrameError(f"{path}: is cut short. {COPY_AGAIN}")
        tags = read_tags(file, [*file.pages.first.tags, *page.tags], _READ)
    if page.photometric != CFA:
        tags.pop(CFA_PATTERN, None)
    elif CFA_PATTERN not in tags:
        raise FrameError(f"{path}: is damaged (it does not give its colour pattern). {COPY_AGAIN}")
    whole = (0, 0, page.imagelength, page.imagewidth)
    top, left, bottom, right = map(int, tags[ACTIVE_AREA].numbers) if ACTIVE_AREA in tags else whole
    area = Box(left, top, min(right, page.imagewidth) - left, min(bottom, page.imagelength) - top)
    return Dng(path, tags, area, page.samplesperpixel, page.sampleformat == 3)


def read_sensor(dng: Dng) -> Sensor:
    pattern, view = dng.pattern, dng.view
    stored, bits = _read_stored(dng)
    counts = _in_order(stored, dng)[:, dng.area.rows, dng.area.columns][:, view.rows, view.columns]
    rows, columns = dng.numbers(BLACK_SIZE, 1, 1).astype(int)
    levels = dng.numbers(BLACK, 0)
    shape = (rows, columns, -1) if levels.size % (rows * columns) == 0 else (1, 1, -1)
    black_dn = shift_pattern(levels.reshape(shape).transpose(2, 0, 1), view.x, view.y)
    black_dn = black_dn + dng.numbers(BLACK_BY_ROW, 0).mean() + dng.numbers(BLACK_BY_COLUMN, 0).mean()
    white_dn = float(dng.numbers(WHITE, 1 if dng.is_float else 2**bits - 1).min())
    if dng.is_float:  # LibRaw would scale by the largest value, even one far above white
        values = np.nan_to_num(counts * np.float32(65535 / white_dn), copy=False)
        counts, black_dn, white_dn = values.clip(0, 65535).round().astype(np.uint16), black_dn * 65535 / white_dn, 65535
    if pattern is None and (polynomials := read_polynomials(dng.opcodes(OPCODES_2), len(counts))):
        counts = _apply_polynomials(counts, polynomials, float(black_dn.mean()), white_dn)
        black_dn, white_dn = np.zeros((1, 1, 1)), 65535.0
    from_xyz = _from_xyz(dng)
    pattern = None if pattern is None else shift_pattern(pattern, view.x, view.y)
    balance = _balance(dng, from_xyz)
    return Sensor(counts, pattern, black_dn, white_dn, white_dn, balance, from_xyz, baseline_stops=dng.baseline_stops)


def _in_order(stored: np.ndarray, dng: Dng) -> np.ndarray:
    """Undo interleaving, which stores every n-th line first: it gives each of a mosaic's colours its own picture."""
    for axis, code in [(1, ROW_INTERLEAVE), (2, COLUMN_INTERLEAVE)]:
        if (fields := int(dng.numbers(code, 1)[0])) > 1:
            lines = np.argsort(np.arange(stored.shape[axis]) % fields, kind="stable")
            stored = stored.take(np.argsort(lines), axis)
    return stored


def _raw_page(path: Path, file: tifffile.TiffFile) -> tifffile.TiffPage:
    first = file.pages.first
    pages = [page.aspage() for _, page in zip(range(_MAX_DIRECTORIES), file.pages)]
    pages += [page.aspage() for _, page in zip(range(_MAX_DIRECTORIES), first.pages or ())]
    raws = {page.offset: page for page in pages if page.subfiletype == 0 and page.photometric in (CFA, LINEAR_RAW)}
    if not raws:
        raise FrameError(f"{path}: is damaged or cut short (it holds no raw picture). {COPY_AGAIN}")
    if len(raws) > 1:
        raise FrameError(f"{path}: holds {len(raws)} frames. Save each as a file of its own with the maker's software.")
    return raws.popitem()[1]


def _read_stored(dng: Dng) -> tuple[np.ndarray, int]:
    """The linearised counts as (channels, height, width), and the bits that each was stored in."""
    with tifffile.TiffFile(dng.path) as file:
        page = _raw_page(dng.path, file)
        bits = page.bitspersample
        if page.compression in (_LOSSLESS_JPEG, _LOSSY_JPEG):
            check_jpeg_ends(dng.path, file, page)
        is_plain = dng.is_float or (page.compression, bits) == (_UNCOMPRESSED, 16)
        if page.compression not in (_LOSSY_JPEG, _JPEG_XL) and not is_plain:
            return libraw.read_stored(dng.path)[: page.samplesperpixel], bits
        counts = page.asarray(squeeze=False, maxworkers=1)[:, 0]
    counts = counts[0].transpose(2, 0, 1) if len(counts) == 1 else counts[..., 0]
    if dng.is_float:
        return counts.astype(np.float32, copy=False), bits
    if LINEARISATION in dng.tags:
        counts = dng.numbers(LINEARISATION).astype(np.uint16).take(counts, mode="clip")
    return counts.astype(np.uint16, copy=False), bits


def check_jpeg_ends(path: Path, file: tifffile.TiffFile, page: tifffile.TiffPage) -> None:
    """Zeros in place of a JPEG stream's end decode to junk without an error, and with no start LibRaw returns
    whatever its memory held."""
    for start, length in zip(page.dataoffsets, page.databytecounts):
        file.filehandle.seek(start)
        data = file.filehandle.read(length)
        if not data.startswith(b"\xff\xd8"):
            raise FrameError(f"{path}: is damaged (part of its picture is missing). {COPY_AGAIN}")
        if data.endswith(bytes(16)) and b"\xff\xd9" not in data.rstrip(b"\0")[-16:]:
            raise FrameError(f"{path}: is damaged (part of it is filled with zeros). {COPY_AGAIN}")


def _apply_polynomials(
    counts: np.ndarray, polynomials: dict[int, np.ndarray], black_dn: float, white_dn: float
) -> np.ndarray:
    values = ((np.arange(65536) - black_dn) / (white_dn - black_dn)).clip(0, 1)
    curves = (np.polynomial.polynomial.polyval(values, polynomials.get(c, [0, 1])) for c in range(len(counts)))
    return np.stack(
        [(curve.clip(0, 1) * 65535).round().astype(np.uint16)[plane] for curve, plane in zip(curves, counts)]
    )


def _from_xyz(dng: Dng) -> np.ndarray | None:
    """The matrix for the light closest to daylight."""

    def distance(illuminant: int) -> float:
        light = dng.numbers(illuminant, 0)[:1].sum()
        return _DAYLIGHTS.index(light) if light in _DAYLIGHTS else math.inf

    for _, code in sorted([(distance(ILLUMINANT_1), MATRIX_1), (distance(ILLUMINANT_2), MATRIX_2)]):
        matrix, analog = dng.numbers(code), dng.numbers(ANALOG_BALANCE, 1, 1, 1)
        if matrix.size == 9 and analog.size == 3:
            return analog[:, None] * matrix.reshape(3, 3)
    return None


def _balance(dng: Dng, from_xyz: np.ndarray | None) -> np.ndarray | None:
    neutral, white = dng.numbers(NEUTRAL), dng.numbers(WHITE_XY)
    if neutral.size != 3 and white.size == 2 and from_xyz is not None:
        neutral = from_xyz @ xy_to_xyz(*white)
    return 1 / neutral if neutral.size == 3 else None
