"""Drawings and captions in a few plainly different styles, and a stand-in for a camera."""

import cv2
import numpy as np

# Fills, outline colour and outline width.
STYLES = {
    "pen": ([(255, 255, 255)], (0, 0, 0), 2),
    "marker": ([(255, 255, 255)], (20, 20, 20), 22),
    "flat": ([(60, 90, 240), (70, 200, 250), (200, 160, 60)], None, 0),
    "comic": ([(60, 90, 240), (70, 200, 250), (200, 160, 60)], (0, 0, 0), 9),
    "blueprint": ([(250, 220, 190)], (190, 70, 20), 9),
}
# Letter colour, outline colour, plate colour and stroke width.
LOOKS = {
    "subtitle": ((255, 255, 255), (0, 0, 0), None, 2),
    "variety": ((0, 230, 255), (30, 0, 190), None, 3),
    "strap": ((255, 255, 255), None, (130, 40, 10), 2),
    "ticker": ((10, 10, 10), None, (240, 240, 240), 1),
}


def drawing(style, seed, side_px=400):
    fills, ink, pen_px = STYLES[style]
    random = np.random.default_rng(seed)
    image = np.full((400, 400, 3), 255, np.uint8)
    for number in range(5):
        angle = seed + number * 1.26
        centre = (int(200 + 100 * np.cos(angle)), int(200 + 100 * np.sin(angle)))
        axes, step = random.integers(55, 88, 2).tolist(), int(random.choice([5, 60, 90]))
        corners = [cv2.ellipse2Poly(centre, axes, int(random.integers(180)), 0, 360, step)]
        cv2.fillPoly(image, corners, fills[number % len(fills)], cv2.LINE_AA)
        if ink:
            cv2.polylines(image, corners, True, ink, pen_px, cv2.LINE_AA)
    return cv2.resize(image, (side_px, side_px), interpolation=cv2.INTER_AREA)


def caption(look, seed):
    colour, edge, plate, pen_px = LOOKS[look]
    random = np.random.default_rng(seed)
    text = "".join(random.choice(list("abcdeghknoprstuAEMRT  "), random.integers(6, 30))).strip()
    mask = np.zeros((60, 900), np.uint8)
    cv2.putText(mask, text, (10, 40), cv2.FONT_HERSHEY_SIMPLEX, 1.1, 255, pen_px, cv2.LINE_AA)
    x, y, width, height = cv2.boundingRect(mask)
    mask = mask[y - 4 : y + height + 4, x - 4 : x + width + 4]
    image = cv2.resize(random.integers(40, 200, (2, 4, 3), np.uint8), mask.shape[::-1])
    if plate:
        image[:] = plate
    if edge:
        image[cv2.dilate(mask, np.ones((5, 5), np.uint8)) > 100] = edge
    return (image + (np.array(colour) - image) * (mask[..., None] / 255)).astype(np.uint8)


def photographed(image, seed):
    """Tilted, on cream paper with a margin, lit from one side, soft, noisy and compressed."""
    random = np.random.default_rng(seed)
    framed = cv2.copyMakeBorder(image, 40, 70, 90, 60, cv2.BORDER_CONSTANT, value=(255,) * 3)
    tilt = cv2.getRotationMatrix2D((250, 250), random.uniform(-5, 5), 1)
    framed = cv2.warpAffine(framed, tilt, framed.shape[1::-1], borderValue=(255,) * 3)
    light = np.linspace(0.75, 0.95, framed.shape[1])[:, None] * [0.85, 0.97, 1]
    seen = cv2.GaussianBlur(framed, (0, 0), 0.9) * light + random.normal(0, 3, framed.shape)
    _, jpeg = cv2.imencode(".jpg", seen.clip(0, 255).astype(np.uint8), [cv2.IMWRITE_JPEG_QUALITY, 60])
    return cv2.imdecode(jpeg, cv2.IMREAD_COLOR)
