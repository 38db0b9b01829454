"""Each resizing filter, against the library whose filter it is."""

import cv2
import numpy as np
import pytest
from PIL import Image
from test_cli import model_input, photo

SIZE = (64, 48)
PILLOW = {"smooth-linear": Image.Resampling.BILINEAR, "smooth-cubic": Image.Resampling.BICUBIC}
OPENCV = {"area": cv2.INTER_AREA, "nearest": cv2.INTER_NEAREST, "linear": cv2.INTER_LINEAR, "cubic": cv2.INTER_CUBIC}


@pytest.mark.parametrize("source", [(1003, 601), (320, 240), (70, 50), (20, 31)])
@pytest.mark.parametrize("name", [*PILLOW, *OPENCV])
def test_filters_agree_with_their_library(avocet, tmp_path, name, source):
    # Pillow clips between its two passes, so its cubic gets noise that cannot overshoot the range.
    margin = 40 if name == "smooth-cubic" else 0
    noise = np.random.default_rng(0).integers(margin, 256 - margin, (source[1], source[0], 3), np.uint8)
    Image.fromarray(noise).save(tmp_path / "noise.bmp")
    seen = model_input(avocet, tmp_path / "noise.bmp", *SIZE, "--resize", "stretch", "--filter", name)
    if name in PILLOW:
        expected = np.array(Image.fromarray(noise).resize(SIZE, PILLOW[name]))
    else:
        expected = cv2.resize(noise, SIZE, interpolation=OPENCV[name])
    assert np.abs(seen - expected).max() <= (0 if name == "nearest" else 1)


def test_a_filter_that_does_not_average_sees_every_pixel_of_a_jpeg(avocet, tmp_path):
    photo(800, 600).effect_spread(40).save(tmp_path / "a.jpg", quality=95)
    (tmp_path / "recipe.toml").write_text('[preprocessing]\nresize = "stretch"\nfilter = "linear"\n')
    seen = model_input(avocet, tmp_path / "a.jpg", *SIZE, "--recipe", tmp_path / "recipe.toml")
    assert np.abs(seen - cv2.resize(cv2.imread(tmp_path / "a.jpg"), SIZE)[..., ::-1]).max() <= 1
