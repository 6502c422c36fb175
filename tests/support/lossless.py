"""A reader of lossless tiles that follows docs/internals/format.md, and not the core's code."""

import numpy as np


def read_tile(data, width, height, seen=None):
    """A tile's (height, width, 3) pixels. `seen` collects the predictors and codes that it uses."""
    stream, runs = iter(data), -(-width // 16)
    seen = set() if seen is None else seen

    def take(count):
        return np.array([next(stream) for _ in range(count)], np.uint8)

    def read_run(code):
        seen.add(("code", code))
        if code > 8:
            residuals, places = np.zeros(16, np.int64), np.unpackbits(take(2), bitorder="little")
            residuals[places == 1] = take(code - 8)
            return residuals
        bits = np.unpackbits(take(2 * code), bitorder="little").reshape(2, code, 8)
        folded = (bits.astype(np.int64) << np.arange(code)[:, None]).sum(axis=1).ravel()
        return np.where(folded % 2, -(folded + 1) // 2, folded // 2)

    planes = np.zeros((height + 1, 3, 16 * runs), np.int64)
    for y in range(1, height + 1):
        predictors = next(stream)
        for plane, above in enumerate(planes[y - 1]):
            predictor = predictors >> 2 * plane & 3
            seen.add(("predictor", predictor))
            line = above
            if predictor:
                codes = [
                    code for pair in take(-(-runs // 2)).tolist() for code in divmod(pair, 16)[::-1]
                ]
                residuals = np.concatenate([read_run(code) for code in codes[:runs]])
                sums = residuals.cumsum()
                line = (above + residuals, above + sums, above[0] + sums)[predictor - 1]
            planes[y, plane] = line % 256
    assert next(stream, None) is None
    green, red, blue = planes[1:, :, :width].transpose(1, 0, 2)
    return np.stack([red + green, green, blue + green], axis=2).astype(np.uint8)


def read_image(data, lengths, size, tile_size, seen=None):
    """One level, from its tiles end to end."""
    (width, height), (tile_width, tile_height) = size, tile_size
    ends = np.cumsum(lengths).tolist()
    tiles = (data[start:end] for start, end in zip([0, *ends], ends, strict=False))
    image = np.empty((height, width, 3), np.uint8)
    for top in range(0, height, tile_height):
        for left in range(0, width, tile_width):
            part = image[top : top + tile_height, left : left + tile_width]
            part[:] = read_tile(next(tiles), part.shape[1], part.shape[0], seen)
    assert next(tiles, None) is None
    return image
