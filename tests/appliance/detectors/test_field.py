import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from appliance.detectors.field import find_field
from appliance.detectors.retina import Retina


def frame(x, y, radius, border=0, squeeze=1.0):
    image = np.full((600, 900, 3), border, np.uint8)
    cv2.ellipse(image, ((x, y), (2 * radius * squeeze, 2 * radius), 0), (170, 80, 30), cv2.FILLED)
    return cv2.putText(image, "NAME 01", (4, 22), cv2.FONT_HERSHEY_SIMPLEX, 0.7, (255 - border,) * 3, 2)


@given(
    st.integers(400, 520),
    st.integers(270, 330),
    st.integers(120, 350),
    st.sampled_from([0, 20, 110, 255]),
    st.sampled_from([1, 1, 0.75]),
)
def test_the_circle_is_found_cut_off_centre_on_any_border_and_beside_text(x, y, radius, border, squeeze):
    field = find_field(frame(x, y, radius, border, squeeze))
    assert (field.x, field.y, field.radius_x, field.radius_y) == pytest.approx((x, y, radius * squeeze, radius), abs=7)
    assert not field.mask(600, 900)[:30, :110].any()


def test_a_shadow_does_not_move_the_circle():
    field = find_field(cv2.circle(frame(450, 300, 280), (760, 300), 220, (0, 0, 0), cv2.FILLED))
    assert (field.x, field.radius_x) == pytest.approx((450, 280), abs=5)


@pytest.mark.parametrize("shape", [(1, 1), (2, 5000), (300, 400)])
def test_a_blank_frame_still_gives_finite_planes(shape):
    assert np.isfinite(Retina.from_frame(np.zeros((*shape, 3), np.uint8)).flattened(256)).all()
