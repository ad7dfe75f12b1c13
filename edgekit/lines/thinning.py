"""Thins ink to lines one pixel wide, by Guo and Hall's algorithm A1 (CACM 32(3), 1989).

Pixels are packed 64 to a word, so each rule is a few logical operations on the whole picture.
"""

import itertools

import numpy as np

_WORD = np.dtype("<u8")
_ONE, _LAST = np.uint64(1), np.uint64(63)


def thin(ink: np.ndarray, max_rounds: int | None = None) -> np.ndarray:
    """Takes and gives a bool picture. A round peels one pixel off each side of a stroke.

    What is still solid after `max_rounds` is a fill and no stroke, and keeps only its rim.
    """
    height, width = ink.shape
    row = width // 64 + 1  # at least one empty bit parts each row from the next
    packed = np.zeros((height + 2, row * 8), np.uint8)
    packed[1:-1, : (width + 7) // 8] = np.packbits(ink, axis=1, bitorder="little")
    words = packed.view(_WORD).ravel()
    centre = words[row:-row]
    idle = 0
    for turn in itertools.count() if max_rounds is None else range(2 * max_rounds):
        removed = centre & _removable(_neighbours(words, row), turn % 2)
        centre ^= removed
        idle = 0 if removed.any() else idle + 1
        if idle == 2:
            break
    else:
        centre &= ~np.bitwise_and.reduce(_neighbours(words, row)[::2])
    return np.unpackbits(packed[1:-1], axis=1, count=width, bitorder="little").view(bool)


def _neighbours(words: np.ndarray, row: int) -> list[np.ndarray]:
    """Each pixel's eight neighbours, clockwise from north."""
    west, east = words << _ONE, words >> _ONE
    west[1:] |= words[:-1] >> _LAST
    east[:-1] |= words[1:] << _LAST
    up, level, down = slice(-2 * row), slice(row, -row), slice(2 * row, None)
    return [words[up], east[up], east[level], east[down], words[down], west[down], west[level], west[up]]


def _removable(around: list[np.ndarray], second_half: int) -> np.ndarray:
    n, ne, e, se, s, sw, w, nw = around
    pairs = ne | e, se | s, sw | w, nw | n
    other_pairs = n | ne, e | se, s | sw, w | nw
    a, b, c, d = (pair & ~side for pair, side in zip(pairs, (n, e, s, w), strict=True))
    one_piece = (a ^ b ^ c ^ d) & ~((a & b) | (c & d))
    (two, four), (other_two, other_four) = _two_and_four(*pairs), _two_and_four(*other_pairs)
    wrong_side = (other_pairs[0] | ~se) & e if second_half else (other_pairs[2] | ~nw) & w
    return one_piece & two & other_two & ~((four & other_four) | wrong_side)


def _two_and_four(a: np.ndarray, b: np.ndarray, c: np.ndarray, d: np.ndarray) -> tuple[np.ndarray, ...]:
    """Where at least two of the four are set, and where all are."""
    first, second = a & b, c & d
    return first | second | ((a | b) & (c | d)), first & second
