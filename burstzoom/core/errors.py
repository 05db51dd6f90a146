"""Problems that a user can fix. Each message names the file or option, the fault and any remedy."""


class BurstzoomError(Exception):
    """The base of every error that is reported without a traceback."""


class SettingsError(BurstzoomError):
    """An option is out of range or contradicts another."""


class FrameError(BurstzoomError):
    """One file cannot be read as a frame."""


class BurstError(BurstzoomError):
    """The frames do not make a burst."""


class OutputError(BurstzoomError):
    """A result cannot be written."""


class WeightsError(BurstzoomError):
    """A weights file or checkpoint cannot be used."""


class TrainingError(BurstzoomError):
    """A data set is unusable, or a training run cannot go on."""
