"""The sizes of burst that can be merged. The commands' help reads them without NumPy."""

MIN_SIDE = 16
MAX_FRAMES = 32
