"""How library code tells its caller what is happening, without printing."""


class Progress:
    """Ignores everything. Subclass it to show progress and notes."""

    def advance(self, step: str, done: float, total: float) -> None:
        """`done` of `total` units of the named step are finished."""

    def overall(self, burst: int, bursts: int, share: float) -> None:
        """The next `advance` belongs to this burst, counted from 1, and about `share` of the whole job is done."""

    def note(self, message: str) -> None:
        """Something that the user should know, such as a frame left out."""


SILENT = Progress()
