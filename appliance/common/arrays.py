"""Names for the arrays that the image code passes around."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

# OpenCV's stubs return arrays of any dtype, so these names document and do not enforce.
Image: TypeAlias = NDArray[Any]  # uint8; (height, width, 3) RGB, or (height, width)
Floats: TypeAlias = NDArray[Any]
Ints: TypeAlias = NDArray[Any]
Bools: TypeAlias = NDArray[Any]
