"""The flips, quarter turns and zooms over which predictions can be averaged."""

MIRROR, FLIP, TRANSPOSE, ZOOM = 1, 2, 4, 8  # A view is a bit mask of these.
VIEWS: dict[str, tuple[int, ...]] = {
    "none": (0,),
    "mirror": (0, MIRROR),
    "flips": (0, MIRROR, FLIP, MIRROR | FLIP),
    "dihedral": tuple(range(8)),
    "zoom": (0, ZOOM),
    "mirror_zoom": (0, MIRROR, ZOOM, MIRROR | ZOOM),
}
ZOOM_FRACTION = 0.75  # Of the side. The interpolation weights are then eighths, so the arithmetic is exact.
VIEWS_SUFFIX = ":views"


def add_views_suffix(name: str, views: str) -> str:
    """Return the name of the result row that averages the predictions of the candidate `name` over `views`."""
    return name if views == "none" else name + VIEWS_SUFFIX
