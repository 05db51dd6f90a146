"""The tags that are read from a frame and carried to the result."""

import math
from dataclasses import dataclass, field
from datetime import UTC, datetime

from burstzoom.core.tags import Tags

MAKE, MODEL, ORIENTATION, SOFTWARE = 271, 272, 274, 305
EXPOSURE_TIME, F_NUMBER, ISO, FOCAL_LENGTH, SERIAL = 33434, 33437, 34855, 37386, 42033
TAKEN, TAKEN_FRACTION, LENS_MODEL = 36867, 37521, 42036
COLOUR_SPACE, PREVIEW_COLOUR_SPACE = 40961, 50970
EXIF_DIRECTORY, GPS_DIRECTORY = 34665, 34853
SOFTWARE_NAME = "burstzoom"

# A fixed list: sizes and levels would not describe the result, and maker notes break when they are moved.
# Serial numbers and the camera's owner would tie every picture to a person who did not ask for that.
CARRIED_MAIN = (270, MAKE, MODEL, 306, 315, 33432)  # with caption, date, artist and copyright
CARRIED_EXIF = (
    *(EXPOSURE_TIME, F_NUMBER, 34850, ISO, 34864, 34866, *range(37377, 37387)),  # exposure, flash and focal length
    *(TAKEN, 36868, 36880, 36881, 36882, 37520, TAKEN_FRACTION, 37522),  # times and time zones
    *(41985, 41986, 41987, 41989, 41990, 42034, 42035, LENS_MODEL),  # modes and lens
)


@dataclass(frozen=True)
class Exif:
    tags: Tags = field(default_factory=dict)  # of the main and the Exif directory, whose codes do not overlap
    gps: Tags = field(default_factory=dict)

    def text(self, code: int) -> str:
        tag = self.tags.get(code)
        return tag.values.decode(errors="replace").strip() if tag and isinstance(tag.values, bytes) else ""

    def number(self, code: int) -> float | None:
        """A tag's first value if it is positive, since cameras write 0 for what they do not know."""
        numbers = self.tags[code].numbers if code in self.tags else ()
        return numbers[0] if numbers and 0 < numbers[0] < math.inf else None

    @property
    def is_own_result(self) -> bool:
        return self.text(SOFTWARE).startswith(f"{SOFTWARE_NAME} ")

    @property
    def taken_s(self) -> float | None:
        """The capture time on the camera's clock."""
        try:
            whole = datetime.strptime(self.text(TAKEN)[:19], "%Y:%m:%d %H:%M:%S").replace(tzinfo=UTC).timestamp()
        except ValueError:
            return None
        fraction = self.text(TAKEN_FRACTION)
        return whole + (float(f"0.{fraction}") if fraction.isdecimal() else 0)

    @property
    def exposure(self) -> float | None:
        """Time × ISO / f-number², as far as they are known."""
        time_s = self.number(EXPOSURE_TIME)
        return time_s and time_s * (self.number(ISO) or 100) / (self.number(F_NUMBER) or 1) ** 2
