import cv2
import pytest

from tests.style.drawings import STYLES, drawing


@pytest.fixture(scope="session")
def style_folder(tmp_path_factory):
    """A subfolder with four drawings for each style."""
    folder = tmp_path_factory.mktemp("styles")
    for number, style in enumerate(STYLES):
        (folder / style).mkdir()
        for seed in range(4):
            cv2.imwrite(str(folder / style / f"{seed}.png"), drawing(style, 10 * number + seed))
    return folder
