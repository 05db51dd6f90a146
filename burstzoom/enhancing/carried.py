"""What a result says that its reference said."""

from burstzoom.core.exif import LENS_MODEL, MAKE, Exif
from burstzoom.core.frame import Frame
from burstzoom.core.tags import text
from burstzoom.files.read.maker_notes import lens_name
from burstzoom.files.xmp import GPS_FIELDS, LENS_FIELDS, encode_xmp, read_xmp


def carried_metadata(reference: Frame, *, gps: bool) -> tuple[Exif, bytes]:
    """The Exif, with the lens's name wherever that was kept, and the XMP packet."""
    exif, xmp = reference.camera.exif, read_xmp(reference.path)
    names = (xmp[field][0] for field in LENS_FIELDS if field in xmp)
    lens = exif.text(LENS_MODEL) or next(names, "") or lens_name(reference.path, exif.text(MAKE))
    tags = exif.tags | ({LENS_MODEL: text(lens)} if lens else {})
    kept = {field: values for field, values in xmp.items() if gps or field not in GPS_FIELDS}
    return Exif(tags, exif.gps if gps else {}), encode_xmp(kept)
