"""The sizes of burst that can be merged. The commands' help reads them without NumPy."""

MIN_SIDE = 16
MAX_FRAMES = 32
VIDEO_FRAMES = 8  # Taken from a video, unless the caller says how many.
MAX_PICTURE_PIXELS = 178_956_970  # Pillow's limit, which the other decoders follow.
MAX_STACK_PIXELS = 10**9  # Of all frames together, which are held in memory.
