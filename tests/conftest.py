from pathlib import Path

import pytest

from burstzoom.core.progress import Progress


class Notes(Progress):
    def __init__(self):
        self.text = ""

    def note(self, message):
        self.text += message + "\n"


@pytest.fixture
def notes():
    return Notes()


@pytest.fixture
def shared():
    """Real camera files and bursts, which may lie beside the checkout but are not part of it."""
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("../shared is not there")
    return folder
