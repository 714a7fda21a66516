"""The sizes past which input is refused. docs/input.md lists them for users."""

COLUMNS = 50_000
LINE_LENGTH = 16_000_000  # characters in a row, with its quoted line breaks
CLASSES = 20_000
LEVELS = 1_000_000  # in one category column
NUMBER_SIZE = 1e150  # its square still fits a float64
SHEET_CELLS = 100_000_000
WORKBOOK_BYTES = 2_000_000_000  # unzipped
TITLE_LINES = 100
CONFIG_BYTES = 1_000_000
GRID_SETTINGS = 5_000
SMALLEST_P = 0.02  # a distance can reach columns ** (1 / p), which must fit a float64
MODEL_EXPANSION = 64_000_000  # bytes by which a model's arrays may exceed its file
