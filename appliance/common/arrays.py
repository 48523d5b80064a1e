"""Names for the arrays that the image code passes around."""

from typing import Any

from numpy.typing import NDArray

# OpenCV's stubs return arrays of any dtype, so these names document and do not enforce.
type Image = NDArray[Any]  # uint8; (height, width, 3) RGB, or (height, width)
type Floats = NDArray[Any]
type Ints = NDArray[Any]
type Bools = NDArray[Any]
