"""Whether a file is still laid out as our writers leave it. Many editors keep the tags, but each has its own layout."""

from pathlib import Path

import tifffile
from PIL import JpegImagePlugin

from burstzoom.files.write.png import ZLIB_HEADER
from burstzoom.files.write.tiff import PIXELS_AT
from burstzoom.files.xmp import embedded_packet, encode_xmp, parse_xmp

_LAST_LUMA_STEP = 10  # of the quantisation table at quality 95


def is_as_written(path: Path) -> bool:
    check = {".png": _is_our_png, ".jpg": _is_our_jpeg, ".jpeg": _is_our_jpeg}.get(path.suffix.lower(), _is_our_tiff)
    try:
        packet = embedded_packet(path)
        return check(path) and packet in encode_xmp(parse_xmp(packet))
    except Exception:  # the parsers raise all sorts on garbled data
        return False


def _is_our_tiff(path: Path) -> bool:
    with tifffile.TiffFile(path) as file:
        main = file.pages.first
        picture = main.pages[0] if main.pages else main
        return picture.dataoffsets[0] == PIXELS_AT and len(file.pages) == 1


def _is_our_png(path: Path) -> bool:
    """Its first IDAT holds only zlib's header."""
    with path.open("rb") as file:
        file.seek(8)
        while (head := file.read(8))[4:] in (b"IHDR", b"iCCP", b"eXIf", b"iTXt"):
            file.seek(int.from_bytes(head[:4]) + 4, 1)
        return head == len(ZLIB_HEADER).to_bytes(4) + b"IDAT"


def _is_our_jpeg(path: Path) -> bool:
    with JpegImagePlugin.JpegImageFile(path) as image:
        is_fine = image.quantization[0][-1] == _LAST_LUMA_STEP and JpegImagePlugin.get_sampling(image) == 0
        segments = ["APP0", "APP1", *["APP1"] * ("xmp" in image.info), "APP2"]
        return is_fine and [name for name, _ in image.applist] == segments
